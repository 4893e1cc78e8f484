"""The four answers that a committee needs, in plain words, with no flag or metric id."""
