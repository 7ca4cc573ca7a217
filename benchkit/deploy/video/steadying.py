"""Following a model's plans smoothly through a shot, and starting afresh at a cut. Rates are by the second."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.planes import Coding, Planes, mapped

SECONDS = 1.0  # In which a plan makes up all but 1/e of the way to a new one,
MOST_LEVELS = 15  # as long as the picture changes by no more 8-bit levels than this in a second.
SIDE = 32  # Of a glance.
LEAST_OVERLAP = 0.5
CUT = 0.2  # The mismatch of two frames at a cut is at least this,
ABRUPT, RECENT_SECONDS = 0.15, 0.1  # and this much above that of the frames just before, which motion leaves.
FLASH_SECONDS = 0.3  # A shot that is back within this time never ended.
STEADY_LIGHT = 0.2  # The log of the light may seem to rise by this in a second, from noise and motion alone.
HASTE = 8  # While it rises faster, a plan weighs as this power of the light that it was made for.

Mix = Callable[[Any, Any, float], Any]
Preview = Callable[[Any], Tensor]  # A plan's float result on this frame, at any size.


class Moment(NamedTuple):
    time: float
    glance: Tensor  # (3, SIDE, SIDE)
    plan: Any


class Change(NamedTuple):
    mismatch: float  # The RMS difference, as a share of the mean level.
    rise: float  # The log of how much brighter the same content is.


def glance_at(planes: Planes, coding: Coding) -> Tensor:
    """Float RGB, (3, SIDE, SIDE), from some of the samples."""
    sampled = (each[:: max(1, len(each) // (4 * SIDE)), :: max(1, each.shape[1] // (4 * SIDE))] for each in planes)
    codes = torch.cat([F.adaptive_avg_pool2d(each[None].float(), SIDE) for each in sampled])
    return mapped(coding.to_rgb, codes).clamp_(0, 1)


def change_between(before: Tensor, after: Tensor) -> Change:
    """Of two glances, where they overlap at the shift that fits best. So a pan is no change, however fast."""
    both = torch.stack([before, after])
    terms = torch.cat([both, both.square().sum(1, keepdim=True), torch.ones(2, 1, SIDE, SIDE)], dim=1)
    first, second = torch.fft.rfft2(terms, s=(2 * SIDE, 2 * SIDE))
    first = first.conj()
    squares = first[3] * second[4] + first[4] * second[3] - 2 * (first[:3] * second[:3]).sum(0)
    sums, counts = torch.fft.irfft2(torch.stack([squares, first[4] * second[4]]))
    best = torch.where(counts > LEAST_OVERLAP * SIDE**2, sums / counts, math.inf).argmin()
    down, across = ((each + SIDE) % (2 * SIDE) - SIDE for each in divmod(int(best), 2 * SIDE))

    def overlap(glance: Tensor, down: int, across: int) -> Tensor:
        return glance[:, max(0, down) : SIDE + min(0, down), max(0, across) : SIDE + min(0, across)]

    before, after = overlap(before, -down, -across), overlap(after, down, across)
    mismatch = (after - before).square().mean().sqrt() / (both.mean() + 0.05)
    return Change(float(mismatch), float(((after.mean(0) + 0.01) / (before.mean(0) + 0.01)).median().log()))


class Steadier:
    """Gives the plan to use for each frame in turn.

    Args:
        mix: as `Model.mix_plans`.
        keeps_for: the seconds for which one frame's own plan may stand for those of the next ones in its shot.
    """

    def __init__(self, mix: Mix, keeps_for: float = 0) -> None:
        self.mix, self.keeps_for = mix, keeps_for
        self.last: Moment | None = None
        self.before_cut: Moment | None = None
        self.own: Any = None
        self.planned_at = self.cut_at = self.unrest = self.rise = 0.0

    def __call__(self, time: float, glance: Tensor, make_plan: Callable[[], Any], preview: Preview) -> Any:
        earlier, rise = self._same_shot(self.last, time, glance) if self.last else (None, 0)
        seconds = time - self.last.time if self.last else 0
        # A plan for the dark start of a fade would burn out its end. One that is kept through a fade to black is right.
        haste = -math.expm1(-HASTE * (rise - STEADY_LIGHT * seconds))
        if earlier is not self.last or not earlier or haste > 0 or time - self.planned_at >= self.keeps_for:
            self.own, self.planned_at = make_plan(), time
        plan = self.own
        if earlier:
            plan = self.mix(earlier.plan, plan, max(haste, self._share(earlier.plan, preview, seconds)))
        self.last = Moment(time, glance, plan)
        return plan

    def _same_shot(self, last: Moment, time: float, glance: Tensor) -> tuple[Moment | None, float]:
        """The latest moment of this frame's shot, if it has any, and how far the light is rising."""
        mismatch, rise = change_between(last.glance, glance)
        fading = max(0, -self.rise)  # Each step of a fade to black is a larger share of what is left.
        is_cut = mismatch > max(CUT, ABRUPT + self.unrest + fading)
        self.unrest = max(mismatch, self.unrest * math.exp((last.time - time) / RECENT_SECONDS))
        lasting_rise, self.rise = min(rise, self.rise), rise  # A flash rises only once.
        before = self.before_cut if time - self.cut_at <= FLASH_SECONDS else None
        if before and change_between(before.glance, glance).mismatch < CUT:
            self.before_cut = None
            return before, 0
        if is_cut:
            self.before_cut, self.cut_at = before or last, time
        return None if is_cut else last, lasting_rise

    def _share(self, earlier: Any, preview: Preview, seconds: float) -> float:
        share = -math.expm1(-seconds / SECONDS)
        held, moved = (preview(self.mix(earlier, self.own, each)) for each in (0, share))
        levels = 255 * float((moved - held).abs().flatten(-2).mean(-1).max())
        return share * min(1, MOST_LEVELS * seconds / levels) if levels else share
