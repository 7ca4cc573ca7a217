"""LLF-LUT++ (Zhang et al., TPAMI): three LUTs make a coarse result, and a learned Laplacian filter its detail."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.architectures.lut3d import basis_luts, blend, lattice_penalties
from benchkit.models.contract import Model, Penalties
from benchkit.models.parts.mixing import mix_overall
from benchkit.models.parts.naf import ChannelNorm, gate
from benchkit.models.parts.window_transformer import WindowTransformer
from benchkit.ops import apply_lut
from benchkit.ops.edges import canny
from benchkit.ops.laplacian import LEAK, UNITS, finish_level, refine_level, remapped
from benchkit.ops.pieces import Places, joined_bands
from benchkit.ops.pyramid import doubled, expanded, reduce_level

LUTS = 3
POOLED_LEVELS = 2  # Reductions of a thumbnail.


class Plan(NamedTuple):
    weights: Tensor  # (B, LUTS)
    luts: Tensor  # Their blend, (B, 3, D, D, D), which the detail comes from.
    shares: Tensor  # (B, 3·LUTS, h, w): of each channel of each LUT in the coarse result.


class CoarsestDetail(nn.Module):
    """The network of the coarsest detail: (B, 10, H, W) -> alpha and sigma, (B, 2, H, W)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = nn.Conv2d(10, width, 1), nn.Conv2d(width, 2, 1)
        self.norm1, self.conv1 = ChannelNorm(width), nn.Conv2d(width, width, 1)
        self.conv2, self.conv3 = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width // 2, width, 1)
        self.attention = nn.Conv2d(width // 2, width // 2, 1)
        self.beta = nn.Parameter(torch.zeros(1, width, 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        def before_the_mean(rows: slice) -> Tensor:
            maps = F.leaky_relu_(self.first(inputs[:, :, rows].contiguous(memory_format=torch.channels_last)), LEAK)
            return torch.cat([self.last(maps), gate(self.conv2(self.conv1(self.norm1(maps))))], dim=1)

        # What follows the mean is linear, so it is one small matrix, and the widest maps are never held whole.
        maps = joined_bands(before_the_mean, inputs, 1 << 15, margin=1)
        direct, gated = maps[:, :2], maps[:, 2:]
        onward = (self.last.weight * self.beta).flatten(1)
        matrices = (
            onward @ self.conv3.weight.flatten(1) * self.attention(gated.mean((2, 3), keepdim=True)).flatten(1)[:, None]
        )
        added = gated.flatten(2).mT @ matrices.mT + onward @ self.conv3.get_parameter("bias")
        return direct + added.mT.unflatten(2, inputs.shape[2:])


def finer_detail() -> nn.ModuleList:
    """The layers that `refine_level` runs."""
    return nn.ModuleList([nn.Conv2d(9, UNITS, 1), nn.Conv2d(UNITS, UNITS, 3, groups=UNITS), nn.Conv2d(UNITS, 2, 1)])


class LlfLut(Model[Plan]):
    """A transformer looks at the top of the photo's pyramid, and weighs the LUTs for the whole and for each place.

    Args:
        levels: of the pyramid. The authors have 3 for 480p, and 6 for 4K.
        size: nodes along each axis of a LUT.
        width: the transformer's channels.
        detail_width: those of the network for the coarsest detail.
        pooled: look at a thumbnail of this side, reduced twice, and weigh the LUTs by each feature's mean. The
            published transformer sees more pixels of a larger photo, and weighs by their top left corner.
        drop: the chance that training leaves out a branch of the deepest blocks.
        identity_start: start near no change, where the authors start near black.
        unused: hold the four layers that the authors store and count, and never run.
    """

    tile_margin = None
    most_pixels = 64_000_000
    why_no_onnx = "tracing its pyramid and windows at a free size takes too long"
    penalty_names = ("smoothness", "monotonicity")

    def __init__(
        self,
        levels: Annotated[int, Field(ge=2, le=10)] = 3,
        size: Annotated[int, Field(ge=2, le=256)] = 33,
        width: Annotated[int, Field(ge=16, le=256, multiple_of=16)] = 32,
        detail_width: Annotated[int, Field(ge=2, le=256, multiple_of=2)] = 64,
        pooled: Annotated[int, Field(ge=32, le=1024, multiple_of=32)] | None = None,
        drop: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        identity_start: bool = False,
        unused: bool = True,
    ) -> None:
        super().__init__()
        self.levels, self.pooled, self.side = levels, pooled, pooled or self.side
        self.predictor = WindowTransformer(width, LUTS, bool(pooled), drop)
        self.coarsest = CoarsestDetail(detail_width)
        self.finer = nn.ModuleList(finer_detail() for _ in range(levels - 1))
        self.luts = basis_luts(LUTS, size)
        shapes = ((32, 32, 4), (32, 128, 3), (32, 256, 3), (64, 64, 3)) if unused else ()
        self.unused = nn.ModuleList(nn.Conv2d(*shape) for shape in shapes).requires_grad_(False)
        if identity_start:
            ends = [(self.predictor.head, 1), (self.predictor.last, 1), (self.coarsest.last, 0)]
            for layer, start in ends + [(network.get_submodule("2"), 0) for network in self.finer]:
                layer.get_parameter("weight").data *= 0.1
                layer.get_parameter("bias").data.fill_(start)

    def basis_weights(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) -> (B, 3)."""
        return self.plan_for(image).weights

    def look(self, image: Tensor) -> Tensor:
        return super().look(image) if self.pooled else pyramid(image, self.levels)[-1]

    def plan(self, look: Tensor) -> Plan:
        weights, shares = self.predictor(pyramid(look, POOLED_LEVELS)[-1] if self.pooled else look)
        return Plan(weights, blend(weights, self.luts), shares)

    def mix_plans(self, earlier: Plan, plan: Plan, share: float) -> Plan:
        return Plan(plan.weights, earlier.luts.lerp(plan.luts, share), mix_overall(earlier.shares, plan.shares, share))

    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        return self.edit_fused(plan, pixels, clamp=False)

    def edit_fused(self, plan: Plan, image: Tensor, clamp: bool) -> Tensor:
        half, mapped = reduce_level(image, plan.luts).chunk(2, dim=1)
        low = self._coarse_result(plan, pyramid(half, self.levels - 1)[-1])
        *levels, level, top = pyramid(mapped, self.levels - 1)
        *networks, finest = (torch.cat([each.flatten() for each in layers.parameters()]) for layers in self.finer)
        state = self._coarsest_state(level, top, low)
        for network in networks:
            state = refine_level(levels.pop(), state, network)
        return finish_level(image, state, finest, plan.luts, clamp)

    def _coarse_result(self, plan: Plan, top: Tensor) -> Tensor:
        shares = plan.shares.to(top.dtype)
        shares = F.interpolate(shares, top.shape[2:], mode="bilinear") if self.pooled else shares
        parts = (share * apply_lut(top, lut) for share, lut in zip(shares.chunk(LUTS, dim=1), self.luts, strict=True))
        return torch.stack([*parts]).sum(0)

    def _coarsest_state(self, level: Tensor, top: Tensor, low: Tensor) -> Tensor:
        laplacian, beside = level - expanded(top, level), doubled(torch.cat([canny(low), low, top], dim=1), level)
        # The authors' published code has `level` in place of `laplacian` here, which their weights do not fit.
        detail = remapped(laplacian, level, self.coarsest(torch.cat([laplacian, beside], dim=1)))
        return torch.cat([level, beside[:, 1:4] + detail, detail, expanded(low, level) + detail], dim=1)

    def penalties(self, plan: Plan, image: Tensor, output: Tensor) -> Penalties:
        roughness, reversals = lattice_penalties(self.luts)
        return {"smoothness": roughness + plan.shares.float().square().mean(), "monotonicity": reversals}


def pyramid(image: Tensor, reductions: int) -> list[Tensor]:
    """The image, and then each Gaussian level."""
    levels = [image]
    for _ in range(reductions):
        levels.append(reduce_level(levels[-1]))
    return levels


# Patterns in the authors' names and what takes their place, in turn.
_RENAMES = {
    r"^transformer\.downsample\.3\.conv\.0": "unused.0",
    r"^transformer\.upconv(\d)": r"unused.\1",
    r"^transformer\.HRconv": "unused.3",
    r"^transformer\.input_proj\.proj\.0": "predictor.stem",
    r"^transformer\.(down|up)sample\.(\d)\.\w+\.0": r"predictor.\1s.\2",
    r"^transformer\.(\w+coder)_layers\.(\d)\.blocks\.0": r"predictor.\1s.\2",
    r"^transformer\.head": "predictor.head",
    r"^transformer\.recon_conv": "predictor.widen",
    r"^transformer\.conv_last": "predictor.last",
    r"^(predictor.*)\.norm1": r"\1.norm",
    r"^(predictor.*)\.attn1?\.": r"\1.attention.",
    r"^(predictor.*)\.attn2": r"\1.cross",
    r"^(predictor\.decoders.*)\.norm2": r"\1.cross_norm",
    r"^(predictor.*)\.norm_kv": r"\1.skip_norm",
    r"^(predictor.*)\.norm[23]": r"\1.mlp.0",
    r"^(predictor.*)\.fc1": r"\1.1",
    r"^(predictor.*)\.fc2": r"\1.3",
    r"^(predictor.*)\.relative_position_bias_table": r"\1.position_bias",
    r"^laplacian_filter\.block\.model\.0": "coarsest.first",
    r"^laplacian_filter\.block\.model\.2\.sca\.1": "coarsest.attention",
    r"^laplacian_filter\.block\.model\.2": "coarsest",
    r"^laplacian_filter\.block\.model\.3": "coarsest.last",
}


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for key, tensor in theirs.items():
        for pattern, name in _RENAMES.items():
            key = re.sub(pattern, name, key)
        if match := re.fullmatch(r"laplacian_filter\.block\.high_freq_blocks\.(\d+)\.(\d)\.(\w+)", key):
            state[f"finer.{match[1]}.{int(match[2]) // 2}.{match[3]}"] = tensor
        elif match := re.fullmatch(r"(predictor.*)\.qkv\.(\w+)", key):
            third = len(tensor) // 3
            state[f"{match[1]}.q.{match[2]}"], state[f"{match[1]}.kv.{match[2]}"] = tensor[:third], tensor[third:]
        elif not re.fullmatch(r"predictor.*\.relative_position_index", key):
            state[key] = tensor
    if "LUT0.LUT" in state:
        state["luts"] = torch.stack([state.pop(f"LUT{index}.LUT") for index in range(LUTS)])
    return state


def release_settings(state: Mapping[str, Tensor], _: object) -> dict[str, Any]:
    levels = 1 + len({key.split(".")[1] for key in state if key.startswith("finer.")})
    return {"levels": levels} if levels > 1 and levels != 3 else {}
