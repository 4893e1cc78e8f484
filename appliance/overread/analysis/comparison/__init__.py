"""Two runs on one cohort, set side by side."""
