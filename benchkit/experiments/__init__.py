"""A run: train, evaluate and record."""
