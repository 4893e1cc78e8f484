"""The general route, which runs any image-text model that transformers can load, as published.

It is for architectures that have no family file, and for quantised checkpoints.
"""
