"""The architectures, their catalogue and their weights."""
