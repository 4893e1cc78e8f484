"""The Applied Model Card of the Coalition for Health AI (CHAI), in version 0.2."""
