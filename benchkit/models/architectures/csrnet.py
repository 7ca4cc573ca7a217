"""Conditional sequential retouching (He, Liu, Qiao and Dong, ECCV 2020)."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from benchkit.errors import BenchkitError
from benchkit.models.contract import Model
from benchkit.ops import Perceptron, perceptron_chain, to_float
from benchkit.ops.pieces import Places, bands

WIDTHS = (3, 64, 64, 3)
MIN_SIDE = 5
STRIDE = 8  # Of the condition network. Its features also reach less than this far beyond their own rows.
BAND_PIXELS = 1 << 19


class CSRNet(Model[Perceptron]):
    """A network on one pixel's colour, whose layers are scaled and shifted by a summary of the photo.

    Args:
        thumbnail: the side at which the photo is summarised. Without it, that is done at full size, as published.
    """

    is_global = True

    def __init__(self, thumbnail: Annotated[int, Field(ge=16, le=1024)] | None = None) -> None:
        super().__init__()
        self.at_full_size, self.side = thumbnail is None, thumbnail or self.side
        shapes = ((3, 7), (32, 3), (32, 3))
        self.condition = nn.ModuleList(nn.Conv2d(inputs, 32, size, stride=2, padding=1) for inputs, size in shapes)
        self.layers = nn.ModuleList(nn.Linear(before, after) for before, after in pairwise(WIDTHS))
        self.scales, self.shifts = (nn.ModuleList(nn.Linear(32, width) for width in WIDTHS[1:]) for _ in range(2))

    def look(self, image: Tensor) -> Tensor:
        return image if self.at_full_size else super().look(image)

    def features(self, image: Tensor) -> Tensor:
        features = to_float(image).nan_to_num(0, 1, 0).contiguous(memory_format=torch.channels_last)
        for layer in self.condition:
            features = layer(features).relu_()
        return features

    def summary(self, image: Tensor) -> Tensor:
        """(B, 32): the mean of the features. Inference takes it a band at a time, with a margin on both sides."""
        height, width = image.shape[2:]
        if height < MIN_SIDE or width < MIN_SIDE:
            raise BenchkitError(f"a {width}×{height} picture is too small for csrnet; use {MIN_SIDE} pixels a side")
        if self.training or torch.compiler.is_exporting() or image.is_meta:  # Margins would count twice.
            return self.features(image).mean((2, 3))
        rows = [
            self.features(image[:, :, read]).mean(3)[:, :, own.start // STRIDE : own.stop // STRIDE]
            for read, own in bands(image, BAND_PIXELS, margin=STRIDE, multiple=STRIDE)
        ]
        return torch.cat(rows, dim=2).mean(2)

    def plan(self, look: Tensor) -> Perceptron:
        summary, layers = self.summary(look), []
        for layer, scale, shift in zip(self.layers, self.scales, self.shifts, strict=True):
            gain, (weight, bias) = 1 + scale(summary), layer.parameters()
            layers.append((gain[..., None] * weight, gain * bias + shift(summary)))
        return Perceptron(layers, leak=0)

    def edit(self, plan: Perceptron, pixels: Tensor, places: Places) -> Tensor:
        return plan.apply(pixels)

    def edit_fused(self, plan: Perceptron, image: Tensor, clamp: bool) -> Tensor | None:
        return perceptron_chain(image, [plan], clamp)


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    owners = {"cond_net.conv": "condition", "conv": "layers", "cond_scale": "scales", "cond_shift": "shifts"}
    state = {}
    for key, tensor in theirs.items():
        if (match := re.fullmatch(r"(\D+)(\d)\.(\w+)", key)) and match[1] in owners:
            key = f"{owners[match[1]]}.{int(match[2]) - 1}.{match[3]}"
            tensor = tensor.squeeze() if match[1] == "conv" else tensor
        state[key] = tensor
    return state
