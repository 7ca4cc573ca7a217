"""An 8-bit photo has far fewer colours than pixels, so a function of colour alone need only be run on those.

This is a short cut and not an operator: its twin is to run the function on every pixel. Only the CPU takes it,
since a GPU would have to be waited for to learn the number of colours.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from benchkit.ops.backend import cpu_kernels
from benchkit.ops.cpu import Cpu
from benchkit.ops.samples import check_image

LEAST_PIXELS = 1 << 18  # Below this, clearing and ranking the table outweighs what it saves.
MOST_COLOURS = 1 << 22  # Which bounds the memory.
MOST_PER_PIXEL = 0.5
GLANCE, MOST_IN_GLANCE = 16, 0.9  # Noise shows in every 16th row: hardly a colour there occurs twice.
ROW = 1024


class Palette(NamedTuple):
    image: Tensor
    colours: Tensor  # uint8 (B, 3, n, ROW): those of the whole batch for each image, filled up with repeats.
    table: Tensor  # As `Entry` in csrc/palette.h.
    cpu: Cpu

    def paint(self, colours: Tensor) -> Tensor:
        """The image with these in the place of its own colours, and in their type."""
        if colours.shape != self.colours.shape or colours.dtype not in self.cpu.dtypes or not colours.is_cpu:
            raise ValueError(f"colours must be an image of {tuple(self.colours.shape)} on the CPU, as the palette's")
        out = torch.empty_like(self.image, dtype=colours.dtype)
        self.cpu.advise_huge_pages(out.data_ptr(), out.nbytes)
        self.cpu.launch("palette_paint", self.image, self.table, _interleaved(colours), out)
        return out


def find_palette(image: Tensor) -> Palette | None:
    """Of a (B, 3, H, W) image, if that is possible and saves work."""
    check_image(image)
    cpu, pixels = cpu_kernels(image), image.shape[2] * image.shape[3]
    if cpu is None or image.dtype != torch.uint8 or pixels < LEAST_PIXELS:
        return None
    table, count = image.new_zeros(1 << 19, 2, dtype=torch.int32), image.new_zeros(1, dtype=torch.int32)
    most, glance = min(MOST_COLOURS, MOST_PER_PIXEL * pixels), image[:, :, ::GLANCE]
    for part, limit in ((glance, min(most, MOST_IN_GLANCE * glance[:, 0].numel())), (image, most)):
        cpu.launch("palette_mark", part, table, count)
        if count.item() > limit:
            return None
    colours = _interleaved(image[:1, :, :1, :1].expand(1, 3, int(count) // ROW + 1, ROW))
    cpu.launch("palette_list", table, colours)
    return Palette(image, colours.expand(len(image), -1, -1, -1), table, cpu)


def _interleaved(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
