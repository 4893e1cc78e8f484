"""Services that monitor a model after rollout, against the limits of a baseline run."""
