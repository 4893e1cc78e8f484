"""The default judge: clinical rules, and two small encoders."""
