"""The local judge: a `Model` that reads replies."""
