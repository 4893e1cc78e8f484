"""Finds and loads models by name: the audited model, the judge and the encoders."""
