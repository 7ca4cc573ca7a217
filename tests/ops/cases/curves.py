import torch
from torch.nn import functional as F

from benchkit.ops import apply_curves
from tests.ops.cases import Case


def uneven_nodes(*shape):
    """From about 0.05 to 0.95, so that some values lie beyond both ends."""
    size = shape[-1]
    return 0.05 + 0.9 * (torch.arange(size) + 0.6 * torch.rand(shape) - 0.3) / (size - 1)


def between(nodes, shape):
    """Values on and beyond the curves, but not at a node, where the slope has two values."""
    bounds = torch.cat([nodes[..., :1] - 0.2, nodes, nodes[..., -1:] + 0.2], -1).expand(shape[0], 3, -1)
    segment = torch.randint(bounds.shape[2] - 1, shape).flatten(2)
    along = 0.01 + 0.98 * torch.rand(segment.shape)
    return bounds.gather(2, segment).lerp(bounds.gather(2, segment + 1), along).view(shape)


def smooth_luts(count):
    """One cell, subdivided: a curved value may fall on any node, so the slope must not change there."""
    return F.interpolate(1.4 * torch.rand(count, 3, 2, 2, 2) - 0.2, (9, 9, 9), mode="trilinear", align_corners=True)


def arguments(shape, choose):
    size, count = choose([6, 2, 3, 9, 17, 20, 33, 40]), choose([shape[:1], ()])
    nodes = uneven_nodes(*count, 3, size)
    values = 0.1 + 0.6 * torch.linspace(0, 1, size) + 0.4 * torch.rand(nodes.shape) / size
    lut = choose([smooth_luts(choose([shape[0], 1])), None])
    if lut is None and choose([False, True]):
        return between(torch.linspace(0, 1, size).expand(3, -1), shape), values
    return between(nodes, shape), values, nodes, lut


def image(batch=1):
    return torch.rand(batch, 3, 4, 4)


REFUSALS = [
    ("values must be", lambda: apply_curves(image(), torch.rand(5))),
    ("values must be", lambda: apply_curves(image(), torch.rand(2, 5))),
    ("from 2", lambda: apply_curves(image(), torch.rand(3, 1))),
    ("to 65536", lambda: apply_curves(image(), torch.rand(1).expand(3, 65537))),
    ("one per image", lambda: apply_curves(image(3), torch.rand(2, 3, 5))),
    ("shape of values", lambda: apply_curves(image(), torch.rand(3, 5), torch.rand(3, 4))),
    ("lut must be", lambda: apply_curves(image(), torch.rand(3, 5), lut=torch.rand(3, 3, 3, 4))),
]
CASES = [Case("apply_curves", apply_curves, arguments, REFUSALS, tolerance=1e-5)]
