"""How a period differs from its baseline, in ways that need no labels."""
