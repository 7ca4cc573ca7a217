"""Stored records as tables and pictures."""
