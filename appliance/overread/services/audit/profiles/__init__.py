"""Profiles, which say how a model is deployed: their files, and what one sends of a case."""
