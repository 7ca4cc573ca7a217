"""What every model is: it plans an edit from a look at the picture, and then makes it on pixels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from benchkit.errors import UsageError
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.sliders import slider_name
from benchkit.models.infer import at_its_precision, check_size, cropped, infer, padded
from benchkit.models.recompute import recomputed
from benchkit.ops import from_float, resize, to_float
from benchkit.ops.cpu import on_one_thread
from benchkit.ops.pieces import Places, places_of
from benchkit.ops.samples import check_image, saturate

SMALL_SHARE = 32  # The plan for a look this much smaller than its image is a small part of the work.

Plan = TypeVar("Plan")  # Tensors, in any nesting of tuples and lists.
Penalties = dict[str, Tensor]
Strengths = Mapping[str, float | Tensor]  # By operator, from −1 to 1, in place of predicted ones.


class Stage(NamedTuple):
    operator: str
    strength: Tensor  # (B,)
    image: Tensor  # (B, 3, H, W) after the operator, not clamped.


class Model(nn.Module, ABC, Generic[Plan]):
    """An architecture writes `plan` and `edit`. Callers read what it can do from these attributes, not its class."""

    # Whether, given the plan, a pixel's result depends on its colour alone. Then a sample of pixels can train
    # the model, and a LUT can hold its edit.
    is_global: bool = False
    is_quick: bool = False  # Whether `edit_fused` takes no longer than finding an 8-bit photo's distinct colours.
    tile_margin: int | None = 0  # How many rows beyond its own a pixel's result depends on; None for all.
    size_multiple: int = 1  # `edit` gets sides padded to a multiple of this,
    least_size: int = 1  # and to at least this.
    most_pixels: int | None = None  # Of a picture, where memory or time would otherwise run out.
    why_no_onnx: str = ""  # If no fixed graph can hold it.
    input_kind: InputKind | None = None  # What its weights expect, if they say.
    keeps_range: bool = True  # Whether it is known to mean its results as 0 to 1, if only roughly.
    penalty_names: tuple[str, ...] = ()
    extras: Mapping[str, Any] = {}  # What it made beside the picture in its last training pass, for a loss.
    order: tuple[str, ...] = ()  # Its operators, whose strengths can be read and replaced.
    side: int = 256  # Of the look.
    cpu_pixels: int = 1 << 17  # Edited at a time.

    def edits_by_colour(self) -> bool:
        """Whether a list of a photo's colours can be edited in its place."""
        return self.is_global

    def look(self, image: Tensor) -> Tensor:
        """All of the image that `plan` needs."""
        return resize(image, (self.side, self.side)).nan_to_num(0, 1, 0)

    def padded(self, image: Tensor) -> Tensor:
        """Continued below and to the right, up to a size that `edit` takes."""
        return padded(self, image)

    @abstractmethod
    def plan(self, look: Tensor) -> Plan:
        """What to do to each image of the batch."""

    @abstractmethod
    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        """The unclamped result for float (B, 3, h, w) pixels that lie at `places`."""

    def edit_fused(self, plan: Plan, image: Tensor, clamp: bool) -> Tensor | None:
        """`edit` on a whole image of any sample type, for inference, where there is a faster way than by bands."""
        return None

    def for_colours(self, plan: Plan) -> Plan:
        """A global model's plan for pixels that form no picture, if it treats a picture's border otherwise."""
        return plan

    def penalties(self, plan: Plan, image: Tensor, output: Tensor) -> Penalties:
        """The regularisers that `penalty_names` lists."""
        return {}

    def mix_plans(self, earlier: Plan, plan: Plan, share: float) -> Plan | None:
        """For video: this frame's `plan`, with what holds for a whole shot only `share` of the way from `earlier`.

        What follows the picture's content must stay this frame's own, or it would trail behind in a pan. None means
        frame by frame. A global model needs none of this, as its plans are smoothed as LUTs.
        """
        return None

    def plan_for(self, image: Tensor, strengths: Strengths | None = None) -> Plan:
        check_image(image)
        self.check_strengths(strengths, image.shape[0])
        if image.is_cpu and not (torch.compiler.is_compiling() or torch.is_grad_enabled()):
            with on_one_thread():
                look = self.look(image)
                if image.numel() > SMALL_SHARE * look.numel():
                    return self.plan(look)
            return self.plan(look)
        return self.plan(self.look(image))

    def check_strengths(self, strengths: Strengths | None, batch: int) -> dict[str, Tensor]:
        """By each operator's full name, (batch,)."""
        checked = {}
        for key, value in (strengths or {}).items():
            if (name := slider_name(key)) not in self.order:
                remedy = f"choose from {', '.join(self.order)}" if self.order else "leave out the strengths"
                raise UsageError(f"this model has no {name} operator; {remedy}")
            like = next(self.parameters())
            if isinstance(value, int | float):  # Checked here, so that a GPU is not waited for.
                strength, is_within = like.new_full((1,), value), abs(value) <= 1
            else:
                strength = torch.as_tensor(value).to(like).flatten()
                is_within = bool((strength.abs() <= 1).all())
            if len(strength) not in (1, batch) or not is_within:
                raise UsageError(f"{name} strength {value} is out of range; give one from -1 to 1, or one per image")
            checked[name] = strength.expand(batch)
        return checked

    def strengths_in(self, plan: Plan) -> list[Tensor]:
        """(B,) for each operator."""
        return []

    def stages(self, image: Tensor, strengths: Strengths | None = None) -> list[Stage]:
        """Each operator's strength, and the whole image after it."""
        return []

    @at_its_precision
    def plain(self, image: Tensor, strengths: Strengths | None = None) -> tuple[Tensor, Plan]:
        """The differentiable twin of `infer`, not clamped, which training and export run."""
        if not (image.is_meta or torch.compiler.is_exporting()):
            check_size(self, image.shape[-2], image.shape[-1], "train on crops or reduced pictures")
        plan, pixels = self.plan_for(image, strengths), self.padded(to_float(image))
        return cropped(self, self.edit(plan, pixels, places_of(pixels)), image), plan

    def own_module(self) -> nn.Module:
        """The one whose parameters are trained and stored, under the names that its author gave them."""
        return self

    def forward(self, image: Tensor, strengths: Strengths | None = None) -> Tensor:
        """In eval mode it takes any sample type and returns the same, and never waits for a GPU."""
        if self.training:
            return self.plain(image, strengths)[0]
        check_image(image)
        given = [value for value in (strengths or {}).values() if isinstance(value, Tensor)]
        is_free_to_check = image.is_cpu and not torch.compiler.is_compiling()
        return recomputed(
            lambda: infer(self, image, strengths=strengths, check=is_free_to_check).image,
            lambda: from_float(saturate(self.plain(image, strengths)[0]), image.dtype),
            [image, *given, *self.parameters()],
        )


class Network(Model[None]):
    """A model whose plan is empty: all its work is done on the pixels."""

    tile_margin: int | None = None
    cpu_pixels = 1 << 20

    def look(self, image: Tensor) -> Tensor:
        return image[:, :, :1, :1]

    def plan(self, look: Tensor) -> None:
        return None
