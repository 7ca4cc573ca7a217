"""Files from the internet, or from the mirror that stands in for it."""
