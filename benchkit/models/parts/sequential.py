"""What NeurOp and BilateralOps share: operators in sequence, each at a strength predicted from the image so far."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import torch
from pydantic import BeforeValidator
from torch import Tensor, nn

from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.sliders import ABBREVIATIONS, slider_name
from benchkit.models.contract import Model, Stage, Strengths
from benchkit.models.infer import at_its_precision
from benchkit.models.parts.halving import HalvingConv2d
from benchkit.ops import resize, to_float
from benchkit.ops.convolving import convolve
from benchkit.ops.pieces import Places
from benchkit.ops.resizing import Probe, Size
from benchkit.ops.samples import check_image

Edit = TypeVar("Edit")  # What an operator decided for a batch. Applying it is pointwise.
Look = Callable[[Size], Tensor]  # The image so far, at a size.

MIN_ENCODER_WIDTH = 5
MAX_ASPECT = 100
CHROMA_GAIN = 20


def amplify_chroma(weight: Tensor) -> None:
    """Make a first layer, (outputs, 3, ...), as sensitive to a photo's colour as to its far larger changes of grey."""
    grey = weight.data.mean(1, keepdim=True)
    weight.data = grey + CHROMA_GAIN * (weight.data - grey)


def _operator_names(order: object) -> object:
    names = re.findall(r"[\w-]+", order) if isinstance(order, str) else order
    if not isinstance(names, list | tuple):
        return order
    full = [slider_name(str(name)) for name in names]
    if not full or len(set(full)) < len(full):
        raise UsageError(f"model.order is {order!r}; name at least one operator, and none twice")
    return full


Order = Annotated[tuple[str, ...], BeforeValidator(_operator_names)]


class Steps(NamedTuple, Generic[Edit]):
    strengths: list[Tensor]  # (B,) for each operator.
    edits: list[Edit]


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = HalvingConv2d(3, 32, 7, padding=1)
        self.conv2 = nn.Conv2d(32, 32, 3, stride=2, padding=1)

    def forward(self, thumbnail: Tensor) -> Tensor:
        """(B, 3, h, w) -> (B, 96): each feature's standard deviation, mean and maximum."""
        thumbnail = thumbnail.contiguous(memory_format=torch.channels_last)
        features = convolve(self.conv2, convolve(self.conv1, thumbnail, 0), 0).flatten(2)
        mean = features.mean(2)
        variance = (features - mean[..., None]).square().sum(2) / (features.shape[2] - 1)
        # A feature that is zero everywhere would otherwise have an infinite gradient.
        return torch.cat([variance.clamp(min=1e-20).sqrt(), mean, features.amax(2)], dim=1)


