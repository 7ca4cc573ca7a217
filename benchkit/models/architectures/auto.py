"""Automatic levels and white balance, with nothing learned."""

import torch
from torch import Tensor

from benchkit.models.contract import Model
from benchkit.ops import apply_curves, to_float
from benchkit.ops.pieces import Places

CLIPPED = 0.005
MAX_GAIN = 32
SAMPLED_PIXELS = 250_000
GROUP = 12  # About the root of 1 / CLIPPED, which makes both selections in `extremes` equally short.

Plan = tuple[Tensor, Tensor]  # Black and white, each (B, 3, 1, 1).


def extremes(values: Tensor, count: int, largest: bool) -> Tensor:
    """(B, 3, N) -> (B, 3, count): the values of `topk`, sooner.

    Selecting is slow and a minimum is quick, and the n smallest values lie in the n groups with the smallest minima.
    """
    length = values.shape[2] // GROUP
    if not torch.compiler.is_exporting() and length > count:
        groups = values[..., : GROUP * length].unflatten(2, (GROUP, length))
        best = (groups.amax(2) if largest else groups.amin(2)).topk(count, largest=largest, sorted=False).indices
        members = groups.gather(3, best[:, :, None].expand(-1, -1, GROUP, -1))
        values = torch.cat([members.flatten(2), values[..., GROUP * length :]], 2)
    return values.topk(count, largest=largest, sorted=False).values


class AutoLevels(Model[Plan]):
    """Stretches each channel to clip 0.5% at either end, which also makes black and white neutral."""

    is_global = True
    is_quick = True

    def look(self, image: Tensor) -> Tensor:
        step = torch.sym_max(1, torch.sym_int((image[0, 0].numel() // SAMPLED_PIXELS) ** 0.5))
        return to_float(image[..., ::step, ::step]).nan_to_num(0, 1, 0)

    def plan(self, look: Tensor) -> Plan:
        sample = look.flatten(2).contiguous()
        rank = torch.sym_int(CLIPPED * sample.shape[2])
        darkest, brightest = (extremes(sample, rank + 1, end)[..., None] for end in (False, True))
        black, white = darkest.amax(2, keepdim=True), brightest.amin(2, keepdim=True)
        # A nearly flat channel has no levels to find, and stretching it would only show its noise.
        flat = (white - black) * MAX_GAIN < 1
        return torch.where(flat, 0, black), torch.where(flat, 1, white)

    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        black, white = plan
        return (pixels - black).mul_(1 / (white - black))

    def edit_fused(self, plan: Plan, image: Tensor, clamp: bool) -> Tensor | None:
        if image.is_floating_point() and not clamp:  # A curve is flat beyond its ends.
            return None
        ends = torch.arange(2.0, device=image.device).expand(len(image), 3, 2)
        return apply_curves(image, ends, torch.cat(plan, 2)[..., 0], clamp=clamp)
