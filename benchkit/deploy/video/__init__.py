"""A model on clips: `pipeline` joins `reading`, `editing` and `writing`."""
