"""The public functions. This is the only layer that resolves a metric's name."""
