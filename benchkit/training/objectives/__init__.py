"""The ways to train. `cards.toml` names them."""
