"""A model behind a local OpenAI-compatible server."""
