"""Pictures as users hold them in memory, made into batches."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchkit.data.masks import levels_of
from benchkit.errors import BenchkitError
from benchkit.imaging.files import decode
from benchkit.ops import to_float
from benchkit.ops.samples import WHITE

Pictures: TypeAlias = Tensor | np.ndarray[Any, Any] | Image.Image


def as_batch(pictures: Pictures, what: str) -> Tensor:
    """(B, 3, H, W) floats, uint8 or uint16, from grey or RGB with channels first or last, and any opaque alpha."""
    if isinstance(pictures, Image.Image):
        pictures = _from_pillow(pictures, what)
    if isinstance(pictures, np.ndarray) and pictures.dtype.kind in "buif":
        pictures = _from_numpy(pictures)
    if not isinstance(pictures, Tensor) or pictures.is_complex() or pictures.is_quantized:
        found = getattr(pictures, "dtype", type(pictures).__name__)
        raise BenchkitError(f"{what} is of type {found}; pass a tensor or NumPy array of real numbers, or a PIL image")
    if pictures.layout != torch.strided or pictures.is_nested or pictures.is_meta:
        raise BenchkitError(f"{what} is a sparse, nested or meta tensor; pass an ordinary one")
    batch = _with_known_white(_channels_first(pictures.detach(), what), what)
    if batch.shape[1] in (2, 4):
        if to_float(batch[:, -1]).min() < 1:
            raise BenchkitError(f"the last channel of {what} is not an opaque alpha; pass only its colours")
        batch = batch[:, :-1]
    return batch.expand(-1, 3, -1, -1)


def as_masks(masks: Pictures, shape: torch.Size) -> Tensor:
    """(B, 1, H, W) uint8, for pictures of this shape. Any value but 0 counts alike, so no type needs a white."""
    count, _, height, width = shape
    if isinstance(masks, Image.Image):
        with _readable("the mask"):
            masks = levels_of(masks)
    if isinstance(masks, np.ndarray | Tensor):
        masks = torch.as_tensor(masks != 0)
        masks = masks[:, None] if masks.shape == (count, height, width) else masks
    batch = as_batch(masks, "the mask")
    if batch.shape != shape:
        found = f"{len(batch)} of {batch.shape[3]}×{batch.shape[2]}"
        raise BenchkitError(f"the masks are {found}, and the outputs {count} of {width}×{height}; pass one like each")
    return batch.any(1, keepdim=True).to(torch.uint8)


def _from_numpy(array: np.ndarray[Any, Any]) -> Tensor:
    """Without a copy, wherever PyTorch can read its memory."""
    kind = np.dtype(np.float64 if array.itemsize > 8 else f"{array.dtype.kind}{array.itemsize}")
    if kind.str != array.dtype.str or any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = np.array(array, kind, order="C")
    with warnings.catch_warnings(action="ignore"):  # That it may be read-only.
        return torch.from_numpy(array.view(kind))


def _from_pillow(image: Image.Image, what: str) -> Tensor | np.ndarray[Any, Any]:
    """One with a colour profile is converted as its file would be."""
    with _readable(what):
        is_opaque = image.mode[-1] != "A" or np.asarray(image.getchannel("A")).min() == 255
        if is_opaque and (image.mode in ("CMYK", "LAB") or image.info.get("icc_profile")):
            image.copy().save(file := BytesIO(), "TIFF", compression="raw")
            return decode(file.getvalue(), Path(what), only_srgb=True).pixels
        return np.asarray(image if image.mode in ("L", "RGB", "F") or image.mode[0] == "I" else image.convert("RGBA"))


@contextmanager
def _readable(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise BenchkitError(f"{what} cannot be read ({error}); open it again from a sound file") from None


def _channels_first(pictures: Tensor, what: str) -> Tensor:
    """No picture that can be scored has a side as short as four, so its channels cannot be mistaken."""
    if 2 <= pictures.ndim <= 4 and pictures.numel():
        batch = pictures[(None,) * (4 - pictures.ndim)]
        if batch.shape[1] <= 4:
            return batch
        if batch.shape[3] <= 4:
            return batch.permute(0, 3, 1, 2)
    raise BenchkitError(f"{what} has the shape {tuple(pictures.shape)}; pass (3, H, W), (H, W, 3) or a batch of either")


def _with_known_white(batch: Tensor, what: str) -> Tensor:
    """A wider integer does not say where white is, unless its values are plainly 8-bit levels."""
    if batch.dtype in (*WHITE, torch.float16, torch.bfloat16, torch.float32, torch.float64):
        return batch
    if batch.is_floating_point() or batch.dtype == torch.bool:
        return batch.float()
    signed = batch if batch.dtype.is_signed else batch.long()  # PyTorch has few operations for the others.
    low, high = signed.amin().item(), signed.amax().item()
    if low < 0 or high > 255 or high == 1 or batch.dtype == torch.int8:
        raise BenchkitError(
            f"{what} holds {str(batch.dtype).removeprefix('torch.')} from {low} to {high}, which does not say "
            "where white is; pass uint8, uint16, or floats in [0, 1]"
        )
    return batch.to(torch.uint8)
