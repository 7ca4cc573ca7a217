"""Tensor files, read without running anything that is in them."""

import hashlib
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from benchkit.errors import BenchkitError, is_out_of_memory
from benchkit.models import tensorflow_files, unpickling
from benchkit.records.stored import damaged

_LFS_POINTER = b"version https://git-lfs"
_LARGE = 1 << 28  # A smaller file that exhausts memory states a wrong size.


def read_tensors(path: Path, remedy: str) -> Mapping[str, Any]:
    """The contents of a safetensors file, or of a PyTorch file that holds only tensors and plain values."""
    with _reading(path, "is damaged, or holds more than tensors", remedy):
        if is_safetensors(path):
            return safetensors.torch.load(path.read_bytes())
        return {**torch.load(path, weights_only=True, map_location="cpu")}


def read_checkpoint(path: Path, remedy: str) -> object:
    """What safetensors, TensorFlow, NumPy or `torch.save` wrote, with stand-ins for all but plain values."""
    if path.suffix == tensorflow_files.DATA:
        with _reading(path, "or its index is damaged", remedy):
            return tensorflow_files.read_data_file(path)
    with _reading(path, "is damaged, or was written by neither `torch.save` nor safetensors", remedy):
        if is_safetensors(path):
            return safetensors.torch.load(path.read_bytes())
        if _is_numpys(path):
            with np.load(path, allow_pickle=False) as arrays:
                return {name: torch.tensor(array) for name, array in arrays.items()}
        content = path.read_bytes()  # From a file, `torch.load` would also unpack a tar archive.
        # It hands such an archive to TorchScript, whatever the unpickler. So its own reader is asked.
        names = torch._C.PyTorchFileReader(BytesIO(content)).get_all_records() if content.startswith(b"PK") else []
        if "constants.pkl" in names:
            raise BenchkitError(f"{path} is a TorchScript program, which is never run; save its `state_dict()` instead")
        return torch.load(BytesIO(content), map_location="cpu", pickle_module=unpickling, weights_only=False)


def is_safetensors(path: Path) -> bool:
    """By its content: a length in eight bytes, then JSON."""
    with path.open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def _is_numpys(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


@contextmanager
def _reading(path: Path, cause: str, remedy: str) -> Iterator[None]:
    if not path.is_file():
        raise BenchkitError(f"{path} does not exist; {remedy}")
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise BenchkitError(f"{path} is only a Git LFS pointer; fetch its content with `git lfs pull`")
    try:
        if _fails_its_checksums(path):
            raise damaged(path, remedy)
        with warnings.catch_warnings(action="ignore"):
            yield
    except BenchkitError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        if is_out_of_memory(error) and path.stat().st_size > _LARGE:
            raise
        raise BenchkitError(f"{path} {cause}; {remedy}") from error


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
        sha256.update(tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return sha256.hexdigest()
