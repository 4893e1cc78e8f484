"""The appliance's own qualification."""

COMMANDS = ()
