"""A model's multiply-adds on one picture: those of convolutions, matrix products, attention and interpolation."""

import copy
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import BaseTorchFunctionMode

from benchkit.models.contract import Model
from benchkit.ops import flop_formulas
from benchkit.seeds import seeded

SIZES = ((256, 256), (600, 400), (720, 480), (1920, 1080), (3840, 2160))  # Width and height; those that a run keeps.

# The values that each result mixes. They count as in our operators, or a LUT would be free through `grid_sample`.
_TAPS = {
    "grid_sampler_2d": lambda _, __, mode, *rest: (4, 0, 16)[mode],
    "grid_sampler_3d": lambda _, __, mode, *rest: (8, 0)[mode],
    "upsample_bilinear2d": lambda *_: 4,
    "upsample_bicubic2d": lambda *_: 16,
    "upsample_trilinear3d": lambda *_: 8,
}


def _interpolation(taps: Callable[..., int]) -> Callable[..., int]:
    return lambda *inputs, out_shape: 2 * taps(*inputs) * math.prod(out_shape)


@torch.no_grad()
def count_on(model: Model[Any], image: Tensor) -> int:
    """Of the plain form, which is the method's definition: no bands overlap in it."""
    from torch.utils.flop_counter import FlopCounterMode  # It imports Triton.

    formulas = {getattr(torch.ops.aten, name): _interpolation(taps) for name, taps in _TAPS.items()} | flop_formulas()
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    # The counter is blind to fused attention, which the second and third of these turn off.
    with seeded(0), sdpa_kernel(SDPBackend.MATH), BaseTorchFunctionMode(), counter:
        model.plain(image)
    return counter.get_total_flops() // 2


def _copy(model: Model[Any], stand_in: Callable[[Tensor], Tensor]) -> Model[Any]:
    """Counting must leave nothing in the model. The counter also trips over parameters that want gradients."""
    kept = (value for part in model.modules() for value in vars(part).values() if isinstance(value, Tensor))
    tensors = {id(each): stand_in(each) for each in (*kept, *model.buffers())}
    tensors |= {id(each): nn.Parameter(stand_in(each), requires_grad=False) for each in model.parameters()}
    return copy.deepcopy(model, tensors)


def count_by_shapes(model: Model[Any], width: int, height: int) -> int:
    """Nothing is computed, so every size is as quick. It fails on a model that branches on the picture's values."""
    hollow = _copy(model, lambda tensor: torch.empty_like(tensor, device="meta"))
    return count_on(hollow, torch.empty(1, 3, height, width, device="meta"))


def count_by_running(model: Model[Any], width: int, height: int, device: torch.device) -> int:
    with seeded(0):
        return count_on(
            _copy(model, lambda tensor: tensor.detach().clone()), torch.rand(1, 3, height, width).to(device)
        )


def usual_counts(model: Model[Any], device: torch.device) -> dict[str, int]:
    """By size, as in "256x256". No fault of a user's model may cost a run its scores, so sizes may be absent."""
    counts = {}
    with warnings.catch_warnings(action="ignore"):
        for width, height in SIZES:
            with suppress(Exception):
                counts[f"{width}x{height}"] = count_by_shapes(model, width, height)
        if not counts:
            with suppress(Exception):
                counts["{}x{}".format(*SIZES[0])] = count_by_running(model, *SIZES[0], device)
    return counts
