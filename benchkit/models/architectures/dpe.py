"""Deep Photo Enhancer (Chen, Wang, Kao and Chuang, CVPR 2018): a U-Net with a global feature."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.errors import BenchkitError
from benchkit.models.contract import Model
from benchkit.models.tensorflow_files import to_our_axes
from benchkit.ops import resize, to_float
from benchkit.ops.pieces import Places

SCALE, ALPHA = 1.0026538655307724, 1.0198755295894968  # Of the authors' ELU, which is not the usual SELU.
WIDTHS = (1, 2, 4, 8, 8)  # Of the way down, as multiples of the first.
REACH = 80  # How far from a pixel the U-Net looks.


def mirrored(image: Tensor, height: Any, width: Any) -> Tensor:
    """(B, C, H, W), continued below and to the right by its mirror images, edges repeated."""
    for axis, wanted in ((2, height), (3, width)):
        own = image.shape[axis]
        if torch.compiler.is_exporting() or wanted != own:
            places = torch.arange(wanted, device=image.device)
            places = places - places // (2 * own) * (2 * own)
            image = image.index_select(axis, places.minimum(2 * own - 1 - places))
    return image


def framed(image: Tensor, side: int) -> Tensor:
    """A square that holds the picture, which is reduced if it does not fit."""
    longest = torch.sym_max(torch.sym_max(*image.shape[2:]), side)  # Export keeps the sides free.
    size: list[Any] = [torch.sym_max((2 * own * side + longest) // (2 * longest), 1) for own in image.shape[2:]]
    return mirrored(resize(image, (size[0], size[1])), side, side)


class Halving(nn.Conv2d):
    """5×5, on even sides that are mirrored with their edges repeated. PyTorch has no such padding."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 5, 2)

    def forward(self, maps: Tensor) -> Tensor:
        maps = F.pad(maps, (2, 1, 2, 1), mode="replicate")
        maps[:, :, 0] = maps[:, :, 3]
        maps[:, :, :, 0] = maps[:, :, :, 3]
        return super().forward(maps)


