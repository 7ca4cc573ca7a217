"""Burt and Adelson's pyramid, with the taps (1, 4, 6, 4, 1) / 16 and mirrored edges, on images of any size."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from benchkit.ops.backend import has_kernel, needs_gradient
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import Cuda, Struct, as_image
from benchkit.ops.lut import apply_lut, checked_luts, packed_lattice
from benchkit.ops.mirroring import mirrored_places
from benchkit.ops.registration import register, register_cost
from benchkit.ops.samples import check_image, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

BINOMIAL = (6 / 16, 4 / 16, 1 / 16)  # From the centre outward.
THREADS, STRIP = 128, 16  # As in cuda/strips.cuh.


def reduce_level(image: Tensor, lut: Tensor | None = None) -> Tensor:
    """Blur, and keep the even rows and columns. A gradient goes through the twin.

    Args:
        image: (B, 3, H, W) with any strides and sample type. NaN counts as 0, and an infinity as 0 or 1.
        lut: as `apply_lut` takes it. The image after it is reduced in the same pass, as three more channels.

    Returns:
        Float (B, 3 or 6, ⌈H/2⌉, ⌈W/2⌉).
    """
    check_image(image)
    if 0 in image.shape[2:]:
        raise ValueError(f"image must have pixels, not the shape {tuple(image.shape)}")
    luts = None if lut is None else checked_luts(image, lut)
    if needs_gradient(image, image if luts is None else luts) or not has_kernel("reduce_level", image):
        return plain_reduce_level(image, luts)
    return torch.ops.benchkit.reduce_level(image, None if luts is None else luts.float().contiguous())


def plain_reduce_level(image: Tensor, luts: Tensor | None = None) -> Tensor:
    pixels = to_float(image).nan_to_num(0, 1, 0)
    both = [pixels] if luts is None else [pixels, apply_lut(pixels, luts)]
    return torch.cat([smoothed(each, BINOMIAL, step=2) for each in both], dim=1)


def smoothed(maps: Tensor, taps: Sequence[float], step: int = 1) -> Tensor:
    """(B, C, H, W) under five taps along each axis. They are plain sums, which neither autocast nor TF32 rounds."""
    for axis in (2, 3):
        side = maps.shape[axis]
        mirrored = mirrored_places(side, 2, 2, maps.device)
        wide = torch.cat([maps.index_select(axis, mirrored[:2]), maps, maps.index_select(axis, mirrored[-2:])], axis)
        a, b, c, d, e = (wide[(slice(None),) * axis + (slice(k, k + side, step),)] for k in range(5))
        maps = (taps[0] * c).add_(b + d, alpha=taps[1]).add_(a + e, alpha=taps[2])
    return maps


def expanded(maps: Tensor, finer: Tensor) -> Tensor:
    """(B, C, h, w) at the size of `finer`: zeros between the values, and then four times the blur."""
    for axis in (3, 2):
        side = maps.shape[axis]
        ends = torch.arange(1, 2, device=maps.device).clamp(max=side - 1), maps.narrow(axis, side - 1, 1)
        wide = torch.cat([maps.index_select(axis, ends[0]), maps, ends[1]], axis)
        before, after = wide.narrow(axis, 0, side), wide.narrow(axis, 2, side)
        even, odd = torch.add(0.75 * maps, before + after, alpha=0.125), (maps + after) / 2
        maps = torch.stack([even, odd], axis + 1).flatten(axis, axis + 1).narrow(axis, 0, finer.shape[axis])
    return maps


def doubled(maps: Tensor, finer: Tensor) -> Tensor:
    """(B, C, h, w) at the size of `finer`, each pixel repeated 2×2."""
    for axis in (3, 2):
        maps = torch.stack([maps, maps], axis + 1).flatten(axis, axis + 1).narrow(axis, 0, finer.shape[axis])
    return maps


def halved_size(image: Tensor) -> tuple[int, int]:
    return (image.shape[2] + 1) // 2, (image.shape[3] + 1) // 2


def blocks_over_strips(maps: Tensor) -> tuple[int, int]:
    """Blocks and their threads, as `strip_in` expects."""
    batch, _, height, width = maps.shape
    return batch * math.ceil(height / STRIP) * math.ceil(width / (THREADS - 2)), THREADS


def lattice_or_none(cuda: Cuda, image: Tensor, luts: Tensor | None) -> tuple[Tensor | None, Struct]:
    return (None, (0, 0, 0)) if luts is None else packed_lattice(cuda, image, luts)


def _output(image: Tensor, luts: Tensor | None) -> Tensor:
    return image.new_empty(image.shape[0], 3 if luts is None else 6, *halved_size(image), dtype=torch.float32)


def _on_cpu(cpu: Cpu, image: Tensor, luts: Tensor | None, out: Tensor) -> None:
    cpu.launch("reduce_level", image, luts, out)


def _on_cuda(cuda: Cuda, image: Tensor, luts: Tensor | None, out: Tensor) -> None:
    _nodes, lattice = lattice_or_none(cuda, image, luts)
    cuda.launch("reduce_level", image, blocks_over_strips(out), as_image(image), lattice, out)


def _cost(image: torch.Size, luts: torch.Size | None) -> int:
    """Five taps on every second row, and then on every second column of those."""
    blur = 5 * image.numel() * 3 // 4
    return blur if luts is None else 2 * blur + 8 * image.numel()


def _comparison(image: Tensor, random: Random) -> Comparison:
    luts = [random(len(image), 3, 5, 5, 5)] if image.shape[3] > 64 else []  # The ragged image goes without.

    @torch.no_grad()
    def kernel(image: Tensor, luts: Tensor | None = None) -> Tensor:
        return torch.ops.benchkit.reduce_level(image, luts)

    return kernel, plain_reduce_level, luts


register("reduce_level", _output, _on_cpu, _on_cuda)
register_check("reduce_level", _comparison)
register_cost("reduce_level", _cost)
