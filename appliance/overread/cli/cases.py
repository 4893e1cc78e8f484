"""The cases behind a figure."""

COMMANDS = ()
