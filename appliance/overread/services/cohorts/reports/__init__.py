"""These modules keep a cohort's radiology reports, and give its cases their text and labels."""
