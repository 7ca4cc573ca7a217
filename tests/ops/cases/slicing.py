import torch

from benchkit.ops import Curves, slice_apply, slice_chain
from benchkit.ops.pieces import places_of
from tests.ops.cases import Case
from tests.ops.cases.guide import random_curves


def grid_shape(choose):
    """From one node to more nodes than pixels. A wide image takes the kernels' node-by-node form."""
    return choose([8, 1, 2, 5, 30, 33]), choose([7, 1, 2, 64]), choose([9, 1, 2, 64])


def near_identity(batch, shape):
    return torch.eye(3, 4).view(12, 1, 1, 1) + 0.05 * torch.randn(batch, 12, *shape)


def between_layers(batch, height, width, depth):
    """In and beyond [0, 1], but not on a layer, where the slope has two values."""
    return (torch.randint(-2, depth + 1, (batch, 1, height, width)) + 0.51 + 0.98 * torch.rand(height, width)) / depth


def sliced(image, grid, guide):
    return slice_apply(grid, guide, image)


def arguments(shape, choose):
    (batch, _, height, width), cells = shape, grid_shape(choose)
    return torch.randn(shape), torch.randn(batch, 12, *cells), between_layers(batch, height, width, cells[0])


def chained(image, rows, columns, *rest):
    *parts, clamp, darkest = rest
    stages = [(parts[at], Curves(*parts[at + 1 : at + 7])) for at in range(0, len(parts), 7)]
    return slice_chain(image, stages, (rows, columns), clamp, darkest)


def chain_arguments(shape, choose):
    image, cells = torch.rand(shape), grid_shape(choose)
    stages = [(near_identity(shape[0], cells), *random_curves(8)) for _ in range(choose([2, 1, 3, 4]))]
    settings = choose([True, False]), choose([None, 0.4])
    return image, *places_of(image), *(part for stage in stages for part in stage), *settings


def with_shapes(grid, guide=(2, 4, 4)):
    return sliced(torch.rand(2, 3, 4, 4), torch.rand(1).expand(grid), torch.rand(guide))


def with_stages(*stages, places=None, darkest=None):
    made = [(torch.rand(1, 12, *cells), Curves.identity(knots)) for cells, knots in stages]
    return slice_chain(torch.rand(1, 3, 4, 5), made, places, darkest=darkest)


REFUSALS = [
    ("grid must", lambda: with_shapes((1, 12, 2, 2, 2))),
    ("grid must", lambda: with_shapes((2, 9, 2, 2, 2))),
    ("grid must", lambda: with_shapes((2, 12, 2, 0, 2))),
    ("16777216 cells", lambda: with_shapes((2, 12, 1, 1, 2**24 + 4))),
    ("guide must", lambda: with_shapes((2, 12, 2, 2, 2), (2, 4, 3))),
    ("guide must", lambda: with_shapes((2, 12, 2, 2, 2), (1, 4, 4))),
]
CHAIN_REFUSALS = [
    ("darkest must", lambda: with_stages(((2, 2, 2), 4), darkest=0)),
    ("one or more", lambda: with_stages()),
    ("one shape", lambda: with_stages(((2, 2, 2), 4), ((2, 2, 3), 4))),
    ("one number of knots", lambda: with_stages(((2, 2, 2), 4), ((2, 2, 2), 3))),
    ("places must", lambda: with_stages(((2, 2, 2), 4), places=(torch.rand(4), torch.rand(4)))),
    ("places must", lambda: with_stages(((2, 2, 2), 4), places=(torch.rand(4),))),
]
CASES = [
    Case("slice_apply", sliced, arguments, REFUSALS, tolerance=2e-4, gradient_tolerance=2e-3),
    Case("slice_chain", chained, chain_arguments, CHAIN_REFUSALS, differentiable=False, tolerance=2e-4),
]
