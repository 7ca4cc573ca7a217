"""Using a chosen model: on photos, and outside benchkit."""
