"""One module for each method, with the mapping of its released checkpoints."""
