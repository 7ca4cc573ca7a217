"""Unpaired image enhancement by a policy that sets an editor's sliders (Kosugi and Yamasaki, AAAI 2020)."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, TypeVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from benchkit.models.contract import Model
from benchkit.models.parts.editor import SLIDERS, develop
from benchkit.ops.pieces import Places
from benchkit.ops.samples import pick, saturate

NEUTRAL = 16  # The middle one of a slider's 33 levels.
_NAMES = {"W": "weight", "b": "bias", "gamma": "weight", "beta": "bias", "N": "num_batches_tracked"}
_NAMES |= {"avg_mean": "running_mean", "avg_var": "running_var"}

Layer = TypeVar("Layer", nn.Conv1d, nn.Conv2d, nn.Linear)


def started(layer: Layer) -> Layer:
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


def convolutions(outputs: int) -> list[nn.Conv2d]:
    """The six that the policy and its critic both begin with."""
    halving = (nn.Conv2d(before, after, 2, 2, 1) for before, after in pairwise((32, 48, 48, 64, outputs)))
    return [started(each) for each in (nn.Conv2d(3, 16, 3, 1, 1), nn.Conv2d(16, 32, 3, 2, 1), *halving)]


class Uie(Model[Tensor]):
    """Its plan is the sliders, (B, 12).

    Args:
        thumbnail: the side at which the network sees the image.
        restraint: the deviation, in levels, of a fixed preference for leaving a slider alone.
    """

    tile_margin = None  # Haze and contrast depend on the whole picture.
    why_no_onnx = "its filters' windows grow with the picture"

    def __init__(
        self, thumbnail: Annotated[int, Field(ge=8, le=512)] = 64, restraint: PositiveFloat | None = None
    ) -> None:
        super().__init__()
        self.side, self.restraint = thumbnail, restraint
        first, *others = convolutions(45)
        normed = (nn.Sequential(each, nn.BatchNorm2d(each.out_channels, 2e-5), nn.ReLU()) for each in others)
        self.features = nn.Sequential(nn.Sequential(first, nn.ReLU()), *normed)
        *inner, last = (started(nn.Conv1d(*sizes, 3)) for sizes in pairwise((1, 16, 32, 48, 48, 64, len(SLIDERS))))
        normed = (nn.Sequential(each, nn.BatchNorm1d(each.out_channels, 2e-5), nn.ReLU()) for each in inner)
        self.policy = nn.Sequential(*normed, nn.Sequential(last))
        self.value = started(nn.Linear(45 * feature_side(thumbnail) ** 2, 1))

    def look(self, image: Tensor) -> Tensor:
        """In OpenCV's 8-bit arithmetic: a thumbnail that is off by one code often gets other sliders."""
        (rows, down), (columns, across) = (_taps(length, self.side, image.device) for length in image.shape[2:])
        codes = (saturate(pick(image, rows.view(-1, 1), columns.flatten())) * 255).round().int()
        lines = (codes.unflatten(3, (2, -1)) * across).sum(3) // 16
        return (((lines.unflatten(2, (2, -1)) * down[..., None] // 65536).sum(2) + 2) // 4) / 255

    def consider(self, look: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of each slider's levels, (B, 12, 33), and the reward that it expects, (B,)."""
        features = self.features(look.contiguous(memory_format=torch.channels_last))
        logits = self.policy(features.mean((2, 3))[:, None]).float()
        if self.restraint:
            logits = logits - (torch.arange(-NEUTRAL, NEUTRAL + 1, device=look.device) / self.restraint).square() / 2
        return logits, self.value(features.flatten(1))[:, 0].float()

    def plan(self, look: Tensor) -> Tensor:
        best, levels = self.consider(look)[0].max(2)
        return as_sliders(levels) + 0 * best  # A choice among NaN must not pass for a sound one.

    def mix_plans(self, earlier: Tensor, plan: Tensor, share: float) -> Tensor:
        return earlier.lerp(plan, share)

    def edit(self, plan: Tensor, pixels: Tensor, places: Places) -> Tensor:
        return develop(pixels, plan)

    def edit_fused(self, plan: Tensor, image: Tensor, clamp: bool) -> Tensor:
        return develop(image, plan, in_bands=True)


def _taps(length: int, side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The two lines that each of a thumbnail's mixes, and their shares of 2,048; both (2, side)."""
    places = ((2 * torch.arange(side, device=device) + 1) * length - side).clamp(0, 2 * side * (length - 1))
    first, share = places // (2 * side), (places % (2 * side) * (1024 / side)).round().long()
    return torch.stack([first, (first + 1).clamp(max=length - 1)]), torch.stack([2048 - share, share])


def feature_side(thumbnail: int) -> int:
    """After the six convolutions."""
    side = (thumbnail + 1) // 2
    for _ in range(4):
        side = side // 2 + 1
    return side


def as_sliders(levels: Tensor) -> Tensor:
    return (levels - NEUTRAL) / NEUTRAL


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    def ours(key: str) -> str:
        layer, _, name = key.rpartition("/")
        if layer == "v/model/output":
            return f"value.{_NAMES[name]}"
        if not (found := re.fullmatch(r"(d?)(c|bn)(\d)", layer)):
            return key
        is_norm = found[2] == "bn"
        block = int(found[3]) - (0 if is_norm and not found[1] else 1)  # The first convolution has no norm.
        return f"{'policy' if found[1] else 'features'}.{block}.{int(is_norm)}.{_NAMES[name]}"

    return {ours(key): tensor for key, tensor in theirs.items()}