def _keeping(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate")


class Elu(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return torch.ops.aten.elu(maps, ALPHA, SCALE)


class Norm(nn.BatchNorm2d):
    """At the least `side`, a batch of one picture has a single value in each channel, and so no statistics."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training and maps.numel() == self.num_features:
            return F.batch_norm(maps, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(maps)


def _act(width: int) -> list[nn.Module]:
    return [Elu(), Norm(width)]


def _initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.bias is not None:
            spread = (0.001 / layer.weight[0].numel()) ** 0.5
            nn.init.normal_(layer.weight, 0, spread).data.clamp_(-2 * spread, 2 * spread)
            nn.init.zeros_(layer.bias)


class DPE(Model[Tensor]):
    """Its plan is the global feature, (B, 8·width, 1, 1), of the picture in a square of `side`."""

    tile_margin, size_multiple, cpu_pixels = REACH, 16, 1 << 21

    def __init__(self, side: Annotated[int, Field(gt=0, multiple_of=64)] = 512, width: PositiveInt = 16) -> None:
        super().__init__()
        self.side, self.width, wide = side, width, 8 * width
        self.first = _keeping(3, width)
        self.down = nn.ModuleList(
            nn.Sequential(*_act(a * width), Halving(a * width, b * width)) for a, b in pairwise(WIDTHS)
        )
        self.bottom = nn.Sequential(*_act(wide))
        self.overall = nn.Sequential(
            *(layer for _ in range(2) for layer in (Halving(wide, wide), *_act(wide))),
            *(nn.Conv2d(wide, wide, side // 64), Elu(), nn.Conv2d(wide, wide, 1)),
        )
        self.local, self.join = _keeping(wide, wide), nn.Conv2d(2 * wide, wide, 1)
        up = ((a * width, b * width) for a, b in ((8, 8), (16, 8), (12, 4), (6, 2)))
        self.up = nn.ModuleList(nn.Sequential(*_act(a), _keeping(a, b)) for a, b in up)
        self.last = nn.Sequential(*_act(3 * width), _keeping(3 * width, width), *_act(width), _keeping(width, 3))
        _initialise(self)

    def look(self, image: Tensor) -> Tensor:
        return framed(image, self.side).nan_to_num(0, 1, 0)

    def padded(self, image: Tensor) -> Tensor:
        """To the square, as far as that can be seen from the picture."""
        sides = (torch.sym_max(own, torch.sym_min(own + REACH, self.side)) for own in image.shape[2:])
        return mirrored(to_float(image), *((side + 15) // 16 * 16 for side in sides))

    def _encoded(self, pixels: Tensor) -> list[Tensor]:
        """The four skips, and then the coarsest features."""
        maps = [self.first(pixels.contiguous(memory_format=torch.channels_last))]
        for step in self.down:
            maps.append(step(maps[-1]))
        return [*maps[:-1], self.bottom(maps[-1])]

    def plan(self, look: Tensor) -> Tensor:
        return self.overall(self._encoded(look)[-1])

    def mix_plans(self, earlier: Tensor, plan: Tensor, share: float) -> Tensor:
        return earlier.lerp(plan, share)

    def edit(self, plan: Tensor, pixels: Tensor, places: Places) -> Tensor:
        *skips, maps = self._encoded(pixels)
        maps = self.join(torch.cat([self.local(maps), plan.expand_as(maps)], dim=1))
        for step in self.up:
            maps = torch.cat([F.interpolate(step(maps), scale_factor=2.0), skips.pop()], dim=1)
        return pixels + self.last(maps)


def critic(side: int, width: int, normalise: bool = True) -> nn.Module:
    """(B, 3, side, side) -> (B, 1, 1, 1). Its norms hide most of a picture's brightness, so it learns that slowly."""
    layers: list[nn.Module] = []
    for each in (_keeping(3, width), *(Halving(a * width, b * width) for a, b in pairwise((*WIDTHS, 8)))):
        layers += [each, nn.LeakyReLU(0.2), *[nn.InstanceNorm2d(each.out_channels, affine=True)] * normalise]
    network = nn.Sequential(*layers, nn.Conv2d(8 * width, 1, side // 32))
    if normalise:  # Or else such small weights would let nothing through.
        _initialise(network)
    return network


# The authors number each part's layers, with the activations and the joins among them.
_LAYERS = {
    "1/conv_0": "first",
    **{f"1/bn_{2 + 3 * level}_0": f"down.{level}.1" for level in range(4)},
    **{f"1/conv_{3 + 3 * level}": f"down.{level}.2" for level in range(4)},
    "1/bn_14_0": "bottom.1",
    **{f"2/conv_{index}": f"overall.{index}" for index in (0, 3, 6, 8)},
    **{f"2/bn_{index}_0": f"overall.{index}" for index in (2, 5)},
    "3/conv_0": "local",
    "3/conv_2": "join",
    **{f"3/bn_{4 + 5 * level}_0": f"up.{level}.1" for level in range(4)},
    **{f"3/conv_{5 + 5 * level}": f"up.{level}.2" for level in range(4)},
    **{"3/bn_24_0": "last.1", "3/conv_25": "last.2", "3/bn_27_0": "last.4", "3/conv_28": "last.5"},
}
_KINDS = {"w": "weight", "b": "bias", "scale": "weight", "offset": "bias"}
_KINDS |= {"mv_mean": "running_mean", "mv_var": "running_var"}
_KEY = re.compile(rf"(?:netG[^/]*/netG[^/]*A/netG[^/]*_)?({'|'.join(_LAYERS)})_({'|'.join(_KINDS)})")


def from_release(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Of a training's networks, only the generator that enhances. Theirs takes and gives B, G, R."""
    if not (keys := [found for name in state if (found := _KEY.fullmatch(name))]):
        return dict(state)
    ours = {f"{_LAYERS[key[1]]}.{_KINDS[key[2]]}": to_our_axes(state[key[0]]) for key in keys}
    if len(ours) < len(keys):
        raise BenchkitError("the checkpoint holds several of DPE's generators; save one by itself")
    ours |= {f"{name}.num_batches_tracked": torch.tensor(0) for theirs, name in _LAYERS.items() if "bn" in theirs}
    colours = {"first.weight": 1, "last.5.weight": 0, "last.5.bias": 0}
    return ours | {name: ours[name].flip(axis) for name, axis in colours.items()}
