"""What NeurOp and BilateralOps share: operators in sequence, each at a strength predicted from the image so far."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.sliders import ABBREVIATIONS, slider_name
from benchkit.models.recompute import recomputed
from benchkit.ops import resize, to_float
from benchkit.ops.pieces import Places
from benchkit.ops.resizing import Probe, Size
from benchkit.ops.samples import check_image, from_float, saturate

Edit = TypeVar("Edit")  # What an operator decided for a batch. Applying it is pointwise.
Look = Callable[[Size], Tensor]  # The image so far, at a size.
Strengths = Mapping[str, float | Tensor]

MIN_ENCODER_WIDTH = 5
MAX_ASPECT = 100
CHROMA_GAIN = 20


def amplify_chroma(weight: Tensor) -> None:
    """Make a first layer, (outputs, 3, ...), as sensitive to a photo's colour as to its far larger changes of grey."""
    grey = weight.data.mean(1, keepdim=True)
    weight.data = grey + CHROMA_GAIN * (weight.data - grey)


class Stage(NamedTuple):
    operator: str
    strength: Tensor  # (B,)
    image: Tensor  # (B, 3, H, W) after the operator, not clamped.


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 32, 7, stride=2, padding=1)
        self.conv2 = nn.Conv2d(32, 32, 3, stride=2, padding=1)

    def forward(self, thumbnail: Tensor) -> Tensor:
        """(B, 3, h, w) -> (B, 96): each feature's standard deviation, mean and maximum."""
        thumbnail = thumbnail.contiguous(memory_format=torch.channels_last)
        features = self.conv2(self.conv1(thumbnail).relu_()).relu_().flatten(2)
        mean = features.mean(2)
        variance = (features - mean[..., None]).square().sum(2) / (features.shape[2] - 1)
        # A feature that is zero everywhere would otherwise have an infinite gradient.
        return torch.cat([variance.clamp(min=1e-20).sqrt(), mean, features.amax(2)], dim=1)


