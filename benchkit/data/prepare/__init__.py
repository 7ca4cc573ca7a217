"""Making a dataset, or operator data, and putting it in its place."""
