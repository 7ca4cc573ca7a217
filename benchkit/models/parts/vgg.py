"""torchvision's ImageNet VGG-16 and VGG-19, frozen. They are fetched on first use, unless a model holds its own.

Images are sRGB, (B, 3, H, W) in [0, 1].
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.errors import BenchkitError
from benchkit.models.pretrained import Pretrained

VGG16 = Pretrained(
    "VGG-16",
    "vgg16-397923af.pth",
    "397923af8e79cdbb6a7127f12361acd7a2f83e06b05044ddf496e83de57a5bf0",
    "BENCHKIT_VGG16_WEIGHTS",
)
VGG19 = Pretrained(
    "VGG-19",
    "vgg19-dcbb9e9d.pth",
    "dcbb9e9dad569fff7a846263a77324fc34978fea2bfb039c012d710e1776ae44",
    "BENCHKIT_VGG19_WEIGHTS",
)
WIDTHS = (64, 128, 256, 512, 512)  # Of the five stages.
CODE_LENGTH = 4096
LEAST_SIDE = 16  # That reaches the last stage.
_CONVOLUTIONS = {VGG16: (2, 2, 3, 3, 3), VGG19: (2, 2, 4, 4, 4)}  # In each stage.

Weights = Mapping[str, Sequence[Tensor]]  # Each layer's weight and bias.


class Layer(NamedTuple):
    key: str  # In torchvision's file.
    shape: tuple[int, ...]  # Of its weight.


def layers_of(network: Pretrained) -> dict[str, Layer]:
    """By their usual names, "conv1_1" to "fc6"."""
    layers, index, inputs = {}, 0, 3
    for stage, (count, width) in enumerate(zip(_CONVOLUTIONS[network], WIDTHS, strict=True), 1):
        for place in range(1, count + 1):
            layers[f"conv{stage}_{place}"] = Layer(f"features.{index}", (width, inputs, 3, 3))
            index, inputs = index + 2, width  # torchvision counts each ReLU,
        index += 1  # and each pooling.
    return layers | {"fc6": Layer("classifier.0", (CODE_LENGTH, inputs * 7 * 7))}


def features(network: Pretrained, image: Tensor, names: Collection[str], own: Weights | None = None) -> list[Tensor]:
    """The named convolutions' (B, C, h, w) before their ReLU, shallowest first. Deeper layers are not run."""
    if min(image.shape[2:]) < LEAST_SIDE:
        raise BenchkitError(f"{network.name} needs {LEAST_SIDE} pixels a side; train on larger pictures or patches")
    mean, deviation = _statistics(image.device)
    maps, found = ((image - mean) / deviation).contiguous(memory_format=torch.channels_last), []
    needed = tuple(name for name in layers_of(network) if name <= max(names))
    weights = own or _load(network, network.find(), needed, image.device)
    for name in needed:
        if name != "conv1_1":
            maps = (F.max_pool2d(maps, 2) if name.endswith("_1") else maps).relu()
        maps = F.conv2d(maps, weights[name][0], weights[name][1], padding=1)
        if name in names:
            found.append(maps)
    return found


def code(image: Tensor, weights: Weights) -> Tensor:
    """(B, 3, 224, 224) -> (B, 4096): VGG-16's first linear layer, before its ReLU."""
    [maps] = features(VGG16, image, ["conv5_3"], weights)
    return F.linear(F.max_pool2d(maps, 2).relu().flatten(1), *weights["fc6"])


@cache
@torch.inference_mode(False)
def _statistics(device: torch.device) -> Tensor:
    """ImageNet's, (2, 3, 1, 1). Kept, as copying them to a GPU would make each step wait."""
    return torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device)[..., None, None]


@torch.inference_mode(False)
def read_weights(
    network: Pretrained, path: Path, names: tuple[str, ...], device: torch.device
) -> dict[str, list[Tensor]]:
    """Each layer's weight and bias. The rest of the file, which is most of it, is let go."""
    state, layers, loaded = network.read(path), layers_of(network), {}
    for name in names:
        key, shape = layers[name]
        tensors = [state.get(f"{key}.{kind}") for kind in ("weight", "bias")]
        if [getattr(tensor, "shape", None) for tensor in tensors] != [shape, shape[:1]]:
            raise BenchkitError(f"{path} does not hold {network.name}'s layer {key}; {network.remedy}")
        loaded[name] = [state[f"{key}.{kind}"].detach().to(device, torch.float32) for kind in ("weight", "bias")]
    return loaded


_load = cache(read_weights)
