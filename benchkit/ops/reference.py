"""The operators in plain PyTorch: their definition, and the fallback on any device."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.curves import Curves
from benchkit.ops.pieces import Places
from benchkit.ops.samples import from_float, pick, saturate, to_float


def apply_lut(image: Tensor, luts: Tensor, clamp: bool = False) -> Tensor:
    """image (B, 3, H, W), luts (B or 1, 3, D, D, D) -> (B, 3, H, W)."""
    dtype = torch.promote_types(image.dtype if image.is_floating_point() else luts.dtype, torch.float32)
    positions = saturate(to_float(image).to(dtype)).permute(0, 2, 3, 1)[:, None] * 2 - 1
    luts = luts.to(dtype).expand(len(image), -1, -1, -1, -1)
    colours = F.grid_sample(luts, positions, padding_mode="border", align_corners=True)[:, :, 0]
    return from_float(saturate(colours) if clamp else colours, image.dtype)


def curve_guide(image: Tensor, curves: Curves) -> Tensor:
    """image (B, 3, H, W) -> (B, 1, H, W)."""
    pixels = to_float(image).permute(0, 2, 3, 1)
    mixed = (pixels[..., None, :] * curves.matrix).sum(-1) + curves.bias
    bent = ((mixed[..., None] - curves.shifts).relu() * curves.slopes).sum(-1)
    return saturate((bent * curves.projection).sum(-1) + curves.offset)[:, None]


def slice_apply(grid: Tensor, guide: Tensor, image: Tensor, places: Places) -> Tensor:
    """grid (B, 12, Gz, Gy, Gx), guide (B, 1, H, W), image (B, 3, H, W) -> float (B, 3, H, W)."""
    dtype = torch.promote_types(grid.dtype, torch.float32)
    rows, columns = places
    x, y, z = torch.broadcast_tensors(columns.to(dtype), rows[:, None].to(dtype), saturate(guide.to(dtype)))
    positions = torch.stack([x, y, z], dim=-1) * 2 - 1
    sliced = F.grid_sample(grid.to(dtype), positions, padding_mode="border", align_corners=False)
    transforms = sliced[:, :, 0].unflatten(1, (3, 4))
    return (transforms[:, :, :3] * to_float(image)[:, None]).sum(2) + transforms[:, :, 3]


def slice_chain(image: Tensor, stages: Sequence[tuple[Tensor, Curves]], places: Places) -> Tensor:
    for grid, curves in stages:
        image = slice_apply(grid, curve_guide(image, curves), image, places)
    return image


def resample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """image (B, 3, H, W), pixel positions (h,) and (w,) within it -> float (B, 3, h, w)."""

    def across(lines: Tensor) -> Tensor:
        left, right = (pick(image, lines.long()[:, None], ends.long()) for ends in (columns.floor(), columns.ceil()))
        return left.lerp(right, columns.frac().to(left.dtype))

    above, below = across(rows.floor()), across(rows.ceil())
    return above.lerp(below, rows.frac().to(above.dtype)[:, None])
