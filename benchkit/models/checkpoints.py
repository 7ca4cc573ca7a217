"""Tensor files, read without running anything that is in them."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from benchkit.errors import BenchkitError


def read_tensors(path: Path, remedy: str) -> Mapping[str, Any]:
    """The contents of a safetensors file, or of a PyTorch file that holds only tensors and plain values."""
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with warnings.catch_warnings(action="ignore"):
            return {**torch.load(path, weights_only=True, map_location="cpu")}
    # A damaged pickle can raise nearly anything.
    except Exception as error:
        cause = "is damaged, or holds more than tensors" if path.is_file() else "does not exist"
        raise BenchkitError(f"{path} {cause}; {remedy}") from error
