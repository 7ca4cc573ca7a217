from functools import partial

import torch

from benchkit.ops.blurring import blur
from tests.ops.cases import Case


def with_sigma(sigma):
    return blur(torch.rand(1, 3, 4, 4), sigma)


REFUSALS = [("sigma must", partial(with_sigma, sigma)) for sigma in (0, -1.0, float("nan"), float("inf"), "2")]
CASES = [Case("blur", blur, lambda shape, choose: (torch.rand(shape), choose([0.5, 2, 8])), REFUSALS, costly=True)]
