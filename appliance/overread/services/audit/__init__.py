"""Services that plan a run, carry it out, and load its results."""
