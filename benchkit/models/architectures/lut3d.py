"""The image-adaptive 3D LUT (Zeng, Cai, Li, Cao and Zhang, TPAMI 2020)."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from benchkit.models.contract import Model, Penalties
from benchkit.models.parts.backbone import Pooled, feature_extractor, predict
from benchkit.models.parts.mixing import mix_overall
from benchkit.models.parts.tone_mapping import plan_gains, tone_map
from benchkit.ops import apply_lut, identity_lut
from benchkit.ops.drops import lattice_drops
from benchkit.ops.pieces import Places, places_of


def basis_luts(count: int, size: int) -> nn.Parameter:
    """The identity, then zeros."""
    return nn.Parameter(torch.cat([identity_lut(size)[None], torch.zeros(count - 1, 3, size, size, size)]))


def blend(weights: Tensor, luts: Tensor) -> Tensor:
    """(B, N) and (N, 3, D, D, D) -> each image's own LUT. In half precision it would band."""
    with torch.autocast("cpu" if luts.is_meta else luts.device.type, enabled=False):  # Meta has no autocast.
        return torch.tensordot(weights.to(luts.dtype), luts, dims=1)


class Plan(NamedTuple):
    weights: Tensor  # (B, luts)
    luts: Tensor  # Their blend, (B, 3, D, D, D).
    gains: Tensor | None  # Of tone mapping.


class Lut3D(Model[Plan]):
    """A small network looks at a thumbnail and weighs basis LUTs; their blend is applied once.

    Args:
        luts: how many basis LUTs.
        size: nodes along each axis.
        adaptive: without the network, every photo gets the sum of the LUTs.
        unpaired: the predictor of unpaired training, with one norm and no dropout.
        head_gain: scales the last layer's starting weights. Below 1, training starts nearer the identity.
        normalise: without it, the norms only scale and shift.
        pooled: look at a thumbnail of this side, and only at each feature's mean. The published network sees
            where each feature lies at 256×256, which lets it learn a few hundred photos by heart.
        tone_mapping: how much of the large-scale contrast to remove before the LUT, from 0 to 1.
    """

    is_quick = True
    penalty_names = ("smoothness", "monotonicity")

    def __init__(
        self,
        luts: Annotated[int, Field(ge=1, le=64)] = 3,
        size: Annotated[int, Field(ge=2, le=256)] = 33,
        adaptive: bool = True,
        unpaired: bool = False,
        head_gain: NonNegativeFloat = 1.0,
        normalise: bool = True,
        pooled: Pooled = None,
        tone_mapping: Annotated[float, Field(ge=0, le=1)] = 0,
    ) -> None:
        super().__init__()
        self.adaptive, self.pooled, self.tone_mapping = adaptive, pooled, tone_mapping
        self.is_global, self.side = not tone_mapping, pooled or self.side
        self.features: nn.Module = nn.Identity()
        self.head: nn.Module = nn.Identity()
        if adaptive:
            self.features = feature_extractor(1 if unpaired else 4, 0 if unpaired else 0.5, normalise)
            self.head = nn.Conv2d(128, luts, 8)
            nn.init.xavier_normal_(self.head.weight, head_gain)
            nn.init.ones_(self.head.get_parameter("bias"))
        self.luts = basis_luts(luts, size)

    def basis_weights(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) -> (B, luts)."""
        return self.plan_for(image).weights

    def plan(self, look: Tensor) -> Plan:
        gains = plan_gains(look, self.tone_mapping) if self.tone_mapping else None
        if gains is not None:
            look = tone_map(gains, look, places_of(look)).clamp(0, 1)
        if self.adaptive:
            weights = predict(self.features, self.head, look, bool(self.pooled))
        else:
            weights = self.luts.new_ones(look.shape[0], len(self.luts))
        return Plan(weights, blend(weights, self.luts), gains)

    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        return apply_lut(pixels if plan.gains is None else tone_map(plan.gains, pixels, places), plan.luts)

    def edit_fused(self, plan: Plan, image: Tensor, clamp: bool) -> Tensor | None:
        return apply_lut(image, plan.luts, clamp=clamp) if self.is_global else None

    def mix_plans(self, earlier: Plan, plan: Plan, share: float) -> Plan:
        gains = None if earlier.gains is None or plan.gains is None else mix_overall(earlier.gains, plan.gains, share)
        return Plan(plan.weights, earlier.luts.lerp(plan.luts, share), gains)

    def penalties(self, plan: Plan, image: Tensor, output: Tensor) -> Penalties:
        roughness, reversals = lattice_penalties(self.luts)
        return {"smoothness": roughness + plan.weights.square().mean(), "monotonicity": reversals}


def lattice_penalties(luts: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 3, D, D, D) -> roughness and reversals: means within a LUT, summed over LUTs and axes."""
    roughness, reversals = lattice_drops(luts).sum(0).unbind()
    return roughness, reversals


RELEASE_FILES = ("LUTs", "classifier")


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state, luts, layers = {}, {}, {}
    for key, tensor in theirs.items():
        if match := re.fullmatch(r"(?:LUTs\.)?(\d+)\.LUT", key):
            luts[int(match[1])] = tensor
        elif match := re.fullmatch(r"(?:classifier\.)?model\.(\d+)\.(weight|bias)", key):
            layers[int(match[1]) - 1, match[2]] = tensor  # Their layer 0 is the resize.
        else:
            state[key] = tensor
    for (layer, kind), tensor in layers.items():
        state[f"head.{kind}" if layer == max(layers)[0] else f"features.{layer}.{kind}"] = tensor
    return state | ({"luts": torch.stack([luts[index] for index in range(len(luts))])} if luts else {})


def release_settings(state: Mapping[str, Tensor], _: object) -> dict[str, Any]:
    luts = state.get("luts", torch.empty(0))
    shape = {"luts": len(luts), "size": luts.shape[-1]} if luts.ndim == 5 else {}
    return shape | {"unpaired": "features.0.weight" in state and "features.12.weight" not in state}


def reverse_inputs(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The same model, for inputs with their channels in reverse order."""
    return {**state, "luts": state["luts"].transpose(2, 4), "features.0.weight": state["features.0.weight"].flip(1)}
