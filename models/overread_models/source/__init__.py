"""The model as published, on torch and transformers. Only conversion needs this package."""
