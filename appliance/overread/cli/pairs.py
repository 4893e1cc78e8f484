"""Mining and reviewing confusing pairs."""

COMMANDS = ()
