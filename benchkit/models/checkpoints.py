"""Tensor files, read without running anything that is in them."""

import hashlib
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.records.stored import damaged


def read_tensors(path: Path, remedy: str) -> Mapping[str, Any]:
    """The contents of a safetensors file, or of a PyTorch file that holds only tensors and plain values."""
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        if not _fails_its_checksums(path):
            with warnings.catch_warnings(action="ignore"):
                return {**torch.load(path, weights_only=True, map_location="cpu")}
    # A damaged pickle can raise nearly anything.
    except Exception as error:
        cause = "is damaged, or holds more than tensors" if path.is_file() else "does not exist"
        raise BenchkitError(f"{path} {cause}; {remedy}") from error
    raise damaged(path, remedy)


def _fails_its_checksums(path: Path) -> bool:
    """PyTorch writes a zip with a checksum for each tensor, unless told not to, but never reads them."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(member.CRC for member in archive.infolist()) and archive.testzip() is not None


def tensors_digest(state: Mapping[str, Tensor]) -> str:
    sha256 = hashlib.sha256()
    for name, tensor in sorted(state.items()):
        sha256.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        sha256.update(tensor.flatten().contiguous().view(torch.uint8).numpy().data)
    return sha256.hexdigest()
