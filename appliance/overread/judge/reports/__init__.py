"""Parses a radiology report, signed or drafted, into its sections and statements."""
