"""Named users and their roles."""

COMMANDS = ()
