"""Taking studies, labels and questions into a cohort, and looking at images before a model does."""
