"""Pairing, preparing and reading datasets."""
