"""Cuts of pictures as float batches on the device, (B, 3, h, w).

Where the pictures lie in one block on an accelerator, each batch is one look-up, in the same few calls whatever its
size. Elsewhere the cuts are taken in turn, which is quicker on a CPU, and sent over together.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from benchkit.imaging.encodings import LUMA
from benchkit.ops import to_float
from benchkit.ops.resizing import Size, resample
from benchkit.training.augment import Cut, Tint
from benchkit.training.recipe import Augment

CPU = torch.device("cpu")


def upload(values: Tensor | np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for the work that the device has yet to do."""
    tensor = torch.from_numpy(values) if isinstance(values, np.ndarray) else values
    is_to_gpu = tensor.is_cpu and device.type == "cuda"
    # Apple's copy would read the host's memory later, when that may have been freed.
    return (tensor.pin_memory() if is_to_gpu else tensor).to(device, non_blocking=device.type != "mps")


def cropped(cuts: Sequence[Cut], device: torch.device, size: Size | None = None) -> Tensor:
    """Cuts of one size. Those in one block may also be padded to a larger `size`, by repeating their edges."""
    if not _in_one_block(cuts):
        return _sent([to_float(_oriented(crop_of(cut), cut)) for cut in cuts], device)
    starts, axes = _walks(cuts)
    rows, columns = (
        np.minimum(np.arange(side), lengths - 1) * steps
        for side, (lengths, steps) in zip(size or cuts[0].size, axes, strict=True)
    )
    return _looked_up(cuts, starts[:, :, None, None] + rows[:, None, :, None], columns[:, None, None])


def resized(cuts: Sequence[Cut], size: Size, device: torch.device, tints: Sequence[Tint] = ()) -> Tensor:
    """As by `ops.resize`. Those in one block may be recoloured before it."""
    if not _in_one_block(cuts):
        return _sent([_resized(cut, size) for cut in cuts], device)
    starts, axes = _walks(cuts)
    places = [_sources(lengths, side) for side, (lengths, _) in zip(size, axes, strict=True)]
    rows, columns = (
        np.stack([np.floor(each), np.ceil(each)], 1).astype(np.int64) * steps[..., None]
        for each, (_, steps) in zip(places, axes, strict=True)
    )
    rows, columns = rows.reshape(len(cuts), 1, -1, 1), columns.reshape(len(cuts), 1, 1, -1)
    corners = recoloured(_looked_up(cuts, starts[:, :, None, None] + rows, columns), tints)
    down, across = upload(np.concatenate(places, 1)[:, None, None] % 1, device).split(list(size), 3)
    left, right = corners.chunk(2, 3)
    above, below = left.lerp(right, across).chunk(2, 2)
    return above.lerp(below, down.mT)


def viewed(cuts: Sequence[Cut], settings: Augment, device: torch.device) -> Tensor:
    """What a step sees of cuts that have the same `size_viewed`."""
    return resized(cuts, size_viewed(cuts[0], settings), device) if settings.resize else cropped(cuts, device)


def size_viewed(cut: Cut, settings: Augment) -> Size:
    return (settings.resize, settings.resize) if settings.resize else cut.size


