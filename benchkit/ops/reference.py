"""The operators in plain PyTorch: their definition, and the fallback on any device."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.samples import from_float, saturate, to_float


def apply_lut(image: Tensor, luts: Tensor, clamp: bool = False) -> Tensor:
    """image (B, 3, H, W), luts (B or 1, 3, D, D, D) -> (B, 3, H, W)."""
    dtype = torch.promote_types(image.dtype if image.is_floating_point() else luts.dtype, torch.float32)
    positions = saturate(to_float(image).to(dtype)).permute(0, 2, 3, 1)[:, None] * 2 - 1
    luts = luts.to(dtype).expand(len(image), -1, -1, -1, -1)
    colours = F.grid_sample(luts, positions, padding_mode="border", align_corners=True)[:, :, 0]
    return from_float(saturate(colours) if clamp else colours, image.dtype)
