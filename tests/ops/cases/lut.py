from functools import partial

import torch

from benchkit.ops import apply_lut, identity_lut
from tests.ops.cases import Case


def between_nodes(shape, size):
    """Values in and beyond [0, 1], but not on a node, where the slope has two values."""
    return (torch.randint(-1, size, shape) + 0.01 + 0.98 * torch.rand(shape)) / (size - 1)


def arguments(shape, choose):
    size, count = choose([9, 2, 3, 5, 17, 33]), choose([shape[:1], ()])
    return between_nodes(shape, size), 1.4 * torch.rand(*count, 3, size, size, size) - 0.2


def within_tetrahedra(shape, choose):
    """The slope also changes where a pixel lies as far along one axis as along another."""
    _, lut = arguments(shape, choose)
    size, thirds = lut.shape[-1], torch.rand(shape).argsort(1)
    return (torch.randint(-1, size, shape) + (thirds + 0.05 + 0.9 * torch.rand(shape)) / 3) / (size - 1), lut


def image(batch=1):
    return torch.rand(batch, 3, 4, 4)


REFUSALS = [
    ("lut must be", lambda: apply_lut(image(), torch.rand(3, 3, 3, 4))),
    ("lut must be", lambda: apply_lut(image(), torch.rand(2, 3, 3, 3))),
    ("from 2", lambda: apply_lut(image(), torch.rand(3, 1, 1, 1))),
    ("to 256", lambda: apply_lut(image(), torch.rand(1).expand(3, 257, 257, 257))),
    ("one per image", lambda: apply_lut(image(3), torch.rand(2, 3, 3, 3, 3))),
    ("out must match", lambda: apply_lut(image(), identity_lut(3), torch.empty(1, 3, 4, 3))),
    ("out must match", lambda: apply_lut(image(), identity_lut(3), image().to(torch.uint8))),
    ("out must match", lambda: apply_lut(image(), identity_lut(3), image().to("meta"))),
    ("out must match", lambda: apply_lut(image(), identity_lut(3), True)),
    ("expanded", lambda: apply_lut(image(), identity_lut(3), torch.empty(1).expand(1, 3, 4, 4))),
    ("trilinear or tetrahedral, not 'cubic'", lambda: apply_lut(image(), identity_lut(3), interpolation="cubic")),
    ("no_grad", lambda: apply_lut(image(), identity_lut(3).requires_grad_(), image())),
]
CASES = [
    Case("apply_lut", apply_lut, arguments, REFUSALS, tolerance=1e-5),
    Case("apply_lut", partial(apply_lut, interpolation="tetrahedral"), within_tetrahedra, tolerance=1e-5),
]
