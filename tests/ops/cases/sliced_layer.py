import torch

from benchkit.ops.sliced_layer import sliced_layer
from tests.ops.cases import Case
from tests.ops.cases.slicing import between_layers


def arguments(shape, choose):
    batch, _, height, width = shape
    rows, columns, depth = choose([3, 1, 2, 9]), choose([5, 1, 2, 40]), choose([8, 2, 5])
    guides = torch.cat([between_layers(batch, height, width, depth) for _ in range(4)], dim=1)
    grid = torch.randn(batch, rows, columns, 4, depth, choose([8, 3])) / 4
    return torch.rand(shape), guides, grid, choose([None, (2, 7, height + 3, width + 20)])


def with_shapes(grid=(1, 2, 2, 4, 2, 8), guides=(1, 4, 5, 6), frame=None):
    return sliced_layer(torch.rand(1, 3, 5, 6), torch.rand(guides), torch.rand(1).expand(grid), frame)


REFUSALS = [
    ("guides must", lambda: with_shapes(guides=(1, 3, 5, 6))),
    ("grid must", lambda: with_shapes((2, 2, 2, 4, 2, 8))),
    ("grid must", lambda: with_shapes((1, 2, 2, 3, 2, 8))),
    ("grid must", lambda: with_shapes((1, 0, 2, 4, 2, 8))),
    ("3 or 8", lambda: with_shapes((1, 2, 2, 4, 2, 5))),
    ("Gz >= 2", lambda: with_shapes((1, 2, 2, 4, 1, 8))),
    ("16777216 cells", lambda: with_shapes((1, 1, 2**23 + 1, 4, 2, 8))),
    ("frame must", lambda: with_shapes(frame=(0, 1, 5, 6))),
    ("frame must", lambda: with_shapes(frame=(-1, 0, 5, 6))),
    ("frame must", lambda: with_shapes(frame=(5, 6))),
]
CASES = [Case("sliced_layer", sliced_layer, arguments, REFUSALS, like_image=False, costly=True, tolerance=5e-5)]
