"""Clinical language: its terms, how far a denial reaches, and what a sentence states."""
