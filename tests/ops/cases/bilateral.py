from functools import partial

import torch

from benchkit.ops.bilateral import bilateral_filter
from tests.ops.cases import Case


def with_settings(*settings):
    return bilateral_filter(torch.rand(1, 3, 4, 4), *settings)


def arguments(shape, choose):
    return torch.rand(shape), *choose([(1, 2.0, 0.5, 1), (3, 1.5, 0.2, 1), (9, 6.0, 1.0, 4)])


REFUSALS = [
    *(("radius and stride must", partial(with_settings, r, 1.0, 1.0, s)) for r, s in ((0, 1), (1.5, 1), (1, 0))),
    *(("sigmas must", partial(with_settings, 1, *sigmas, 1)) for sigmas in ((0, 1), (1, float("nan")), ("1", 1))),
]
CASES = [Case("bilateral_filter", bilateral_filter, arguments, REFUSALS, differentiable=False, costly=True)]
