"""Sequential enhancement in bilateral space (Zongnan Bao)."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.imaging.sliders import SLIDERS
from benchkit.models.parts.mixing import mix_overall
from benchkit.models.parts.sequential import Look, Order, Sequential, Steps, amplify_chroma, rename_release
from benchkit.ops import Curves, curve_guide, resize, slice_apply, slice_chain
from benchkit.ops.convolving import convolve
from benchkit.ops.pieces import Places
from benchkit.ops.resizing import Size

DEPTH, KNOTS = 8, 8
LEAK = 0.01

Edit = tuple[Tensor, Curves]


def _convolutions(*shapes: tuple[int, int, int, int]) -> nn.ModuleList:
    """From (inputs, outputs, kernel, stride)."""
    return nn.ModuleList(nn.Conv2d(a, b, kernel, stride, padding=kernel // 2) for a, b, kernel, stride in shapes)


class BilateralOperator(nn.Module):
    """A small HDRNet that also takes a strength."""

    def __init__(self, identity_start: bool) -> None:
        super().__init__()
        self.splat = _convolutions((3, 8, 3, 2), (8, 8, 3, 1), (8, 16, 3, 2), (16, 16, 3, 1), (16, 16, 1, 1))
        self.local = _convolutions((16, 32, 1, 1), (32, 32, 1, 1), (32, 16, 1, 1))
        self.cond_net = nn.Conv2d(16, 4, 1, stride=2)
        self.cond_fc = nn.ModuleList([nn.Linear(64, 64), nn.Linear(64, 16)])
        self.pred_grid = nn.Conv2d(16, 12 * DEPTH, 1)
        self.curves = nn.ParameterDict(Curves.identity(KNOTS)._asdict())
        if identity_start:
            for layer in (*self.splat, *self.local):
                nn.init.kaiming_normal_(layer.weight)
            amplify_chroma(self.splat[0].get_parameter("weight"))
            weight, bias = self.pred_grid.parameters()
            with torch.no_grad():
                weight.mul_(0.05)
                bias.copy_(torch.eye(3, 4).flatten().repeat(DEPTH))

    def forward(self, thumbnail: Tensor, strength: Tensor) -> Edit:
        """(B, 3, S, S) and (B,) -> a (B, 12, 8, S/4, S/4) grid and its guide's curves."""
        return self.edit_from(self.features(thumbnail), strength)

    def features(self, thumbnail: Tensor) -> Tensor:
        """All that does not depend on the strength, (B, 16, S/4, S/4)."""
        splat = thumbnail.contiguous(memory_format=torch.channels_last)
        for layer in self.splat[:-1]:
            splat = convolve(layer, splat, LEAK)
        return convolve(self.splat[-1], splat)

    def edit_from(self, features: Tensor, strength: Tensor) -> Edit:
        local = splat = features + strength[:, None, None, None]
        for layer in self.local:
            local = convolve(layer, local, LEAK)
        condition = F.avg_pool2d(convolve(self.cond_net, splat, LEAK), features.shape[2] // 8).flatten(1)
        for layer in self.cond_fc:
            condition = layer(condition).relu_()
        grid = convolve(self.pred_grid, (local + condition[..., None, None]).relu_())
        return grid.unflatten(1, (DEPTH, 12)).transpose(1, 2), Curves(**self.curves)


class BilateralOps(Sequential[Edit]):
    """Each operator predicts a bilateral grid from a thumbnail, and slices it at full size.

    Args:
        order: the operators' names.
        thumbnail: the side at which the networks see the image. A grid has a quarter as many nodes a side.
        identity_start: start each grid near the identity and alert to colour, which short trainings depend on.
    """

    def __init__(
        self,
        order: Order = tuple(SLIDERS),
        thumbnail: Annotated[int, Field(ge=32, le=1024, multiple_of=32)] = 256,
        identity_start: bool = False,
    ) -> None:
        super().__init__(order, thumbnail, lambda: BilateralOperator(identity_start))

    def sizes_seen(self, image: Tensor) -> list[Size]:
        return [*super().sizes_seen(image), (self.side, self.side)]

    def plan_operator(self, name: str, look: Look, strength: Tensor) -> Edit:
        return self.operators[name](look((self.side, self.side)), strength)

    def mix_plans(self, earlier: Steps[Edit], plan: Steps[Edit], share: float) -> Steps[Edit]:
        pairs = zip(earlier.edits, plan.edits, strict=True)
        return plan._replace(edits=[(mix_overall(old, grid, share), curves) for (old, _), (grid, curves) in pairs])

    def apply_edit(self, edit: Edit, image: Tensor) -> Tensor:
        grid, curves = edit
        return slice_apply(grid, curve_guide(image, curves), image)

    def operate_at(self, name: str, image: Tensor, strengths: Sequence[Tensor]) -> Sequence[Tensor]:
        operator: Any = self.operators[name]
        features = operator.features(resize(image, (self.side, self.side)))
        grids, curves = operator.edit_from(torch.cat([features] * len(strengths)), torch.cat([*strengths]))
        guide = curve_guide(image, curves)
        cells = grids.permute(0, 3, 4, 2, 1).split(len(image))  # As they lie, so that joining gradients moves no axis.
        return [slice_apply(each.permute(0, 4, 3, 1, 2), guide, image) for each in cells]

    def apply_edits(self, edits: Sequence[Edit], image: Tensor, places: Places | None, clamp: bool) -> Tensor:
        return slice_chain(image, edits, places, clamp)


_CURVE_NAMES = {
    "ccm.weight": "matrix",
    "ccm.bias": "bias",
    "projection.weight": "projection",
    "projection.bias": "offset",
    "shifts": "shifts",
    "slopes": "slopes",
}


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for key, tensor in rename_release(theirs).items():
        owner, nested, name = key.partition(".bilateral_model.")
        name = re.sub(r"(cond_net|cond_fc\.\d)\.0", r"\1", name.replace(".conv.", "."))
        if name in _CURVE_NAMES:
            name, tensor = f"curves.{_CURVE_NAMES[name]}", torch.atleast_1d(tensor.squeeze())
        state[f"{owner}.{name}" if nested else key] = tensor
    return state


def release_settings(_: object, checkpoint: object) -> dict[str, Any]:
    """Their code has one other order of the operators, which only its options show."""
    match checkpoint:
        case {"config": {"model": {"order": "ebwv"}}}:
            return {"order": "ex,bc,wb,vb"}
    return {}
