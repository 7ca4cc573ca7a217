"""Between the three planes of a video frame and an RGB image.

A chroma sample is repeated over its cell on the way in, and is the cell's mean on the way out. So an unchanged picture
gets its own samples back, wherever they were sited, and is not blurred.

Like the palette, this is a short cut for the CPU, where frames are decoded, and not an operator.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import cpu_kernels
from benchkit.ops.lut import apply_lut, checked_luts
from benchkit.ops.samples import WHITE, check_image, from_float, to_float

Planes = Sequence[Tensor]  # uint8 or uint16: (H, W), then two whose sides are the same or halved, rounding up.


class Coding(NamedTuple):
    to_rgb: Tensor  # float32 (3, 4): from the planes' code values to RGB from 0 to 1.
    from_rgb: Tensor
    bits: int


def planes_to_rgb(planes: Planes, coding: Coding) -> Tensor:
    """(1, 3, H, W) in the planes' type."""
    cell, out = _cell(planes, coding), planes[0].new_empty(1, 3, *planes[0].shape)
    if cpu := cpu_kernels(out):
        cpu.launch("planes_to_rgb", *map(_as_image, planes), *cell, coding.to_rgb * WHITE[out.dtype], out)
        return out
    return from_float(_plain_read(planes, coding), out.dtype)


def rgb_to_planes(image: Tensor, coding: Coding, planes: Planes) -> None:
    """Write a (1, 3, H, W) image of their type into the planes."""
    check_image(image)
    cell = _cell(planes, coding)
    if image.shape != (1, 3, *planes[0].shape) or image.dtype != planes[0].dtype:
        raise ValueError(f"image must be (1, 3, H, W) of the first plane's size and type, not {tuple(image.shape)}")
    if cpu := cpu_kernels(image):
        matrix = coding.from_rgb / torch.tensor([WHITE[image.dtype]] * 3 + [1])
        cpu.launch("rgb_to_planes", image.contiguous(), matrix, 2**coding.bits - 1, *cell, *map(_as_image, planes))
    else:
        _plain_write(to_float(image), coding, planes)


def look_up_planes(planes: Planes, coding: Coding, lut: Tensor) -> None:
    """Take them through a (3, D, D, D) LUT of RGB, in place and in one pass, with no rounding in between."""
    cell, first = _cell(planes, coding), _as_image(planes[0])
    luts = checked_luts(first, lut).float().contiguous()
    if cpu := cpu_kernels(first):
        images = map(_as_image, planes)
        cpu.launch("planes_look_up", *images, *cell, coding.to_rgb, luts, coding.from_rgb, 2**coding.bits - 1)
    else:
        _plain_write(apply_lut(_plain_read(planes, coding), luts, clamp=True), coding, planes)


def mapped(matrix: Tensor, image: Tensor) -> Tensor:
    """(3, 4) and float (3, H, W) -> (3, H, W)."""
    return torch.tensordot(matrix[:, :3], image, dims=1) + matrix[:, 3, None, None]


def _plain_read(planes: Planes, coding: Coding) -> Tensor:
    (across, down), (height, width) = _cell(planes, coding), planes[0].shape
    chroma = [each.float().repeat_interleave(down, 0).repeat_interleave(across, 1) for each in planes[1:]]
    return mapped(coding.to_rgb, torch.stack([planes[0].float(), *(each[:height, :width] for each in chroma)]))[None]


def _plain_write(image: Tensor, coding: Coding, planes: Planes) -> None:
    codes = mapped(coding.from_rgb, image[0])
    chroma = F.avg_pool2d(codes[1:], _cell(planes, coding)[::-1], ceil_mode=True)
    for plane, values in zip(planes, [codes[0], *chroma], strict=True):
        plane.copy_(values.clamp(0, 2**coding.bits - 1).round())


def _cell(planes: Planes, coding: Coding) -> tuple[int, int]:
    """The columns and rows that share a chroma sample. It checks what the kernels trust."""
    first, second, third = planes
    kinds = {(each.dtype, each.ndim, each.stride(-1), each.is_cpu) for each in planes}
    if kinds != {(first.dtype, 2, 1, True)} or first.dtype not in WHITE:
        raise ValueError("planes must be uint8 or uint16 on the CPU, (H, W), with each row's samples side by side")
    down, across = (1 if part == whole else 2 for whole, part in zip(first.shape, second.shape, strict=True))
    if not second.shape == third.shape == first[::down, ::across].shape:
        raise ValueError("the last two planes must have the first's sides, or half of them")
    if not coding.to_rgb.shape == coding.from_rgb.shape == (3, 4):
        raise ValueError("a coding's matrices must be (3, 4)")
    return across, down


def _as_image(plane: Tensor) -> Tensor:
    return plane.expand(1, 3, -1, -1)
