"""Opening and auditing datasets. `prepare` makes them, out of what `sources` finds."""
