"""TensorFlow's checkpoints: a data file of tensors end to end, and an index that says where each lies."""

import math
import sys
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.models.catalog import methods

DATA, INDEX = ".data-00000-of-00001", ".index"
_FLOAT32, _FOOTER, _END = 1, 48, bytes.fromhex("57fb808b247547db")


class Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    offset: int


def read_data_file(path: Path) -> dict[str, Tensor]:
    """Its float32 tensors, with TensorFlow's names and axes."""
    index, data = path.with_suffix(INDEX), path.read_bytes()
    entries = _indexed(index.read_bytes()) if index.exists() else _as_released(path)
    return {
        name: torch.tensor(np.frombuffer(data, "<f4", math.prod(shape), offset).reshape(shape))
        for name, shape, offset in entries
    }


def to_our_axes(tensor: Tensor) -> Tensor:
    """A kernel from (height, width, in, out), and a linear layer's weights from (in, out)."""
    return tensor.permute(3, 2, 0, 1) if tensor.ndim == 4 else tensor.t()


def their_shape(ours: Tensor) -> tuple[int, ...]:
    """That which `to_our_axes` turns into this tensor's."""
    return (*ours.shape[2:], *reversed(ours.shape[:2]))


def _as_released(path: Path) -> Iterator[Entry]:
    """A file that a card knows by its size needs no index, as tensors lie in the order of their names."""
    for method in methods().values():
        if (known := method.authors and method.authors.data_file) and known.size == path.stat().st_size:
            offset = known.start
            for name, shape in sorted(sys.modules[method.load_factory().__module__].release_shapes().items()):
                yield Entry(name, shape, offset)
                offset += 4 * math.prod(shape) * known.copies
            return
    raise BenchkitError(f"{path} does not say where its tensors lie; put its {path.with_suffix(INDEX).name} beside it")


def _indexed(index: bytes) -> Iterator[Entry]:
    """The index is a LevelDB table. Its footer points to a block that points to the blocks of entries."""

    def block_at(pointer: BytesIO) -> Iterator[tuple[bytes, bytes]]:
        start, size = _number(pointer), _number(pointer)
        return _pairs(index[start : start + size])

    if not index.endswith(_END):
        raise ValueError("the index is cut short")
    footer = BytesIO(index[-_FOOTER:])
    block_at(footer)  # Of metadata.
    for _, pointer in block_at(footer):
        for name, value in block_at(BytesIO(pointer)):
            entry = dict(_fields(value))  # 1 is its type, 2 its shape and 4 its offset.
            if name and entry[1] == _FLOAT32:
                shape = tuple(dict(_fields(axis)).get(1, 0) for _, axis in _fields(entry.get(2, b"")))
                yield Entry(name.decode(), shape, entry.get(4, 0))


def _pairs(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key begins with some of the one before. The block ends in four-byte marks for seeking, and their count."""
    stream, key, end = BytesIO(block), b"", len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
    while stream.tell() < end:
        shared, own, size = _number(stream), _number(stream), _number(stream)
        key = key[:shared] + stream.read(own)
        yield key, stream.read(size)


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Those of a protocol buffer, by their numbers."""
    stream = BytesIO(message)
    while stream.tell() < len(message):
        field, kind = divmod(_number(stream), 8)
        yield field, _number(stream) if kind == 0 else stream.read(_number(stream) if kind == 2 else {1: 8, 5: 4}[kind])


def _number(stream: BytesIO) -> int:
    """Seven bits in each byte, lowest first, until one lacks its eighth."""
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * _number(stream)
