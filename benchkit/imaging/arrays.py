"""A user's array or tensor as a batch, where its layout and its range leave no doubt."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.ops.samples import WHITE

MOST_CHANNELS = 4  # Grey or RGB, and then alpha.
OVERSHOOT = 0.02  # Of floats beyond [0, 1], as arithmetic leaves them.
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_REMEDY = "pass uint8, uint16, or floats in [0, 1]"


def from_numpy(array: np.ndarray[Any, Any]) -> Tensor:
    if array.dtype.kind not in "buif" or array.itemsize > 8:
        raise BenchkitError(f"the picture holds {array.dtype}; {_REMEDY}")
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W", "E"]))


def as_batch(picture: Tensor) -> Tensor:
    """A (B, C, H, W) view of it."""
    shape = tuple(picture.shape)
    if 2 <= len(shape) <= 4 and picture.numel():
        batch = picture[(None,) * (4 - len(shape))]
        is_first, is_last = batch.shape[1] <= MOST_CHANNELS, len(shape) > 2 and batch.shape[3] <= MOST_CHANNELS
        if is_first and is_last:
            raise BenchkitError(
                f"a picture of shape {shape} could have its channels first or last; pass it as a PIL image"
            )
        if is_first or is_last:
            return batch if is_first else batch.permute(0, 3, 1, 2)
    raise BenchkitError(
        f"the picture has the shape {shape}; pass (H, W), or (H, W, C) or (C, H, W) with 1 to 4 channels, "
        "or a batch of either"
    )


def check_white(picture: Tensor) -> None:
    """Refuse samples that do not say where black and white are."""
    if picture.dtype in WHITE:
        return
    if picture.dtype not in _FLOATS:
        name = str(picture.dtype).removeprefix("torch.")
        raise BenchkitError(f"the picture holds {name}, which does not say where white is; {_REMEDY}")
    low, high = picture.amin().item(), picture.amax().item()
    if not math.isfinite(low + high):
        raise BenchkitError("the picture holds NaN or infinite values; check the code that made it")
    if low < -OVERSHOOT or high > 1 + OVERSHOOT:
        raise BenchkitError(
            f"the picture holds floats from {low:.3g} to {high:.5g}, not 0 to 1; "
            "undo its scaling (as x / 255 does) or its normalisation, or clip it if it only overshoots"
        )