class Sequential(Model[Steps[Edit]]):
    """Its plan is each operator's edit, in order."""

    def __init__(self, order: Order, thumbnail: int, make_operator: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.order, self.side = order, thumbnail
        self.encoder = Encoder()
        self.heads = nn.ModuleDict({name: nn.Linear(96, 1) for name in order})
        self.operators = nn.ModuleDict({name: make_operator() for name in order})

    @abstractmethod
    def plan_operator(self, name: str, look: Look, strength: Tensor) -> Edit:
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
        if self.side * width < MIN_ENCODER_WIDTH * height or width > MAX_ASPECT * height:
            raise BenchkitError(
                f"a {width}×{height} picture is too thin for the encoder; crop it to at most "
                f"{self.side // MIN_ENCODER_WIDTH} times as tall as wide, or {MAX_ASPECT} times as wide as tall"
            )
        return [(self.side, self.side * width // height)]

    def look(self, image: Tensor) -> Tensor:
        return image  # Each operator looks at what those before it made of the pixels themselves.

    def plan(self, look: Tensor) -> Steps[Edit]:
        return self.plan_for(look)

    def plan_for(self, image: Tensor, strengths: Strengths | None = None) -> Steps[Edit]:
        """Inference takes only the pixels that the thumbnails read through the earlier operators."""
        if torch.is_grad_enabled():
            return self.plain(image, strengths)[1]
        sizes, given = self.sizes_seen(image), self.check_strengths(strengths, len(image))
        probe = Probe.of(image, sizes)
        plan: Steps[Edit] = Steps([], [])
        for name in self.order:
            if plan.edits:
                probe = probe._replace(pixels=self.apply_edits(plan.edits[-1:], probe.pixels, probe.places, False))
            self._extend(plan, name, probe.resize, sizes[0], given)
        return plan

    def edit(self, plan: Steps[Edit], pixels: Tensor, places: Places) -> Tensor:
        for edit in plan.edits:
            pixels = self.apply_edit(edit, pixels)
        return pixels

    def edit_fused(self, plan: Steps[Edit], image: Tensor, clamp: bool) -> Tensor:
        return self.apply_edits(plan.edits, image, None, clamp)

    def plain(self, image: Tensor, strengths: Strengths | None = None) -> tuple[Tensor, Steps[Edit]]:
        images, plan = self._in_turn(image, strengths)
        return images[-1], plan

    def stages(self, image: Tensor, strengths: Strengths | None = None) -> list[Stage]:
        images, plan = self._in_turn(image, strengths)
        return list(map(Stage, self.order, plan.strengths, images))

    def strengths_in(self, plan: Steps[Edit]) -> list[Tensor]:
        return plan.strengths

    @torch.no_grad()
    @at_its_precision
    def strengths(self, image: Tensor, strengths: Strengths | None = None) -> Tensor:
        """(B, operators), in `order`. A changed strength also changes those predicted after it."""
        return torch.stack(self.plan_for(image, strengths).strengths, dim=1)

    def operate(self, name: str, image: Tensor, strength: Tensor) -> Tensor:
        """One operator alone, on a float image."""
        return self.apply_edit(self.plan_operator(name, partial(resize, image), strength), image)

    def operate_at(self, name: str, image: Tensor, strengths: Sequence[Tensor]) -> Sequence[Tensor]:
        """`operate` at each of several strengths, between which an architecture may share work."""
        return self.operate(name, torch.cat([image] * len(strengths)), torch.cat([*strengths])).split(len(image))

    @at_its_precision
    def _in_turn(self, image: Tensor, strengths: Strengths | None) -> tuple[list[Tensor], Steps[Edit]]:
        """The whole image after each operator. Planning needs those anyway, so no edit is made twice."""
        size, given = self.sizes_seen(image)[0], self.check_strengths(strengths, image.shape[0])
        images = [to_float(image)]
        plan: Steps[Edit] = Steps([], [])
        for name in self.order:
            self._extend(plan, name, partial(resize, images[-1]), size, given)
            images.append(self.apply_edit(plan.edits[-1], images[-1]))
        return images[1:], plan

    def _extend(self, plan: Steps[Edit], name: str, look: Look, size: Size, given: Mapping[str, Tensor]) -> None:
        seen: dict[Size, Tensor] = {}

        def sound(size: Size) -> Tensor:
            if size not in seen:
                pixels = look(size).nan_to_num(0, 1, 0)  # Or one bad pixel would decide for all.
                seen[size] = pixels.contiguous(memory_format=torch.channels_last)
            return seen[size]

        strength = given[name] if name in given else self.heads[name](self.encoder(sound(size))).tanh()[:, 0]
        plan.strengths.append(strength)
        plan.edits.append(self.plan_operator(name, sound, strength))


def rename_release(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """The authors' names for the encoder, heads and operators, as ours."""
    state = {}
    for key, tensor in checkpoint.items():
        if isinstance(tensor, Tensor):
            key = re.sub(r"^(..)_predictor\.fc3", lambda match: f"heads.{ABBREVIATIONS[match[1]]}", key)
            key = re.sub(r"^(..)_renderer", lambda match: f"operators.{ABBREVIATIONS[match[1]]}", key)
            state[key.removeprefix("image_")] = tensor
    return state
