"""The uses that a plan can ask about: the limits that each brings, and what covers it."""
