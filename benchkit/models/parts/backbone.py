"""The five strided convolutions with which every LUT method looks at its thumbnail."""

from functools import partial
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

Pooled = Annotated[int, Field(ge=64, le=1024)] | None


class InstanceNorm(nn.GroupNorm):
    """One group a channel. Unlike nn.InstanceNorm2d it stays channels-last, which the convolutions prefer."""

    def forward(self, features: Tensor) -> Tensor:
        if not features.is_cpu or torch.compiler.is_exporting():
            return super().forward(features)
        # The CPU's channels-last group norm loses digits, and its backward pass takes a third of a step.
        normalise = partial(F.batch_norm, running_mean=None, running_var=None, weight=self.weight, bias=self.bias)
        if len(features) == 1:
            return normalise(features, training=True)
        return torch.cat([normalise(one, training=True) for one in features.split(1)])


class ScaleAndShift(nn.GroupNorm):
    """A norm's parameters without its normalising, which would hide how bright the photo is."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(self.bias[:, None, None], features, self.weight[:, None, None])


def feature_extractor(norms: int, dropout: float, normalise: bool = True, width: int = 16) -> nn.Sequential:
    """(B, 3, 256, 256) -> (B, 8·width, 8, 8), with instance norm after the first `norms` blocks."""
    layers: list[nn.Module] = []
    for block, (before, after) in enumerate(pairwise([3, *(width * times for times in (1, 2, 4, 8, 8))])):
        convolution = nn.Conv2d(before, after, 3, stride=2, padding=1)
        norm = (InstanceNorm if normalise else ScaleAndShift)(after, after)
        nn.init.xavier_normal_(convolution.weight)
        nn.init.normal_(norm.weight, 1, 0.02)
        layers += [convolution, nn.LeakyReLU(0.2, inplace=True), *([norm] if block < norms else [])]
    return nn.Sequential(*layers, nn.Dropout(dropout))


def predict(features: nn.Module, head: nn.Module, thumbnail: Tensor, pooled: bool) -> Tensor:
    """(B, 3, S, S) -> (B, outputs). A `pooled` head sees each feature's mean at all of its 8×8 places."""
    maps = features(thumbnail.contiguous(memory_format=torch.channels_last))
    if head.training and isinstance(head, nn.Conv2d):  # The same sums, with a much quicker backward pass.
        seen, weight = (maps.mean((2, 3)), head.weight.sum((2, 3))) if pooled else (maps, head.weight)
        return F.linear(seen.flatten(1), weight.flatten(1), head.bias)
    return head(maps.mean((2, 3), keepdim=True).expand(-1, -1, 8, 8) if pooled else maps).flatten(1)
