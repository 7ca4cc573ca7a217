"""Between the three planes of a video frame and an RGB image.

A chroma sample is repeated over its cell on the way in, and is the cell's mean on the way out. So an unchanged picture
gets its own samples back, wherever they were sited, and is not blurred.

Like the palette, this is a short cut for the CPU, where frames are decoded, and not an operator.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import cpu_kernels
from benchkit.ops.samples import WHITE, check_image, from_float, to_float

Planes = Sequence[Tensor]  # uint8 or uint16: (H, W), then two whose sides are the same or halved, rounding up.


def planes_to_rgb(planes: Planes, matrix: Tensor) -> Tensor:
    """(1, 3, H, W) in the planes' type. `matrix`, (3, 4), takes code values to RGB from 0 to 1."""
    across, down = _cell(planes, matrix)
    height, width = planes[0].shape
    out = planes[0].new_empty(1, 3, height, width)
    if cpu := cpu_kernels(out):
        in_codes = (matrix.float() * WHITE[out.dtype]).contiguous()
        cpu.launch("planes_to_rgb", *map(_as_image, planes), across, down, in_codes, out)
        return out
    chroma = [each.float().repeat_interleave(down, 0).repeat_interleave(across, 1) for each in planes[1:]]
    codes = torch.stack([planes[0].float(), *(each[:height, :width] for each in chroma)])
    return from_float(_mapped(matrix, codes), out.dtype)[None]


def rgb_to_planes(image: Tensor, matrix: Tensor, bits: int, planes: Planes) -> None:
    """Write a (1, 3, H, W) image into the planes. `matrix`, (3, 4), takes RGB from 0 to 1 to code values."""
    check_image(image)
    (across, down), top = _cell(planes, matrix), 2**bits - 1
    if image.shape != (1, 3, *planes[0].shape) or image.dtype != planes[0].dtype:
        raise ValueError(f"image must be (1, 3, H, W) of the first plane's size and type, not {tuple(image.shape)}")
    if cpu := cpu_kernels(image):
        in_codes = (matrix.float() / torch.tensor([WHITE[image.dtype]] * 3 + [1])).contiguous()
        cpu.launch("rgb_to_planes", image.contiguous(), in_codes, top, across, down, *map(_as_image, planes))
        return
    codes = _mapped(matrix, to_float(image[0]))
    for plane, values in zip(planes, [codes[0], *F.avg_pool2d(codes[1:], (down, across), ceil_mode=True)], strict=True):
        plane.copy_(values.clamp(0, top).round())


def _cell(planes: Planes, matrix: Tensor) -> tuple[int, int]:
    """The columns and rows that share a chroma sample."""
    first, second, third = planes
    are_alike = all(
        (each.dtype, each.ndim, each.stride(-1), each.is_cpu) == (first.dtype, 2, 1, True) for each in planes
    )
    if not are_alike or first.dtype not in WHITE:
        raise ValueError("planes must be uint8 or uint16 on the CPU, (H, W), with each row's samples side by side")
    down, across = (1 if part == whole else 2 for whole, part in zip(first.shape, second.shape, strict=True))
    if not second.shape == third.shape == first[::down, ::across].shape or matrix.shape != (3, 4):
        raise ValueError("the last two planes must have the first's sides or half of them, and matrix must be (3, 4)")
    return across, down


def _as_image(plane: Tensor) -> Tensor:
    return plane.expand(1, 3, -1, -1)


def _mapped(matrix: Tensor, image: Tensor) -> Tensor:
    return torch.tensordot(matrix[:, :3].float(), image.float(), dims=1) + matrix[:, 3, None, None].float()
