"""Taking studies, labels and questions into a cohort."""
