"""The tasks that a judge is given."""
