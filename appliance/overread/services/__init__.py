"""The use cases that the command line and the terminal UI share, and all their wiring."""
