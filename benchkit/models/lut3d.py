"""The image-adaptive 3D LUT (Zeng, Cai, Li, Cao and Zhang, TPAMI 2020)."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, validate_call
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.catalog import Release
from benchkit.models.colour_map import ColourMap, Penalties
from benchkit.ops import apply_lut, identity_lut, resize

THUMBNAIL = (256, 256)


class InstanceNorm(nn.GroupNorm):
    """One group a channel. Unlike nn.InstanceNorm2d it stays channels-last, which the convolutions prefer."""

    def forward(self, features: Tensor) -> Tensor:
        if not features.is_cpu:
            return super().forward(features)
        # The CPU's channels-last group norm loses digits, and its backward pass takes a third of a step.
        return torch.cat([F.batch_norm(one, None, None, self.weight, self.bias, True) for one in features.split(1)])


def feature_extractor(norms: int, dropout: float) -> nn.Sequential:
    """(B, 3, 256, 256) -> (B, 128, 8, 8), with instance norm after the first `norms` blocks."""
    layers: list[nn.Module] = []
    for block, (before, after) in enumerate(pairwise([3, 16, 32, 64, 128, 128])):
        convolution, norm = nn.Conv2d(before, after, 3, stride=2, padding=1), InstanceNorm(after, after)
        nn.init.xavier_normal_(convolution.weight)
        nn.init.normal_(norm.weight, 1, 0.02)
        layers += [convolution, nn.LeakyReLU(0.2, inplace=True), *([norm] if block < norms else [])]
    return nn.Sequential(*layers, nn.Dropout(dropout))


class Lut3D(ColourMap):
    """A small network looks at a thumbnail and weighs basis LUTs; their blend is applied once.

    Args:
        luts: how many basis LUTs.
        size: nodes along each axis.
        unpaired: the predictor of unpaired training, with one norm and no dropout.
        head_gain: scales the last layer's starting weights. Below 1, training starts nearer the identity.
    """

    penalty_names = ("smoothness", "monotonicity")

    @validate_call
    def __init__(
        self,
        luts: Annotated[int, Field(ge=1)] = 3,
        size: Annotated[int, Field(ge=2, le=256)] = 33,
        unpaired: bool = False,
        head_gain: NonNegativeFloat = 1.0,
    ) -> None:
        super().__init__()
        self.features = feature_extractor(norms=1, dropout=0) if unpaired else feature_extractor(norms=4, dropout=0.5)
        self.head = nn.Conv2d(128, luts, 8)
        nn.init.xavier_normal_(self.head.weight, head_gain)
        nn.init.ones_(self.head.get_parameter("bias"))
        self.luts = nn.Parameter(torch.zeros(luts, 3, size, size, size))
        self.luts.data[0] = identity_lut(size)

    def thumbnail(self, image: Tensor) -> Tensor:
        return resize(image, THUMBNAIL)

    def basis_weights(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) -> (B, luts)."""
        thumbnail = self.thumbnail(image).nan_to_num(0, 1, 0)
        return self.head(self.features(thumbnail.contiguous(memory_format=torch.channels_last))).flatten(1)

    def blend(self, weights: Tensor) -> Tensor:
        """(B, luts) -> each image's own LUT, (B, 3, D, D, D)."""
        return torch.tensordot(weights, self.luts, dims=1)

    def forward(self, image: Tensor) -> Tensor:
        return apply_lut(image, self.blend(self.basis_weights(image)), clamp=not self.training)

    def map_colours(self, pixels: Tensor, thumbnail: Tensor) -> tuple[Tensor, Penalties]:
        weights = self.basis_weights(thumbnail)
        roughness, reversals = lattice_penalties(self.luts)
        penalties = {"smoothness": roughness + weights.square().mean(), "monotonicity": reversals}
        return apply_lut(pixels, self.blend(weights)), penalties


def lattice_penalties(luts: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 3, D, D, D) -> roughness and reversals: means within a LUT, summed over LUTs and axes."""
    emphasis = luts.new_ones(luts.shape[-1] - 1)
    emphasis[0] = emphasis[-1] = 2
    roughness = reversals = luts.new_zeros(())
    for axis in (2, 3, 4):
        drops = luts.narrow(axis, 0, len(emphasis)) - luts.narrow(axis, 1, len(emphasis))
        roughness = roughness + (drops.square() * emphasis.view(-1, *[1] * (4 - axis))).mean()
        reversals = reversals + drops.relu().mean()
    return len(luts) * roughness, len(luts) * reversals


def from_release(release: Release, luts: Mapping[str, Any], classifier: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = {"luts": torch.stack([luts[str(index)]["LUT"] for index in range(len(luts))])}
    last = max(int(key.split(".")[1]) for key in classifier)
    for key, tensor in classifier.items():
        _, layer, kind = key.split(".")
        owner = "head" if int(layer) == last else f"features.{int(layer) - 1}"  # Their layer 0 is the resize.
        state[f"{owner}.{kind}"] = tensor
    if release.input.encoding == "fivek-xyz":  # Trained on Z, Y, X.
        state["luts"] = state["luts"].transpose(2, 4)
        state["features.0.weight"] = state["features.0.weight"].flip(1)
    return state
