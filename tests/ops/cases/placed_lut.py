import torch

from benchkit.ops import identity_lut
from benchkit.ops.placed_lut import placed_lut
from tests.ops.cases import Case

PLACES = {
    "anywhere": lambda side: 1.2 * torch.rand(side) - 0.1,
    "in order": lambda side: torch.linspace(0, 1, side),
    "0 but for the last": lambda side: (torch.arange(side) == side - 1).float(),
}


def arguments(shape, choose):
    size, nodes, count = choose([17, 2, 5, 9]), choose([3, 2, 17]), choose([shape[0], 1])
    grids = 0.45 * torch.rand(count, 3, 3, size, size, size) - 0.05
    lut = identity_lut(nodes) + torch.randn(*choose([shape[:1], ()]), 3, nodes, nodes, nodes) / (4 * nodes)
    places = map(PLACES[choose([*PLACES])], shape[2:])
    return 1.2 * torch.rand(shape) - 0.1, grids, lut, *places, choose([True, False]), choose([False, True])


def call(grids=(1, 3, 3, 2, 2, 2), rows=4, columns=5):
    image = torch.rand(3, 3, 4, 5)
    return lambda: placed_lut(image, torch.rand(grids), identity_lut(2), torch.rand(rows), torch.rand(columns), True)


REFUSALS = [
    ("grids must be", call((1, 3, 3, 2, 2, 3))),
    ("from 2 to 17", call((1, 3, 3, 18, 18, 18))),
    ("one per image", call((2, 3, 3, 2, 2, 2))),
    ("rows and columns must be", call(rows=5, columns=4)),
]
# Its gradients are those of `apply_lut`, to which it hands whatever needs them.
CASES = [Case("placed_lut", placed_lut, arguments, REFUSALS, differentiable=False, tolerance=1e-5)]
