"""A model's edit of one frame after another."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.deploy.video.colours import to_and_from_srgb
from benchkit.deploy.video.steadying import Steadier, glance_at
from benchkit.imaging.colours import SRGB, Colours
from benchkit.imaging.input_kind import InputKind
from benchkit.models.contract import Model
from benchkit.models.infer import check_size, infer, model_input
from benchkit.ops import apply_lut, identity_lut, to_float
from benchkit.ops.palette import find_palette
from benchkit.ops.pieces import in_depth
from benchkit.ops.planes import Coding, Planes, look_up_planes, planes_to_rgb, rgb_to_planes

NODES = 65  # Of the LUT that holds a global edit. They include those of a model's own LUT of 9, 17 or 33.
UNSEEN = 1 / 2048  # Half a 10-bit level.
REPLAN = 0.2  # Seconds between a global model's looks at a shot, which is short beside the smoothing.


class Turn(NamedTuple):
    """From a stored frame to the upright one: flipped along some axes, and then perhaps transposed."""

    transposed: bool = False
    flipped: tuple[int, ...] = ()

    def upright(self, image: Tensor) -> Tensor:
        image = self._flip(image)
        return image.mT if self.transposed else image

    def stored(self, image: Tensor) -> Tensor:
        return self._flip(image.mT if self.transposed else image)

    def _flip(self, image: Tensor) -> Tensor:
        flippable = image.view(torch.int16) if image.dtype == torch.uint16 else image
        return flippable.flip(self.flipped).view(image.dtype) if self.flipped else image


class Editor:
    """Call it with each frame's planes, which it changes, and the frame's time.

    A global model's plan is baked into a LUT with all conversions, and a mean of LUTs is the mean of their results,
    whatever the plans held. Any other model says in `mix_plans` what may be averaged.
    """

    def __init__(
        self,
        model: Model[Any],
        exposure: float,
        amount: float,
        adjustments: Mapping[str, float],
        device: torch.device,
        coding: Coding,
        colours: Colours,
        turn: Turn,
    ) -> None:
        self.model, self.kind, self.amount, self.adjustments = model, InputKind(exposure=exposure), amount, adjustments
        self.device, self.coding, self.turn = device, coding, turn
        self.lattice = identity_lut(NODES).to(device).flatten(1, 2)[None]
        self.conversions = [] if colours == SRGB else [*map(_as_lut, to_and_from_srgb(self.lattice, colours))]
        self.lattice_seen = self._seen(self.lattice) if model.is_global else self.lattice
        self.steadier = Steadier(_mix_luts, REPLAN) if model.is_global else Steadier(model.mix_plans)
        self.unsteady: str | None = None  # Why frames are enhanced one by one, if they are.

    @torch.no_grad()
    def __call__(self, planes: Planes, time: float) -> None:
        check_size(self.model, planes[0].shape[0], planes[0].shape[1])
        if not (self.steadier.last or self.unsteady):
            self.unsteady = self._why_unsteady(self._plan(self._seen(self._upright(planes))))
        glance = glance_at(planes, self.coding)
        if self.model.is_global and not self.unsteady:
            lut = self.steadier(
                time, glance, partial(self._baked, planes), partial(apply_lut, glance[None], clamp=True)
            )
            look_up_planes(planes, self.coding, lut)
            return
        plan = self._plan(seen := self._seen(image := self._upright(planes).contiguous()))
        if not self.unsteady:
            # Only a model that edits each pixel by itself does to a glance what it does to the frame.
            small = self.turn.upright(glance[None].to(self.device))
            trial = (small, self._seen(small)) if self.model.tile_margin == 0 else (image, seen)
            plan = self.steadier(time, glance, lambda: plan, lambda mixed: to_float(self._edit(mixed, *trial)))
        rgb_to_planes(self.turn.stored(in_depth(self._edit(plan, image, seen), image.dtype)).cpu(), self.coding, planes)

    def picture(self, planes: Planes) -> Tensor:
        """Upright sRGB, (3, H, W)."""
        return self._shown(self._upright(planes))[0].cpu()

    def _upright(self, planes: Planes) -> Tensor:
        return self.turn.upright(planes_to_rgb(planes, self.coding).to(self.device))

    def _shown(self, image: Tensor) -> Tensor:
        return apply_lut(image, self.conversions[0]) if self.conversions else image

    def _seen(self, image: Tensor) -> Tensor:
        """As the weights expect it."""
        shown = self._shown(image)
        if self.model.input_kind not in (None, self.kind) and (palette := find_palette(shown)):
            return palette.paint(model_input(self.model, palette.colours, self.kind))
        return model_input(self.model, shown, self.kind)

    def _plan(self, seen: Tensor) -> Any:
        return self.model.plan_for(seen, self.adjustments)

    def _why_unsteady(self, plan: Any) -> str | None:
        if plan is None:
            return "has no plan to smooth"
        can_mix = self.model.is_global or self.model.mix_plans(plan, plan, 1) is not None
        return None if can_mix else "does not say how its plans can be smoothed"

    def _baked(self, planes: Planes) -> Tensor:
        """With half the nodes where that loses nothing, which is quicker to mix and to apply."""
        plan = self.model.for_colours(self._plan(self._seen(self._upright(planes))))
        lut = _as_lut(self._edit(plan, self.lattice, self.lattice_seen, clamp=False))
        coarse = lut[:, ::2, ::2, ::2].contiguous()
        return (coarse if _as_lut(apply_lut(self.lattice, coarse)).sub_(lut).abs_().max() < UNSEEN else lut).cpu()

    def _edit(self, plan: Any, image: Tensor, seen: Tensor, clamp: bool = True) -> Tensor:
        if self.amount == 1 and not self.conversions:  # A LUT that is clamped only after the lookup keeps its knees.
            return infer(self.model, seen, plan=plan, clamp=clamp).image
        before = self._shown(to_float(image))
        after = before.lerp(to_float(infer(self.model, seen, plan=plan).image), self.amount)
        if not self.conversions:
            return after
        # Only the change is converted back, so colours beyond sRGB are not lost.
        return to_float(image) + apply_lut(after, self.conversions[1]) - apply_lut(before, self.conversions[1])


def _as_lut(lattice: Tensor) -> Tensor:
    return lattice.reshape(3, NODES, NODES, NODES)


def _mix_luts(earlier: Tensor, lut: Tensor, share: float) -> Tensor:
    if earlier.shape != lut.shape:
        earlier, lut = (
            F.interpolate(each[None], NODES, mode="trilinear", align_corners=True)[0] for each in (earlier, lut)
        )
    return earlier.lerp(lut, share)
