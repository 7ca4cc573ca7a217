from functools import partial

import torch

from benchkit.ops import resize
from benchkit.ops.resizing import Probe, resample
from tests.ops.cases import Case


def arguments(shape, choose):
    """Positions in any order, some of them beyond the image."""
    return torch.rand(shape), *((side + 2) * torch.rand(choose([70, 1, 7])) - 1 for side in shape[2:])


def call(function, shape, *others):
    return function(torch.rand(shape), *others)


def trained(image, size):
    return resize(image.requires_grad_(), size)


def probed(image, size):
    return Probe.of(image, [(2, 2), size])


IMAGES = {(1, 1, 4, 4): "image must be", (3, 4, 4): "image must be", (1, 3, 0, 4): "a pixel", (1, 3, 4, 0): "a pixel"}
SIZES = [(0, 4), (4, -1), (4,), (4, 4, 4), (2.5, 4), 4, None]
REFUSALS = [
    *(
        (text, partial(call, each, shape, (4, 4)))
        for each in (resize, trained, probed)
        for shape, text in IMAGES.items()
    ),
    *(("size must", partial(call, each, (1, 3, 4, 4), size)) for each in (resize, trained, probed) for size in SIZES),
    ("a pixel", lambda: call(resample, (1, 3, 0, 4), torch.zeros(2), torch.zeros(2))),
    ("n >= 1", lambda: call(resample, (1, 3, 4, 4), torch.zeros(2), torch.zeros(0))),
    ("float32", lambda: call(resample, (1, 3, 4, 4), torch.zeros(2).half(), torch.zeros(2))),
    ("float32", lambda: call(resample, (1, 3, 4, 4), torch.zeros(2), torch.zeros(2).double())),
]
CASES = [Case("resample", resample, arguments, REFUSALS, differentiable=False, like_image=False)]