class SequentialModel(nn.Module, ABC, Generic[Edit]):
    """Every method here takes `strengths`, by operator name from −1 to 1, to use in place of predicted ones."""

    is_global = False  # Whether a pixel's result depends on its colour alone.

    def __init__(self, order: Sequence[str] | str, thumbnail: int, make_operator: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.order = tuple(map(slider_name, re.findall(r"[\w-]+", order) if isinstance(order, str) else order))
        if not self.order or len(set(self.order)) < len(self.order):
            raise UsageError(f"model.order is {order!r}; name at least one operator, and none twice")
        self.thumbnail = thumbnail
        self.encoder = Encoder()
        self.heads = nn.ModuleDict({name: nn.Linear(96, 1) for name in self.order})
        self.operators = nn.ModuleDict({name: make_operator() for name in self.order})

    @abstractmethod
    def plan(self, name: str, look: Look, strength: Tensor) -> Edit:
        """What one operator will do at `strength`, (B,)."""

    @abstractmethod
    def apply_edit(self, edit: Edit, image: Tensor) -> Tensor:
        """The plain, differentiable form."""

    @abstractmethod
    def apply_edits(self, edits: Sequence[Edit], image: Tensor, places: Places | None, clamp: bool) -> Tensor:
        """All of them in one pass, for inference. `places` is given when the image is part of a larger one."""

    def sizes_seen(self, image: Tensor) -> list[Size]:
        """The sizes at which the networks look at the image, the encoder's first."""
        check_image(image)
        height, width = image.shape[2:]
        if self.thumbnail * width < MIN_ENCODER_WIDTH * height or width > MAX_ASPECT * height:
            raise BenchkitError(
                f"a {width}×{height} picture is too thin for the encoder; crop it to at most "
                f"{self.thumbnail // MIN_ENCODER_WIDTH} times as tall as wide, or {MAX_ASPECT} times as wide as tall"
            )
        return [(self.thumbnail, self.thumbnail * width // height)]

    def forward(self, image: Tensor, strengths: Strengths | None = None) -> Tensor:
        if self.training:
            return self.stages(image, strengths)[-1].image
        given = [value for value in (strengths or {}).values() if isinstance(value, Tensor)]
        return recomputed(
            lambda: self.apply_edits(self._plan_all(image, strengths)[1], image, None, clamp=True),
            lambda: from_float(saturate(self.stages(image, strengths)[-1].image), image.dtype),
            [image, *given, *self.parameters()],
        )

    def strengths(self, image: Tensor, strengths: Strengths | None = None) -> Tensor:
        """(B, operators), in `order`. A changed strength also changes those predicted after it."""
        return torch.stack(self._plan_all(image, strengths)[0], dim=1)

    def stages(self, image: Tensor, strengths: Strengths | None = None) -> list[Stage]:
        """Each operator's strength and the whole image after it."""
        size, given = self.sizes_seen(image)[0], self.check_strengths(strengths, len(image))
        stages, image = [], to_float(image)
        for name in self.order:
            strength = given[name] if name in given else self._predict(name, resize(image, size))
            image = self.operate(name, image, strength)
            stages.append(Stage(name, strength, image))
        return stages

    def colour_map(self, image: Tensor) -> Callable[[Tensor], Tensor]:
        """For a global model: what it does to this image's colours, unclamped, as a function of any."""
        return partial(self.apply_edits, self._plan_all(image, None)[1], places=None, clamp=False)

    def operate(self, name: str, image: Tensor, strength: Tensor) -> Tensor:
        """One operator alone, on a float image."""
        return self.apply_edit(self.plan(name, partial(resize, image), strength), image)

    @torch.no_grad()
    def _plan_all(self, image: Tensor, strengths: Strengths | None) -> tuple[list[Tensor], list[Edit]]:
        """Decide every edit, taking only the pixels that the thumbnails read through the earlier ones."""
        sizes, given = self.sizes_seen(image), self.check_strengths(strengths, len(image))
        probe = Probe.of(image, sizes)
        chosen: list[Tensor] = []
        edits: list[Edit] = []
        for name in self.order:
            if edits:
                probe = probe._replace(pixels=self.apply_edits(edits[-1:], probe.pixels, probe.places, clamp=False))
            chosen.append(given[name] if name in given else self._predict(name, probe.resize(sizes[0])))
            edits.append(self.plan(name, probe.resize, chosen[-1]))
        return chosen, edits

    def _predict(self, name: str, thumbnail: Tensor) -> Tensor:
        return self.heads[name](self.encoder(thumbnail)).tanh()[:, 0]

    def check_strengths(self, strengths: Strengths | None, batch: int) -> dict[str, Tensor]:
        """By each operator's full name, (batch,)."""
        checked = {}
        for key, value in (strengths or {}).items():
            if (name := slider_name(key)) not in self.order:
                raise UsageError(f"this model has no {name} operator; choose from {', '.join(self.order)}")
            like = self.encoder.conv1.weight
            if isinstance(value, int | float):  # Checked here, so that a GPU is not waited for.
                strength, is_within = like.new_full((1,), value), abs(value) <= 1
            else:
                strength = torch.as_tensor(value).to(like).flatten()
                is_within = bool((strength.abs() <= 1).all())
            if len(strength) not in (1, batch) or not is_within:
                raise UsageError(f"{name} strength {value} is out of range; give one from -1 to 1, or one per image")
            checked[name] = strength.expand(batch)
        return checked


def rename_release(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """The authors' names for the encoder, heads and operators, as ours."""
    state = {}
    for key, tensor in checkpoint.items():
        if isinstance(tensor, Tensor):
            key = re.sub(r"^(..)_predictor\.fc3", lambda match: f"heads.{ABBREVIATIONS[match[1]]}", key)
            key = re.sub(r"^(..)_renderer", lambda match: f"operators.{ABBREVIATIONS[match[1]]}", key)
            state[key.removeprefix("image_")] = tensor
    return state
