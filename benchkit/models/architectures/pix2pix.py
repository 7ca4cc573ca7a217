"""Image-to-image translation (Isola, Zhu, Zhou and Efros, CVPR 2017), with the nine-block ResNet generator."""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from benchkit.errors import BenchkitError
from benchkit.models.contract import Network
from benchkit.ops.pieces import Places

CRITICS_SIDE = 24  # The least that it takes.

Norm = type[nn.BatchNorm2d] | type[nn.InstanceNorm2d]  # The second has no shift, so convolutions keep their biases.


def _normalised(convolution: nn.Conv2d | nn.ConvTranspose2d, norm: Norm) -> list[nn.Module]:
    return [convolution, norm(convolution.out_channels)]


def _mirrored(inputs: int, outputs: int, size: int, bias: bool) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, padding_mode="reflect", bias=bias)


def _initialised(network: nn.Sequential, norm: Norm) -> nn.Sequential:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.BatchNorm2d):
            nn.init.normal_(layer.weight, float(isinstance(layer, nn.BatchNorm2d)), 0.02)
            if norm is nn.InstanceNorm2d and layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


class Residual(nn.Sequential):
    def __init__(self, width: int, norm: Norm) -> None:
        first, second = (_normalised(_mirrored(width, width, 3, norm is nn.InstanceNorm2d), norm) for _ in range(2))
        super().__init__(*first, nn.ReLU(inplace=True), *second)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).add_(features)


class Generator(Network):
    """Runs at full resolution, so its time grows with every pixel."""

    size_multiple, least_size = 4, 8

    def __init__(self, width: int, blocks: int, norm: Norm) -> None:
        super().__init__()
        self.width = width
        bias, widths = norm is nn.InstanceNorm2d, (width, 2 * width)
        down = [_mirrored(3, width, 7, bias), *(nn.Conv2d(a, 2 * a, 3, 2, 1, bias=bias) for a in widths)]
        up = [nn.ConvTranspose2d(2 * a, a, 3, 2, 1, output_padding=1, bias=bias) for a in reversed(widths)]
        layers = [
            *(layer for each in down for layer in (*_normalised(each, norm), nn.ReLU(inplace=True))),
            *(Residual(4 * width, norm) for _ in range(blocks)),
            *(layer for each in up for layer in (*_normalised(each, norm), nn.ReLU(inplace=True))),
        ]
        self.layers = _initialised(nn.Sequential(*layers, _mirrored(width, 3, 7, bias=True), nn.Tanh()), norm)

    def edit(self, plan: None, pixels: Tensor, places: Places) -> Tensor:
        return (self.layers((pixels * 2 - 1).contiguous(memory_format=torch.channels_last)) + 1) / 2


class Pix2Pix(Generator):
    cpu_pixels = 1 << 21

    def __init__(self, width: PositiveInt = 64, blocks: PositiveInt = 9) -> None:
        super().__init__(width, blocks, nn.BatchNorm2d)
        self.tile_margin = 8 * blocks + 16


def patch_critic(inputs: int = 6, width: int = 64, norm: Norm = nn.BatchNorm2d) -> nn.Module:
    """(B, inputs, H, W), as an input and a result together -> a verdict on each 70×70 patch."""
    layers = [nn.Conv2d(inputs, width, 4, 2, 1), nn.LeakyReLU(0.2)]
    for (before, after), stride in zip(pairwise(width << level for level in range(4)), (2, 2, 1), strict=True):
        convolution = nn.Conv2d(before, after, 4, stride, 1, bias=norm is nn.InstanceNorm2d)
        layers += [*_normalised(convolution, norm), nn.LeakyReLU(0.2)]
    return _initialised(nn.Sequential(*layers, nn.Conv2d(8 * width, 1, 4, 1, 1)), norm)


def check_patches(image: Tensor) -> None:
    if min(image.shape[2:]) < CRITICS_SIDE:
        raise BenchkitError(f"the critic needs {CRITICS_SIDE} pixels a side; train on larger pictures or patches")
