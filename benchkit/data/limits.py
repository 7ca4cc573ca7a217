"""Defaults and limits of operator data, apart from its code so that help can show them without PyTorch."""

DEFAULT_SCENES, MAX_SCENES = 500, 100_000
DEFAULT_LEVELS, MAX_LEVELS = 20, 1000
