"""The resize that every method's thumbnail uses: bilinear, without antialiasing."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.pieces import Places, places_of
from benchkit.ops.samples import to_float

Size = tuple[int, int]


def resize(image: Tensor, size: Size) -> Tensor:
    """(B, 3, H, W) of any sample type -> float (B, 3, *size)."""
    if not image.is_floating_point() and image[0, 0].numel() > 16 * size[0] * size[1]:
        return Probe.of(image, [size]).resize(size)  # Converts only the pixels that count.
    image = to_float(image)
    return image if image.shape[2:] == size else F.interpolate(image, size, mode="bilinear")


def _taps(side: int, length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The two source indices of each output, (2, length), and the second one's weight."""
    positions = ((torch.arange(length, device=device) + 0.5) * (side / length) - 0.5).clamp(min=0)
    below = positions.long()
    return torch.stack([below, (below + 1).clamp(max=side - 1)]), positions - below


def _take(image: Tensor, columns: Tensor) -> Tensor:
    """Several times faster than indexing the last axis."""
    return image.gather(3, columns.expand(*image.shape[:3], -1))


class Probe(NamedTuple):
    """Only the rows and columns of an image that some resizes of it read.

    A pointwise edit of the probe therefore gives the exact resizes of the edited image, however large that is.
    """

    pixels: Tensor
    rows: Tensor
    columns: Tensor
    places: Places
    whole: Size

    @classmethod
    def of(cls, image: Tensor, sizes: Sequence[Size]) -> Self:
        height, width = image.shape[2:]
        rows, columns = (
            torch.cat([_taps(side, size[axis], image.device)[0].flatten() for size in sizes]).unique()
            for axis, side in enumerate((height, width))
        )
        all_rows, all_columns = places_of(image)
        pixels = _take(to_float(image[:, :, rows]), columns)
        return cls(pixels, rows, columns, (all_rows[rows], all_columns[columns]), (height, width))

    def resize(self, size: Size) -> Tensor:
        """The whole image at one of the sizes that the probe was made for."""
        (rows, down), (columns, across) = (
            _taps(side, length, self.pixels.device) for side, length in zip(self.whole, size, strict=True)
        )
        above, below = (self.pixels.index_select(2, torch.searchsorted(self.rows, each)) for each in rows)
        blended = above.lerp_(below, down[:, None].to(above.dtype))
        left, right = (_take(blended, torch.searchsorted(self.columns, each)) for each in columns)
        return left.lerp_(right, across.to(left.dtype))
