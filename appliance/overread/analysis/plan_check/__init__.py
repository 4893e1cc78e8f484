"""Whether each criterion of a plan can be decided, before any model is asked."""
