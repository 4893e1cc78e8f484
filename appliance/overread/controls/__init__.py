"""Models with known behaviour, for proving that the battery catches what it should."""
