"""Charts, which need only records, and pictures, which need PyTorch and the photos."""
