"""The corrections that a DNG asks of its developer. Phones keep their lens shading there, as gain maps."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

GAIN_MAP, MAP_POLYNOMIAL = 9, 8
NAMES = dict(
    enumerate(
        "WarpRectilinear WarpFisheye FixVignetteRadial FixBadPixelsConstant FixBadPixelsList TrimBounds MapTable "  # noqa: SIM905
        "MapPolynomial GainMap DeltaPerRow DeltaPerColumn ScalePerRow ScalePerColumn WarpRectilinear2".split(),
        start=1,
    )
)
_MOST_OPCODES = 64  # Each may take a pass over the picture.
_HEAD, _GAIN_MAP = struct.Struct(">I8xI"), struct.Struct(">4i6I4dI")
_ROWS_AT_A_TIME = 256


class Opcode(NamedTuple):
    number: int
    body: bytes


def read_opcodes(data: bytes) -> Iterator[Opcode]:
    """Raises `ValueError` if the list is damaged."""
    if (count := int.from_bytes(data[:4])) > _MOST_OPCODES:
        raise ValueError("too many opcodes")
    at = 4
    for _ in range(count):
        number, length = _HEAD.unpack(data[at : at + _HEAD.size].ljust(_HEAD.size))
        if (at := at + _HEAD.size + length) > len(data):
            raise ValueError("an opcode is cut short")
        yield Opcode(number, data[at - length : at])


def apply_gain_map(body: bytes, samples: np.ndarray, blacks: np.ndarray, white: int) -> None:
    """In place, on the active area (H, W, planes). `blacks` has that shape too. Raises `ValueError` if damaged."""
    if len(body) < _GAIN_MAP.size:
        raise ValueError("a gain map is cut short")
    top, left, bottom, right, plane, planes, row_step, column_step, rows, columns, *grid, depth = _GAIN_MAP.unpack_from(
        body
    )
    gains = np.frombuffer(body, ">f4", offset=_GAIN_MAP.size).reshape(rows, columns, depth).astype(np.float32)
    if not (gains.size and ((gains >= 0) & (gains < 1e6)).all() and np.isfinite(grid).all() and min(top, left) >= 0):
        raise ValueError("a gain map holds impossible values")
    height, width, _ = samples.shape
    area = np.s_[top:bottom:row_step, left:right:column_step, plane : plane + planes]
    samples, blacks = samples[area], blacks[area]
    above, below, down = _neighbours(np.arange(height)[area[0]], height, grid[0], grid[2], rows)
    before, after, across = _neighbours(np.arange(width)[area[1]], width, grid[1], grid[3], columns)
    gains = gains[..., np.minimum(np.arange(plane, plane + samples.shape[2]), depth - 1)]
    for start in range(0, len(samples), _ROWS_AT_A_TIME):
        strip = slice(start, start + _ROWS_AT_A_TIME)
        lines = gains[above[strip]] + (gains[below[strip]] - gains[above[strip]]) * down[strip, None, None]
        gain = lines[:, before] + (lines[:, after] - lines[:, before]) * across[:, None]
        black = blacks[strip].astype(np.float32)
        samples[strip] = ((samples[strip] - black) * gain + black).round().clip(0, white)


def _neighbours(pixels: np.ndarray, side: int, spacing: float, origin: float, points: int) -> tuple[np.ndarray, ...]:
    """For each pixel, the map's points on either side of it, and how far it is from the first to the second."""
    if points > 1 and spacing <= 0:
        raise ValueError("a gain map has no spacing")
    with np.errstate(over="ignore"):
        places = (((pixels + 0.5) / side - origin) / (spacing or 1)).clip(0, points - 1)
    first = places.astype(int)
    return first, np.minimum(first + 1, points - 1), (places - first).astype(np.float32)
