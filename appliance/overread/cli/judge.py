"""Checking the judge."""

COMMANDS = ()
