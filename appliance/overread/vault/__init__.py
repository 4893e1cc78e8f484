"""The encrypted store. All SQL is here."""
