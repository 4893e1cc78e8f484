"""Loads and exports published models with torch and transformers.

Running a converted model needs none of this.
"""
