"""The model as published, on torch and transformers. A converted model needs none of this."""
