"""MIRNet (Zamir, Arora, Khan, Hayat, Khan, Yang and Shao, ECCV 2020): three streams of features, at three scales."""

import re
from collections.abc import Mapping

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.contract import Network
from benchkit.ops.pieces import Places

MOST_VALUES = 1 << 27  # In one map of features: 1920×1080 at the published width.


def _conv(inputs: int, outputs: int, size: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)


def _squeezed(width: int) -> int:
    return max(width // 8, 4)


class Residual(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps) + maps


class Attention(nn.Module):
    def __init__(self, width: int, slope: nn.PReLU) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(width, width, 3), slope, _conv(width, width, 3))
        self.by_place = _conv(2, 1, 5)
        self.by_channel = nn.Sequential(_conv(width, _squeezed(width)), nn.ReLU(), _conv(_squeezed(width), width))
        self.join = _conv(2 * width, width)

    def forward(self, maps: Tensor) -> Tensor:
        inner = self.body(maps)
        places = self.by_place(torch.cat([inner.amax(1, keepdim=True), inner.mean(1, keepdim=True)], dim=1))
        channels = self.by_channel(inner.mean((2, 3), keepdim=True))
        return self.join(torch.cat([inner * places.sigmoid(), inner * channels.sigmoid()], dim=1)) + maps


class Blur(nn.Module):
    """(1, 2, 1)/4 both ways, at every second pixel."""

    kernel: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        taps = torch.tensor([0.25, 0.5, 0.25])
        self.register_buffer("kernel", taps.outer(taps).repeat(width, 1, 1, 1), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(F.pad(maps, (1, 0, 1, 0), mode="reflect"), self.kernel, stride=2, groups=len(self.kernel))


class Move(nn.Module):
    """To the next stream down, which has twice the channels, or up."""

    def __init__(self, width: int, down: bool) -> None:
        super().__init__()
        if down:
            outputs, middle = 2 * width, [_conv(width, width, 3), nn.PReLU(), Blur(width)]
        else:
            outputs, middle = width // 2, [nn.ConvTranspose2d(width, width, 3, 2, 1, 1, bias=False), nn.PReLU()]
        self.top = nn.Sequential(_conv(width, width), nn.PReLU(), *middle, _conv(width, outputs))
        resized = Blur(width) if down else nn.Upsample(scale_factor=2, mode="bilinear")
        self.bottom = nn.Sequential(resized, _conv(width, outputs))

    def forward(self, maps: Tensor) -> Tensor:
        return self.top(maps) + self.bottom(maps)


def _moves(width: int, start: int, end: int) -> nn.Sequential:
    return nn.Sequential(*(Move(width << at, end > start) for at in range(start, end, 1 if end > start else -1)))


class Fusion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Sequential(_conv(width, _squeezed(width)), nn.PReLU())
        self.votes = nn.ModuleList(_conv(_squeezed(width), width) for _ in range(3))

    def forward(self, streams: list[Tensor]) -> Tensor:
        summary = self.squeeze(sum(each.mean((2, 3), keepdim=True) for each in streams))
        first, second, third = torch.stack([vote(summary) for vote in self.votes]).softmax(0)
        return (streams[0] * first).addcmul_(streams[1], second).addcmul_(streams[2], third)


class Block(nn.Module):
    def __init__(self, width: int, slope: nn.PReLU) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(Attention(width << stream, slope) for stream in range(3))
        self.fusions = nn.ModuleList(Fusion(width << stream) for stream in range(3))
        self.moves = nn.ModuleDict({f"{a}to{b}": _moves(width, a, b) for a in range(3) for b in range(3)})
        self.last_moves = nn.ModuleList(_moves(width, stream, 0) for stream in range(3))
        self.last = _conv(width, width, 3)

    def forward(self, maps: Tensor) -> Tensor:
        """The two passes share their attention units and their single moves down."""
        streams, lowered = [self.attentions[0](maps)], {}
        for at in (0, 1):
            lowered[at, at + 1] = self.moves[f"{at}to{at + 1}"](streams[at])
            streams.append(self.attentions[at + 1](lowered[at, at + 1]))

        def moved(a: int, b: int) -> Tensor:
            return lowered[a, b] if (a, b) in lowered else self.moves[f"{a}to{b}"](streams[a])

        fused = (self.attentions[b](self.fusions[b]([moved(a, b) for a in range(3)])) for b in range(3))
        return maps + self.last(self.fusions[0]([up(each) for up, each in zip(self.last_moves, fused, strict=True)]))


class MIRNet(Network):
    """Its attention takes means over the whole picture, so it cannot be tiled."""

    size_multiple = 4

    def __init__(self, width: PositiveInt = 64, groups: PositiveInt = 3, blocks: PositiveInt = 2) -> None:
        super().__init__()
        slope, self.most_pixels = nn.PReLU(), MOST_VALUES // width  # One slope serves every attention unit.
        self.first = _conv(3, width, 3)
        self.groups = nn.Sequential(
            *(Residual(*(Block(width, slope) for _ in range(blocks)), _conv(width, width, 3)) for _ in range(groups))
        )
        self.last = _conv(width, 3, 3)

    def edit(self, plan: None, pixels: Tensor, places: Places) -> Tensor:
        """Clamped in training too, as its authors' is."""
        maps = self.first(pixels.contiguous(memory_format=torch.channels_last))
        return (pixels + self.last(self.groups(maps))).clamp(0, 1)


# They name a move by its channels and its factor.
_MOVES = {"down.64_2": "0to1", "down.128_2": "1to2", "down.64_4": "0to2"}
_MOVES |= {"up.128_2": "1to0", "up.256_2": "2to1", "up.256_4": "2to0"}
_RENAMED = {
    r"^body\.(\d+)\.body": r"groups.\1",
    **{rf"{theirs}\.body": f"moves.{ours}" for theirs, ours in _MOVES.items()},
    r"last_up\.(\d)\.body": r"last_moves.\1",
    r"blocks\.(\d)\.\d": r"attentions.\1",
    r"SA\.spatial\.conv": "by_place",
    r"CA\.conv_du": "by_channel",
    "conv1x1": "join",
    "selective_kernel": "fusions",
    "conv_du": "squeeze",
    "fcs": "votes",
    r"\.bot\.": ".bottom.",
    "conv_in": "first",
    "conv_out": "last",
}


def from_release(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Their files repeat shared tensors, and hold the blur's fixed kernels."""
    if "conv_in.weight" not in state:
        return dict(state)

    def renamed(name: str) -> str:
        for theirs, ours in _RENAMED.items():
            name = re.sub(theirs, ours, name)
        return name

    return {renamed(name): each for name, each in state.items() if not name.endswith(".filt")}
