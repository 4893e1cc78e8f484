"""Computes what users read: figures, verdicts, the evidence for them, and cohort summaries."""
