"""Measures a judge against a file of labelled replies."""
