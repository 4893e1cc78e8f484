"""The parts of the probe `drafting`."""
