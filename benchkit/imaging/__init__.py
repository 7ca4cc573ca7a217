"""Image files, colour encodings and sliders."""
