"""White-Box, or "Exposure": five filters, each chosen and set by a network (Hu et al., TOG 2018)."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, NamedTuple

import torch
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.contract import Model
from benchkit.models.parts.filters import FILTERS
from benchkit.models.tensorflow_files import their_shape, to_our_axes
from benchkit.ops import resize
from benchkit.ops.pieces import Places
from benchkit.ops.resizing import Probe

STEPS = 5
STATE = 3 + len(FILTERS)  # Whether it has finished, twice; the steps taken; and whether each filter was used.
MASK = 6  # Outputs of each filter's head for a mask, which its authors switched off.
EXPLORATION = 0.05
LAST_SIDE = 4  # Of a trunk's features.


class Step(NamedTuple):
    shares: Tensor  # (B, 8): 1 for the chosen filter.
    parameters: list[Tensor]  # Of every filter, each (B, size, 1, 1).

    def apply(self, image: Tensor) -> Tensor:
        """Only a CPU can skip the other filters without waiting for the choice."""
        is_known = image.is_cpu and not torch.compiler.is_compiling()
        used = [index for index in range(len(FILTERS)) if not is_known or self.shares[:, index].any()]
        result, filters = torch.zeros_like(image[:, :1, :1, :1]), [*FILTERS.values()]
        for index in used:
            share, filtered = (
                self.shares[:, index, None, None, None],
                filters[index].apply(image, self.parameters[index]),
            )
            if len(used) == 1:
                return filtered
            result = torch.where(share == 0, result, result.addcmul(share, filtered))
        return result


def _started(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


class Trunk(nn.Module):
    """A thumbnail and (B, extras) numbers -> (B, outputs)."""

    def __init__(self, extras: int, side: int, width: int, dropout: float = 0) -> None:
        super().__init__()
        widths = [width << level for level in range((side // LAST_SIDE).bit_length() - 1)]
        self.layers = nn.ModuleList(_started(nn.Conv2d(*sizes, 4, 2, 1)) for sizes in pairwise([3 + extras, *widths]))
        self.outputs, self.dropout = widths[-1] * LAST_SIDE**2, nn.Dropout(dropout)

    def forward(self, image: Tensor, extras: Tensor) -> Tensor:
        planes = extras[:, None, None].expand(-1, *image.shape[2:], -1)
        maps = (torch.cat([image.permute(0, 2, 3, 1), planes], 3) - 0.5).permute(0, 3, 1, 2)
        for layer in self.layers:
            maps = F.leaky_relu(layer(maps), 0.2)
        return self.dropout(maps.permute(0, 2, 3, 1).flatten(1))


def head(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(_started(nn.Linear(inputs, hidden)), nn.LeakyReLU(0.2), _started(nn.Linear(hidden, outputs)))


def _power_of_two(side: int) -> int:
    if side.bit_count() != 1:
        raise ValueError("give a power of two")
    return side


class WhiteBox(Model[list[Step]]):
    """Its plan is the five steps.

    Args:
        thumbnail: the side at which the networks see the image's central square.
        width: the channels of their first convolution. Each further one halves the side, down to 4, and doubles them.
        hidden: the width of their heads.
        dropout: after their convolutions, in training.
        power: that makes the input's code values linear. The filters themselves must learn a display's curve.
    """

    is_global = True

    def __init__(
        self,
        thumbnail: Annotated[int, Field(ge=8, le=256), AfterValidator(_power_of_two)] = 64,
        width: PositiveInt = 32,
        hidden: PositiveInt = 128,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5,
        power: PositiveFloat = 1.8,
    ) -> None:
        super().__init__()
        self.side, self.width, self.hidden, self.power = thumbnail, width, hidden, power
        self.setting, self.choosing = (Trunk(STATE, thumbnail, width, dropout) for _ in range(2))
        self.filters = nn.ModuleList(head(self.setting.outputs, hidden, each.size + MASK) for each in FILTERS.values())
        self.choice = head(self.choosing.outputs, hidden, len(FILTERS))

    def linear(self, codes: Tensor) -> Tensor:
        return codes.clamp(min=0) ** self.power

    def look(self, image: Tensor) -> Tensor:
        size, side = (self.side, self.side), torch.sym_min(*image.shape[2:])
        top, left = ((length - side) // 2 for length in image.shape[2:])
        if torch.compiler.is_exporting():  # It cannot tell that a slice of free size holds any pixels.
            lines = torch.arange(side, device=image.device)
            return resize(self.linear(image.index_select(2, lines + top).index_select(3, lines + left)), size)
        probe = Probe.of(image[:, :, top : top + side, left : left + side], [size])
        return probe._replace(pixels=self.linear(probe.pixels.nan_to_num(0, 1, 0))).resize(size)

    def consider(self, look: Tensor, state: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The probability of each filter, (B, 8), and the parameters that each would get."""
        features, chances = self.setting(look, state), self.choice(self.choosing(look, state)).float().softmax(1)
        parameters = [
            each.bound(own(features)[:, : each.size, None, None].float())
            for each, own in zip(FILTERS.values(), self.filters, strict=True)
        ]
        return (1 - EXPLORATION) * chances + EXPLORATION / len(FILTERS), parameters

    def plan(self, look: Tensor) -> list[Step]:
        state, steps = look.new_zeros(look.shape[0], STATE), list[Step]()
        for _ in range(STEPS):
            if steps:
                look, state = steps[-1].apply(look), state_after(state, steps[-1].shares)
            chances, parameters = self.consider(look, state)
            best, chosen = chances.max(1)
            steps.append(Step(shares_of(chosen) + 0 * best[:, None], parameters))  # NaN must not pass for a choice.
        return steps

    def edit(self, plan: list[Step], pixels: Tensor, places: Places) -> Tensor:
        pixels = self.linear(pixels)
        for step in plan:
            pixels = step.apply(pixels)
        return pixels


def shares_of(chosen: Tensor) -> Tensor:
    return (chosen[:, None] == torch.arange(len(FILTERS), device=chosen.device)).float()


def state_after(state: Tensor, shares: Tensor) -> Tensor:
    taken = state[:, 2:3] + 1
    finished = (taken == STEPS).to(state.dtype)
    return torch.cat([finished, finished, taken, torch.maximum(state[:, 3:], shares)], 1)


def _release_names() -> dict[str, str]:
    layers: dict[str, str] = {}
    for trunk, scope in (("setting", "generator"), ("choosing", "generator/action_selection")):
        layers |= {f"{trunk}.layers.{n}": f"{scope}/Conv" + f"_{n}" * bool(n) for n in range(4)}
    for place, name in ((0, "fc1"), (2, "fc2")):
        layers |= {f"filters.{n}.{place}": f"generator/filter_{n}/{name}" for n in range(len(FILTERS))}
        layers[f"choice.{place}"] = f"generator/action_selection/selector_{name}"
    kinds = ("weight", "weights"), ("bias", "biases")
    return {f"{ours}.{kind}": f"{theirs}/{name}" for ours, theirs in layers.items() for kind, name in kinds}


def release_shapes() -> dict[str, tuple[int, ...]]:
    with torch.device("meta"):
        state = WhiteBox().state_dict()
    return {theirs: their_shape(state[ours]) for ours, theirs in _release_names().items()}


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Without their critic, their value network and their optimizers."""
    return {ours: to_our_axes(theirs[key]) for ours, key in _release_names().items()}
