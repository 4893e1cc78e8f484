"""The paired comparison of two runs on one cohort."""
