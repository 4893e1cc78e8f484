"""Pieces that screens share. They display, and post messages."""
