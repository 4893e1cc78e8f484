"""The read model: from what trials saw to figures, decisions and a verdict."""
