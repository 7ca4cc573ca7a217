"""Synthetic pictures for tests."""

import skimage.data
import torch
from torch.nn import functional as F

from benchkit.imaging.files import decode, encode_png
from benchkit.ops import from_float, to_float


def smooth_picture(height, width, seed=0):
    """(3, H, W) in [0, 1]."""
    corners = torch.rand(1, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return F.interpolate(corners, (height, width), mode="bilinear")[0]


def sample_photo():
    """uint8 (3, 400, 600), from those that ship with scikit-image."""
    return torch.tensor(skimage.data.coffee()).permute(2, 0, 1)


def pictures(count, height, width):
    return torch.stack([smooth_picture(height, width, seed) for seed in range(count)])


def write_png(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_png(pixels))


def write_pairs(root, count):
    """Targets, and inputs at half their level; landscape and portrait by turns."""
    for index in range(count):
        target = smooth_picture(*((36, 48 + index) if index % 2 else (48 + index, 36)), seed=index)
        write_png(root / "target" / f"p{index:02}.png", from_float(target, torch.uint8))
        write_png(root / "input" / f"p{index:02}.png", from_float(target / 2, torch.uint8))
    return root / "input", root / "target"


def read_codes(path):
    """(1, 3, H, W) floats, with no colour conversion."""
    return to_float(decode(path.read_bytes(), path, declared="srgb").pixels)[None]
