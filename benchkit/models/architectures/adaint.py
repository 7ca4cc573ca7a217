"""AdaInt (Yang et al., CVPR 2022): the 3D LUT, with the nodes of each axis placed for the photo."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.architectures.lut3d import basis_luts, blend, lattice_penalties
from benchkit.models.architectures.lut3d import reverse_inputs as reverse_lut_inputs
from benchkit.models.contract import Model, Penalties
from benchkit.models.parts.backbone import Pooled, feature_extractor, predict
from benchkit.ops import apply_curves
from benchkit.ops.pieces import Places

LUTS, SIZE = 3, 33
MIN_INTERVAL = 1e-5  # A steeper curve would lose its digits in float32.


class Plan(NamedTuple):
    weights: Tensor  # (B, LUTS)
    luts: Tensor  # (B, 3, SIZE, SIZE, SIZE)
    nodes: Tensor  # (B, 3, SIZE): where the LUT's nodes lie along each axis.


class AdaInt(Model[Plan]):
    """The settings mean what they do in lut3d."""

    penalty_names = ("sparsity", "monotonicity")
    is_global = True
    is_quick = True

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
        nodes = F.pad(intervals.float().clamp(min=MIN_INTERVAL).cumsum(2), (1, 0))
        return Plan(weights, blend(weights, self.luts), nodes)

    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        return self.edit_fused(plan, pixels, clamp=False)

    def edit_fused(self, plan: Plan, image: Tensor, clamp: bool) -> Tensor:
        evenly = torch.linspace(0, 1, SIZE, device=image.device).expand_as(plan.nodes)
        return apply_curves(image, evenly, plan.nodes, plan.luts, clamp=clamp)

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
