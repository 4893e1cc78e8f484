"""Writing and checking a plan."""

COMMANDS = ()
