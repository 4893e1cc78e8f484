"""A site's own wordings for the safety probes: their file, and its starter."""
