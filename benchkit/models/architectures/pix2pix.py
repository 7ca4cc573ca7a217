"""Image-to-image translation (Isola, Zhu, Zhou and Efros, CVPR 2017), with the nine-block ResNet generator."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from benchkit.models.contract import Network
from benchkit.ops.pieces import Places


def _normalised(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels)]


def _mirrored(inputs: int, outputs: int, size: int, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, padding_mode="reflect", bias=bias)


def _initialised(network: nn.Sequential) -> nn.Sequential:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.BatchNorm2d):
            nn.init.normal_(layer.weight, float(isinstance(layer, nn.BatchNorm2d)), 0.02)
    return network


class Residual(nn.Sequential):
    def __init__(self) -> None:
        first, second = (_normalised(_mirrored(256, 256, 3)) for _ in range(2))
        super().__init__(*first, nn.ReLU(inplace=True), *second)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).add_(features)


class Pix2Pix(Network):
    """Runs at full resolution, so its time and memory grow with every pixel."""

    size_multiple, least_size = 4, 8

    def __init__(self) -> None:
        super().__init__()
        down = [_mirrored(3, 64, 7), *(nn.Conv2d(a, 2 * a, 3, 2, 1, bias=False) for a in (64, 128))]
        up = [nn.ConvTranspose2d(a, a // 2, 3, 2, 1, output_padding=1, bias=False) for a in (256, 128)]
        layers = [
            *(layer for each in down for layer in (*_normalised(each), nn.ReLU(inplace=True))),
            *(Residual() for _ in range(9)),
            *(layer for each in up for layer in (*_normalised(each), nn.ReLU(inplace=True))),
        ]
        self.layers = _initialised(nn.Sequential(*layers, _mirrored(64, 3, 7, bias=True), nn.Tanh()))

    def edit(self, plan: None, pixels: Tensor, places: Places) -> Tensor:
        return (self.layers((pixels * 2 - 1).contiguous(memory_format=torch.channels_last)) + 1) / 2


def patch_critic() -> nn.Module:
    """(B, 6, H, W), an input and a result together -> a logit for each 70×70 patch."""
    layers = [nn.Conv2d(6, 64, 4, 2, 1), nn.LeakyReLU(0.2)]
    for (before, after), stride in zip(pairwise([64, 128, 256, 512]), (2, 2, 1), strict=True):
        layers += [*_normalised(nn.Conv2d(before, after, 4, stride, 1, bias=False)), nn.LeakyReLU(0.2)]
    return _initialised(nn.Sequential(*layers, nn.Conv2d(512, 1, 4, 1, 1)))
