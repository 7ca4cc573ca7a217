"""SepLUT (Yang et al., ECCV 2022): three predicted curves, and then a small predicted LUT."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from benchkit.models.contract import Penalties
from benchkit.models.parts.backbone import Pooled
from benchkit.models.parts.bank import GENTLE_GAIN, Bank, Banked, from_banks
from benchkit.ops import apply_curves, identity_lut, to_float
from benchkit.ops.pieces import Places

RANK = 3


class Plan(NamedTuple):
    weights: Tensor  # (B, RANK)
    luts: Tensor  # (B, 3, size, size, size)
    curves: Tensor  # (B, 3, size)


class SepLut(Banked[Plan]):
    """`normalise` and `pooled` mean what they do in lut3d.

    Args:
        width: channels of the first convolution.
        size: nodes of a curve, and along each axis of the LUT.
        identity_start: start near the identity. As published, the curves start flat.
    """

    penalty_names = ("sparsity",)

    def __init__(
        self,
        width: Annotated[int, Field(ge=1, le=64)] = 8,
        size: Annotated[int, Field(ge=2, le=256)] = 17,
        identity_start: bool = False,
        normalise: bool = True,
        pooled: Pooled = None,
    ) -> None:
        super().__init__(width, nn.AvgPool2d(4), normalise, pooled)
        self.curves = nn.Linear(self.code_length, 3 * size)
        self.luts = Bank(self.code_length, RANK, identity_lut(size), identity_start, bias=False)
        if identity_start:
            self.curves.weight.data *= GENTLE_GAIN
            self.curves.bias.data = torch.linspace(0, 1, size).logit(0.02).repeat(3)

    def plan(self, look: Tensor) -> Plan:
        code = self.code(look)
        weights, luts = self.luts(code)
        return Plan(weights, luts, to_float(self.curves(code)).sigmoid().unflatten(1, (3, -1)))

    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        return self.edit_fused(plan, pixels, clamp=False)

    def edit_fused(self, plan: Plan, image: Tensor, clamp: bool) -> Tensor:
        return apply_curves(image, plan.curves, lut=plan.luts, clamp=clamp)

    def penalties(self, plan: Plan, image: Tensor, output: Tensor) -> Penalties:
        return {"sparsity": plan.weights.square().mean()}


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    size = round((len(theirs["lut3d_generator.basis_luts_bank.weight"]) / 3) ** (1 / 3))
    state = from_banks(theirs, {"lut3d_generator": ("luts", (3, size, size, size))})
    return {key.replace("lut1d_generator.lut1d_generator", "curves"): tensor for key, tensor in state.items()}


def release_settings(state: Mapping[str, Tensor], _: object) -> dict[str, Any]:
    first, size = state.get("features.0.bias"), state["luts.basis"].shape[-1]
    return {"size": size} | ({} if first is None else {"width": first.numel()})


def reverse_inputs(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    curves = {key: state[key].unflatten(0, (3, -1)).flip(0).flatten(0, 1) for key in ("curves.weight", "curves.bias")}
    others = {
        "luts.basis": state["luts.basis"].transpose(2, 4),
        "features.0.weight": state["features.0.weight"].flip(1),
    }
    return {**state, **curves, **others}
