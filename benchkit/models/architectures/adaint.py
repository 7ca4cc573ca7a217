"""AdaInt (Yang et al., CVPR 2022): the 3D LUT, with the nodes of each axis placed for the photo."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.architectures.lut3d import (
    Pooled,
    basis_luts,
    blend,
    feature_extractor,
    lattice_penalties,
    predict,
)
from benchkit.models.architectures.lut3d import reverse_inputs as reverse_lut_inputs
from benchkit.models.contract import Model, Penalties
from benchkit.ops import Curves, apply_lut, curve_guide
from benchkit.ops.pieces import Places

LUTS, SIZE = 3, 33
MIN_INTERVAL = 1e-5  # A steeper curve would lose its digits in float32.


class Plan(NamedTuple):
    weights: Tensor  # (B, LUTS)
    luts: Tensor  # (B, 3, SIZE, SIZE, SIZE)
    curves: list[list[Curves]]  # For each image and channel.


def evening_curves(intervals: Tensor) -> list[Curves]:
    """(3, SIZE − 1) widths that sum to 1 -> for each channel, the curve that moves its nodes to even places.

    A curve guide sums three curves, so here all three read the one channel and share out its knots.
    """
    intervals = intervals.float().clamp(min=MIN_INTERVAL)
    shifts = F.pad(intervals.cumsum(1), (1, 0))
    bends = F.pad(1 / (intervals * (SIZE - 1)), (1, 1)).diff(dim=1)
    zeros, selectors = shifts.new_zeros(3), torch.eye(3, device=shifts.device)
    return [
        Curves(selector.expand(3, 3), zeros, zeros + 1, zeros[:1], knots.view(3, -1), slopes.view(3, -1))
        for selector, knots, slopes in zip(selectors, shifts, bends, strict=True)
    ]


class AdaInt(Model[Plan]):
    """The settings mean what they do in lut3d."""

    penalty_names = ("sparsity", "monotonicity")
    cpu_pixels = 1 << 19
    is_global = True

    def __init__(self, head_gain: NonNegativeFloat = 1.0, normalise: bool = True, pooled: Pooled = None) -> None:
        super().__init__()
        self.pooled, self.side = pooled, pooled or self.side
        self.features = feature_extractor(norms=4, dropout=0.5, normalise=normalise)
        self.head, self.intervals = nn.Linear(512, LUTS), nn.Linear(512, 3 * (SIZE - 1))
        self.luts = basis_luts(LUTS, SIZE)
        nn.init.xavier_normal_(self.head.weight, head_gain)
        nn.init.zeros_(self.intervals.weight)
        for layer in (self.head, self.intervals):
            nn.init.ones_(layer.bias)

    def plan(self, look: Tensor) -> Plan:
        features = predict(self.features, nn.AvgPool2d(4), look, bool(self.pooled))
        weights, intervals = self.head(features), self.intervals(features).unflatten(1, (3, -1)).softmax(2)
        return Plan(weights, blend(weights, self.luts), [evening_curves(one) for one in intervals])

    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        images = zip(pixels.split(1), plan.curves, strict=True)
        evened = torch.cat([curve_guide(image, curve) for image, curves in images for curve in curves], dim=1)
        return apply_lut(evened.view(pixels.shape), plan.luts)

    def penalties(self, plan: Plan, image: Tensor, output: Tensor) -> Penalties:
        return {"sparsity": plan.weights.square().mean(), "monotonicity": lattice_penalties(self.luts)[1]}


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for key, tensor in theirs.items():
        key = re.sub(r"^backbone\.(\d)\.(\d)", lambda match: f"features.{3 * int(match[1]) + int(match[2])}", key)
        key = key.replace("lut_generator.weights_generator", "head").replace("adaint.intervals_generator", "intervals")
        if key == "lut_generator.basis_luts_bank.weight":
            key, tensor = "luts", tensor.T.reshape(-1, 3, SIZE, SIZE, SIZE) if len(tensor) == 3 * SIZE**3 else tensor
        state[key] = tensor
    return state


def reverse_inputs(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    keys = ("intervals.weight", "intervals.bias")
    return reverse_lut_inputs(state) | {key: state[key].unflatten(0, (3, -1)).flip(0).flatten(0, 1) for key in keys}
