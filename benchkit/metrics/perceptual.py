"""LPIPS: on AlexNet as the metric, and on VGG-16 as a loss."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.metadata import distribution
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.devices import full_precision
from benchkit.errors import BenchkitError
from benchkit.metrics.strips import as_floats, reads_in_parts
from benchkit.models.checkpoints import read_tensors
from benchkit.models.parts import vgg
from benchkit.models.pretrained import Pretrained
from benchkit.ops.pieces import spans

ALEXNET = Pretrained(
    "AlexNet",
    "alexnet-owt-7be5be79.pth",
    "7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02",
    "BENCHKIT_LPIPS_WEIGHTS",
)
# These tell the ImageNet weights from any others of the same shapes, in whatever file they were saved.
_WEIGHT_NORMS = {0: 17.830, 3: 26.145, 6: 28.639, 8: 26.137, 10: 20.503}
MIN_SIDE = 31
TOO_SMALL = f"is under {MIN_SIDE} pixels a side, too small for AlexNet"

_STRIDES = (4, 8, 16, 16, 16)  # Pixels from one feature to the next, in each layer.
# A last feature reads from 66 pixels before its own 16 to 81 after them. Tiles start where features do.
_MARGIN_BEFORE, _MARGIN_AFTER = 80, 81
CPU_TILE, GPU_TILE = 768, 2048
_VGG_LAYERS = ("conv1_2", "conv2_2", "conv3_3", "conv4_3", "conv5_3")


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor
    head: Tensor  # (C,): how much a difference in each channel counts.


def load_lpips(device: torch.device, download: bool = True) -> Callable[..., Tensor]:
    """The network, or a BenchkitError that says why there is none."""
    return _build(ALEXNET.find(download), device)


def why_no_lpips(device: torch.device, download: bool = True) -> str | None:
    try:
        load_lpips(device, download)
    except BenchkitError as error:
        return str(error)
    return None


@cache
def _build(backbone: Path, device: torch.device) -> Callable[..., Tensor]:
    state = ALEXNET.read(backbone)
    for layer, norm in _WEIGHT_NORMS.items():
        weight = state.get(f"features.{layer}.weight")
        if weight is None or not math.isclose(weight.norm().item(), norm, abs_tol=0.01):
            raise BenchkitError(f"{backbone} is not the backbone that LPIPS was calibrated on; {ALEXNET.remedy}")

    layers = []
    for layer, head in zip(_WEIGHT_NORMS, _heads("alex", device), strict=True):
        weight, bias = (state[f"features.{layer}.{kind}"].to(device, torch.float32) for kind in ("weight", "bias"))
        layers.append(Layer(weight.contiguous(memory_format=torch.channels_last), bias, head))
    scaling = torch.tensor([[-0.030, -0.088, -0.188], [0.458, 0.448, 0.450]], device=device)[..., None, None]
    return partial(_distance, layers, scaling)


@cache
@torch.inference_mode(False)
def _heads(backbone: str, device: torch.device) -> list[Tensor]:
    """Only these are taken from the package, whose import costs seconds and whose network cannot be tiled."""
    file = Path(str(distribution("lpips").locate_file(f"lpips/weights/v0.1/{backbone}.pth")))
    heads = read_tensors(file, "reinstall lpips")
    return [heads[f"lin{index}.model.1.weight"].flatten().to(device) for index in range(len(heads))]


def _distance(layers: list[Layer], scaling: Tensor, output: Tensor, target: Tensor, signed: bool) -> Tensor:
    """Each layer's mean over the whole of a (B, 3, H, W) pair, summed. With its margin, a tile's features are exact."""
    side = CPU_TILE if target.is_cpu else GPU_TILE
    totals, counts = [torch.zeros((), device=target.device) for _ in layers], [0] * len(layers)
    sides = (spans(length, side, _MARGIN_BEFORE, _MARGIN_AFTER, _STRIDES[-1]) for length in target.shape[2:])
    for (rows, own_rows), (columns, own_columns) in product(*sides):
        tiles = (_features(layers, scaling, image[:, :, rows, columns], signed) for image in (output, target))
        for index, (first, second) in enumerate(zip(*tiles, strict=True)):
            stride = _STRIDES[index]
            own = slice(None), *(slice(each.start // stride, each.stop // stride) for each in (own_rows, own_columns))
            gaps = _unit(first[own]).sub_(_unit(second[own])).square_()
            totals[index] += (gaps.sum((0, 1, 2)) * layers[index].head).sum()
            counts[index] += gaps.shape[:3].numel()
    return torch.stack([total / count for total, count in zip(totals, counts, strict=True)]).sum()


def _features(layers: list[Layer], scaling: Tensor, image: Tensor, signed: bool) -> Iterator[Tensor]:
    """(B, 3, H, W) -> each layer's (B, h, w, C)."""
    maps = as_floats(image.contiguous(memory_format=torch.channels_last))
    shift, scale = scaling
    maps = maps.mul_(1 + signed).sub_(shift + signed).div_(scale)
    for index, (weight, bias, _) in enumerate(layers):
        if index in (1, 2):
            maps = F.max_pool2d(maps, 3, stride=2)
        maps = F.conv2d(maps, weight, bias, stride=1 if index else 4, padding=2 if index < 2 else 1).relu_()
        yield maps.permute(0, 2, 3, 1)


def _unit(features: Tensor) -> Tensor:
    return features / (torch.linalg.vector_norm(features, dim=-1, keepdim=True) + 1e-10)


@reads_in_parts
def lpips(output: Tensor, target: Tensor, signed: bool = True) -> float | None:
    """`signed` scales the images to [−1, 1]. None if AlexNet needs a larger image."""
    if min(target.shape[1:]) < MIN_SIDE:
        return None
    with full_precision():
        return load_lpips(output.device)(output[None], target[None], signed=signed).item()


@reads_in_parts
def unsigned_lpips(output: Tensor, target: Tensor) -> float | None:
    return lpips(output, target, signed=False)


def vgg_lpips(output: Tensor, target: Tensor) -> Tensor:
    """The mean over a (B, 3, H, W) pair. LPIPS's scaling from [−1, 1] comes to ImageNet's from [0, 1]."""
    both = (vgg.features(vgg.VGG16, image, _VGG_LAYERS) for image in (output, target))
    means = []
    for head, *pair in zip(_heads("vgg", output.device), *both, strict=True):
        first, second = (_unit(maps.relu().permute(0, 2, 3, 1)) for maps in pair)
        means.append(((first - second).square() * head).sum(3).mean())
    return torch.stack(means).sum()
