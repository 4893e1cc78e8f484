"""These services take studies, labels and questions into a cohort, and review its images."""
