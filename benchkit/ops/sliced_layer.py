"""A linear layer whose weights differ by pixel, as they are sliced from a bilateral grid. They are never stored."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import Cuda, Struct, as_image, blocks_over, summing
from benchkit.ops.registration import register, register_cost, register_gradients
from benchkit.ops.samples import WHITE, check_floats, saturate, to_float
from benchkit.ops.self_check import Comparison, Random, register_check
from benchkit.ops.slicing import MAX_CELLS

OUTPUTS = (3, 8)  # The kernels have these too.

Frame = Sequence[int]  # Of a tile: its first row and column in the whole image, and that image's height and width.


def sliced_layer(maps: Tensor, guides: Tensor, grid: Tensor, frame: Frame | None = None) -> Tensor:
    """Weigh each input by what the grid holds at the pixel's top left corner and at the depth of its own guide.

    Args:
        maps: (B, K, H, W), floating point, uint8 or uint16.
        guides: (B, K + 1, H, W), the last for the offset. They are clamped to [0, 1], and NaN counts as 0.
        grid: (B, Gy, Gx, K + 1, Gz, outputs), spread over the whole image.
        frame: where the maps lie, if they are not the whole image.

    Returns:
        Float (B, outputs, H, W).
    """
    _check(maps, guides, grid)
    frame = [0, 0, maps.shape[2], maps.shape[3]] if frame is None else [*frame]
    if len(frame) != 4 or not all(0 <= frame[n] <= frame[n + 2] - maps.shape[n + 2] for n in range(2)):
        raise ValueError(f"frame must be (top, left, height, width) of an image that holds the maps, not {frame}")
    maps = to_float(maps)
    if not has_kernel("sliced_layer", maps):
        return plain_sliced_layer(maps, guides, grid, frame)
    return torch.ops.benchkit.sliced_layer(maps, guides.float(), grid.float(), frame)


def plain_sliced_layer(maps: Tensor, guides: Tensor, grid: Tensor, frame: Frame) -> Tensor:
    top, left, height, width = frame
    rows, columns = (torch.arange(side, device=maps.device).to(maps.dtype) for side in maps.shape[2:])
    y, x = (rows[:, None] + top) / height * 2 - 1, (columns + left) / width * 2 - 1

    def weights(guide: Tensor, cells: Tensor) -> Tensor:
        positions = torch.stack(torch.broadcast_tensors(x, y, guide), dim=-1)
        return F.grid_sample(cells, positions, padding_mode="border", align_corners=False)[:, :, 0]

    depths = (saturate(guides.to(maps.dtype)) * 2 - 1).split(1, dim=1)
    sliced = map(weights, depths, grid.to(maps.dtype).permute(3, 0, 5, 4, 1, 2).unbind())
    terms = [plane * next(sliced) for plane in maps.split(1, dim=1)]
    return sum(terms, next(sliced))


def _check(maps: Tensor, guides: Tensor, grid: Tensor) -> None:
    if not (isinstance(maps, Tensor) and maps.ndim == 4 and (maps.is_floating_point() or maps.dtype in WHITE)):
        raise ValueError("maps must be a (B, K, H, W) tensor of floating point, uint8 or uint16")
    check_floats("guides and grid", maps, guides, grid)
    batch, inputs, height, width = maps.shape
    if guides.shape != (batch, inputs + 1, height, width):
        raise ValueError(f"guides must be {(batch, inputs + 1, height, width)}, not {tuple(guides.shape)}")
    size = grid.shape
    is_layer = grid.ndim == 6 and (size[0], size[3]) == (batch, inputs + 1) and size[5] in OUTPUTS
    if not (is_layer and size[4] >= 2 and 0 < size[1] * size[2] * size[4] <= MAX_CELLS):
        raise ValueError(
            f"grid must be ({batch}, Gy, Gx, {inputs + 1}, Gz, 3 or 8) with Gz >= 2 and up to {MAX_CELLS} cells, "
            f"not {tuple(size)}"
        )


def _by_pixel(*maps: Tensor) -> list[Tensor]:
    return [each.permute(0, 2, 3, 1).contiguous() for each in maps]


def _empty_maps(like: Tensor, channels: int) -> Tensor:
    """Channels-last, as convolutions are quickest on them."""
    shape = like.shape[0], channels, *like.shape[2:]
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=torch.channels_last)


def _as_layer(grid: Tensor, frame: Frame) -> Struct:
    """As `Layer` in cuda/sliced_layer.cu."""
    return grid.data_ptr(), *grid.shape[1:], *frame


def _output(maps: Tensor, guides: Tensor, grid: Tensor, frame: Frame) -> Tensor:
    return _empty_maps(maps, grid.shape[5])


def _on_cpu(cpu: Cpu, maps: Tensor, guides: Tensor, grid: Tensor, frame: Frame, out: Tensor) -> None:
    cpu.launch("layer_forward", *_by_pixel(maps, guides), grid.contiguous(), *frame, *_by_pixel(out))


def _on_cuda(cuda: Cuda, maps: Tensor, guides: Tensor, grid: Tensor, frame: Frame, out: Tensor) -> None:
    grid = grid.contiguous()
    arguments = as_image(maps), as_image(guides), _as_layer(grid, frame), as_image(out)
    cuda.launch("layer_forward", maps, blocks_over(maps, 1), *arguments)


def _backward_outputs(
    maps: Tensor, guides: Tensor, grid: Tensor, frame: Frame, grad: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    return _empty_maps(maps, maps.shape[1]), _empty_maps(maps, guides.shape[1]), grid.new_empty(grid.shape)


def _backward_on_cpu(cpu: Cpu, *arguments: Any) -> None:
    maps, guides, grid, frame, grad, grad_maps, grad_guides, grad_grid = arguments
    gradients = *_by_pixel(grad, grad_maps, grad_guides), grad_grid.zero_()
    cpu.launch("layer_backward", *_by_pixel(maps, guides), grid.contiguous(), *frame, *gradients)


def _backward_on_cuda(cuda: Cuda, *arguments: Any) -> None:
    maps, guides, grid, frame, grad, grad_maps, grad_guides, grad_grid = arguments
    grid = grid.contiguous()
    structs = as_image(maps), as_image(guides), _as_layer(grid, frame), *map(as_image, (grad, grad_maps, grad_guides))
    with summing(grad_grid, grad, maps) as sums:
        cuda.launch("layer_backward", maps, blocks_over(maps, 1), *structs, sums)


def _cost(maps: torch.Size, guides: torch.Size, grid: torch.Size, _: Frame) -> int:
    """For each output of each pixel: its weights and offset from eight cells each, and the weights' products."""
    return grid[5] * (8 * guides.numel() + maps.numel())


def _comparison(image: Tensor, random: Random) -> Comparison:
    (batch, _, height, width), outputs = image.shape, OUTPUTS[image.is_contiguous()]
    frame = [1, 2, height + 3, width + 5]
    return (
        lambda image, *others: torch.ops.benchkit.sliced_layer(to_float(image), *others, frame),
        lambda image, guides, grid: plain_sliced_layer(to_float(image), guides, grid, frame),
        [random(batch, 4, height, width), random(batch, 2, 9, 4, 8, outputs)],
    )


register("sliced_layer", _output, _on_cpu, _on_cuda)
register("sliced_layer_backward", _backward_outputs, _backward_on_cpu, _backward_on_cuda)
register_gradients(
    "sliced_layer",
    lambda grad, _, *inputs: torch.ops.benchkit.sliced_layer_backward(*inputs, grad),
    plain_sliced_layer,
)
register_check("sliced_layer", _comparison)
register_cost("sliced_layer", _cost)
