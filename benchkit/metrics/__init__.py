"""The metrics and the protocols that define them."""
