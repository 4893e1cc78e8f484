"""Fetches, converts and runs vision-language models. Nothing here is public."""
