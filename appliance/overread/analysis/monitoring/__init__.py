"""Later periods of a model in use, against the limits of its baseline."""
