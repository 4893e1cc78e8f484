"""Asks closed and open questions, and extracts the answer from a reply."""
