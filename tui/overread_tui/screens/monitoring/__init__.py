"""The screens that monitor a model after rollout."""
