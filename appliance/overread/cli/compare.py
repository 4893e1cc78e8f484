"""Comparing two runs."""

COMMANDS = ()
