"""The terminal UI. It shows what the use cases return, and computes no figure."""