def picked(cuts: Sequence[Cut], spots: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """The pixels at each picture's (2, count) rows and columns, as (B, 3, 1, count)."""
    within = np.stack([own[0] * cut.picture.shape[2] + own[1] for cut, own in zip(cuts, spots, strict=True)])
    if _in_one_block(cuts):
        return _looked_up(cuts, _planes(cuts)[:, :, None, None], within[:, None, None])
    taken = (
        _signed(picture)
        .reshape(1, 3, 1, -1)
        .gather(3, upload(own, picture.device).expand(1, 3, 1, -1))
        .view(picture.dtype)
        for (picture, *_), own in zip(cuts, within, strict=True)
    )
    return _sent([*map(to_float, taken)], device)


def recoloured(images: Tensor, tints: Sequence[Tint]) -> Tensor:
    """Each image at its own brightness, and then its own saturation."""
    factors = np.array(tints, np.float32).reshape(-1, 2).T
    is_brightened, is_saturated = (factors != 1).any(1)
    if not (is_brightened or is_saturated):
        return images
    brightness, saturation = upload(np.ascontiguousarray(factors)[..., None, None, None], images.device)
    if is_brightened:
        images = (images * brightness).clamp_(max=1)
    if is_saturated:
        red, green, blue = images.split(1, 1)
        grey = (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
        images = (images * saturation).add_(grey.mul_(1 - saturation)).clamp_(0, 1)
    return images


def in_one_block(pictures: Sequence[Tensor]) -> bool:
    return not pictures[0].is_cpu and len({(each.dtype, each.untyped_storage()) for each in pictures}) == 1


def crop_of(cut: Cut) -> Tensor:
    """A view of its window, (1, 3, h, w), not yet oriented."""
    (top, height), (left, width) = cut.window
    return cut.picture[None, :, top : top + height, left : left + width]


def reoriented(images: Sequence[Tensor], cuts: Sequence[Cut], device: torch.device) -> Tensor:
    """(1, 3, h, w) images, each in its cut's orientation."""
    return _sent([to_float(_oriented(image, cut)) for image, cut in zip(images, cuts, strict=True)], device)


def _in_one_block(cuts: Sequence[Cut]) -> bool:
    return in_one_block([cut.picture for cut in cuts])


def _signed(samples: Tensor) -> Tensor:
    """Few devices index or flip uint16."""
    return samples.view(torch.int16) if samples.dtype == torch.uint16 else samples


def _sent(images: Sequence[Tensor], device: torch.device) -> Tensor:
    return upload(images[0] if len(images) == 1 else torch.cat([*images]), device)


def _reversals(cut: Cut) -> tuple[bool, bool]:
    """Whether the picture's rows, and its columns, are walked backwards."""
    flip, turns = cut.orientation
    return turns in (2, 3), flip != (turns in (1, 2))


def _oriented(image: Tensor, cut: Cut) -> Tensor:
    signed = _signed(image)
    if axes := [axis for axis, is_reversed in zip((2, 3), _reversals(cut), strict=True) if is_reversed]:
        signed = signed.flip(axes)
    return (signed.mT if cut.orientation.turns % 2 else signed).contiguous().view(image.dtype)


def _sources(lengths: np.ndarray | int, side: int) -> np.ndarray:
    """Where a resize to `side` reads each of (B, 1) lengths."""
    scales, last = np.float32(lengths / side), np.float32(lengths - 1)
    return np.minimum(np.maximum((np.arange(side, dtype=np.float32) + 0.5) * scales - 0.5, 0), last)


@lru_cache(1 << 12)
def _positions(length: int, side: int, is_reversed: bool) -> Tensor:
    return torch.from_numpy(_sources(length, side)[:: -1 if is_reversed else 1].copy())


def _resized(cut: Cut, size: Size) -> Tensor:
    is_turned = cut.orientation.turns % 2
    rows, columns = (
        upload(_positions(span.length, side, is_reversed), cut.picture.device)
        for span, side, is_reversed in zip(cut.window, size[::-1] if is_turned else size, _reversals(cut), strict=True)
    )
    image = resample(crop_of(cut), rows, columns)
    return image.mT if is_turned else image


def _planes(cuts: Sequence[Cut]) -> np.ndarray:
    """Where in the block each picture's channels begin, (B, 3)."""
    return np.array([cut.picture.storage_offset() + cut.picture.stride(0) * np.arange(3) for cut in cuts])


def _walks(cuts: Sequence[Cut]) -> tuple[np.ndarray, np.ndarray]:
    """Where each oriented cut begins, (B, 3), and down and across it the length and the step, (2, 2, B, 1)."""
    starts, walks = _planes(cuts), []
    for start, cut in zip(starts, cuts, strict=True):
        axes = []
        for span, step, is_reversed in zip(cut.window, cut.picture.stride()[1:], _reversals(cut), strict=True):
            start += (span.start + (span.length - 1) * is_reversed) * step
            axes.append((span.length, -step if is_reversed else step))
        walks.append(axes[::-1] if cut.orientation.turns % 2 else axes)
    return starts, np.array(walks).transpose(1, 2, 0)[..., None]


def _looked_up(cuts: Sequence[Cut], rows: np.ndarray, columns: np.ndarray) -> Tensor:
    """The block's samples at the sums of (B, 3, h, 1) and (B, 1, 1, w) offsets."""
    picture = cuts[0].picture
    block = picture.as_strided([picture.untyped_storage().nbytes() // picture.itemsize], [1], 0)
    return to_float(_signed(block)[upload(rows, block.device) + upload(columns, block.device)].view(block.dtype))
