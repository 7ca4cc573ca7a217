"""Distort-and-Recover: a Q-network makes small global edits until none would help (Park et al., CVPR 2018)."""

from functools import cache
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.imaging.encodings import to_lab
from benchkit.models.contract import Model
from benchkit.models.parts import vgg
from benchkit.ops import Perceptron, perceptron_chain, to_float
from benchkit.ops.pieces import Places, bands

ACTIONS = 12
STOP = ACTIONS  # The action that changes nothing.
CHROMA = 60  # The histogram spans a and b from minus this to this.
UNUSED = 588  # Inputs that stay 0: they were meant for the order of the actions.


@cache
@torch.inference_mode(False)
def _actions(device: torch.device) -> Tensor:
    """(13, 3, 4): each action's matrix, and in the last column how much of the picture's mean it adds."""
    with torch.device("cpu"):
        same, to_mean, to_grey = torch.eye(3, 4), F.pad(torch.ones(3, 1), (3, 0)), F.pad(torch.ones(3, 3) / 3, (0, 1))
        actions = [centre.lerp(same, factor) for centre in (to_mean, to_grey) for factor in (0.95, 1.05)]
        actions += [same * factor for factor in (0.93, 1.07)]
        actions += [same * (code / 255) ** (1 - same[:, kept, None]) for kept in (2, 0, 1) for code in (240, 270)]
        return torch.stack([*actions, same]).to(device)


def as_edit(action: Tensor, image: Tensor) -> Tensor:
    """(B,) numbers of actions -> affine maps of colour, (B, 3, 4), for these pictures."""
    matrix, share = _actions(image.device)[action].split(3, 2)
    return torch.cat([matrix, share * image.mean((1, 2, 3))[:, None, None]], 2)


def apply_edit(edit: Tensor, image: Tensor) -> Tensor:
    *columns, result = edit[..., None, None].unbind(2)
    for column, channel in zip(columns, image.split(1, 1), strict=True):
        result = result.addcmul(column, channel)
    return result.clamp(0, 1)


def shrunk(image: Tensor, side: int) -> Tensor:
    """(B, 3, H, W) of any sample type -> float (B, 3, side, side), antialiased and rounded to 8 bits."""

    def resized(pixels: Tensor, height: int) -> Tensor:
        return F.interpolate(pixels, (height, side), mode="bilinear", antialias=True)

    parts = [image] if image.is_meta else [image[:, :, rows] for rows, _ in bands(image, 1 << 18)]
    narrow = torch.cat([resized(to_float(part), part.shape[2]) for part in parts], 2)
    return (resized(narrow.nan_to_num(0, 1, 0), side).clamp(0, 1) * 255).round() / 255


def histogram(lab: Tensor, bins: int, open_ends: bool = False) -> Tensor:
    """CIELAB (B, 3, H, W) -> (B, bins³) of unit norm. Without `open_ends`, vivid colours are left out."""
    lightness, a, b = lab.flatten(2).unbind(1)
    # Greys lie on a corner of four bins. They go to the one that they reach in the authors' code.
    places = (
        torch.stack([lightness / 100, (a + CHROMA - 0.001) / (2 * CHROMA), (b + CHROMA + 0.001) / (2 * CHROMA)]) * bins
    )
    first, second, third = places.long().clamp(0, bins - 1)
    counted = torch.ones_like(a) if open_ends else (torch.maximum(a.abs(), b.abs()) <= CHROMA).to(lab.dtype)
    counts = lab.new_zeros(len(lab), bins**3).scatter_add_(1, (first * bins + second) * bins + third, counted)
    return F.normalize(counts)


class Context(nn.Module):
    """A frozen VGG-16. It is a part of the model, so that neither timing it nor using its weights needs a download."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict(
            {
                name: nn.Conv2d(inputs, outputs, 3, padding=1) if kernel else nn.Linear(inputs, outputs)
                for name, (_, (outputs, inputs, *kernel)) in vgg.layers_of(vgg.VGG16).items()
            }
        )
        self.requires_grad_(False)

    def take_pretrained(self) -> None:
        pretrained = vgg.read_weights(vgg.VGG16, vgg.VGG16.find(), tuple(self.layers), torch.device("cpu"))
        for name, (weight, bias) in pretrained.items():
            self.layers[name].load_state_dict({"weight": weight, "bias": bias})

    def forward(self, image: Tensor) -> Tensor:
        weights = {name: [*layer.parameters()] for name, layer in self.layers.items()}
        return F.normalize(vgg.code(image, weights).float(), eps=1)


class DisRec(Model[Tensor]):
    """Its plan is an affine map of colour for each step, (B, steps, 3, 4). Each is followed by a clamp.

    Args:
        thumbnail: the side of the copy that it decides on, without VGG. By default it has VGG, and a side of 224.
        bins: of the histogram, on each axis.
        open_ends: whether the outer bins also count the colours beyond them.
        widths: of the Q-network's hidden layers.
        steps: the most actions that it takes.
    """

    is_global = True
    why_no_onnx = "it takes as many steps as a picture needs"

    def __init__(
        self,
        thumbnail: Annotated[int, Field(ge=2, le=1024)] | None = None,
        bins: Annotated[int, Field(ge=2, le=64)] = 20,
        open_ends: bool = False,
        widths: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (4096, 4096, 512),
        steps: Annotated[int, Field(ge=1, le=1000)] = 50,
    ) -> None:
        super().__init__()
        self.side, self.bins, self.open_ends, self.steps = thumbnail or 224, bins, open_ends, steps
        self.context = None if thumbnail else Context()
        self.inputs = bins**3 + ACTIONS + (0 if thumbnail else vgg.CODE_LENGTH + UNUSED)
        *inner, last = layers = [nn.Linear(*sizes) for sizes in pairwise((self.inputs, *widths, ACTIONS))]
        self.q = nn.Sequential(*(part for layer in inner for part in (layer, nn.ReLU())), last)
        for layer in layers:
            _truncated_normal(layer.weight, (widths[-1] if layer is last else widths[0]) ** -0.5)
            _truncated_normal(layer.bias, layer.out_features**-0.5)
        # The greatest that it could have been. So fresh weights take every step, and their time is no matter of chance.
        nn.init.constant_(last.bias[:1], 2 * ACTIONS**-0.5)

    def look(self, image: Tensor) -> Tensor:
        return shrunk(image, self.side)

    def observe(self, look: Tensor, lab: Tensor, used: Tensor) -> Tensor:
        """The Q-network's input, from a copy in sRGB and in CIELAB, and the flags of the actions so far, (B, 12)."""
        colours = histogram(lab, self.bins, self.open_ends)
        if self.context is None:
            return torch.cat([colours, used], 1)
        return F.pad(torch.cat([self.context(look), colours, used], 1), (0, UNUSED))

    def plan(self, look: Tensor) -> Tensor:
        """Only a CPU can stop early without waiting. Elsewhere a picture that is done is left as it is."""
        used, edits = look.new_zeros(len(look), ACTIONS), list[Tensor]()
        while len(edits) < self.steps:
            best, action = self.q(self.observe(look, to_lab(look), used)).max(1)
            action = action.masked_fill(best <= 0, STOP)
            edit = as_edit(action, look) + 0 * best[:, None, None]  # A choice among NaN must not pass for a sound one.
            is_done = look.is_cpu and not torch.compiler.is_compiling() and not (best > 0).any()
            edits += [edit] * (self.steps - len(edits) if is_done else 1)
            look, used = apply_edit(edit.detach(), look), flagged(used, action)
        return torch.stack(edits, 1)

    def edit(self, plan: Tensor, pixels: Tensor, places: Places) -> Tensor:
        for edit in plan.unbind(1):
            pixels = apply_edit(edit, pixels)
        return pixels

    def edit_fused(self, plan: Tensor, image: Tensor, clamp: bool) -> Tensor:
        """A clamp is relu(x) − relu(x − 1), so each step is a perceptron."""
        weights, offsets, same = plan[..., :3].repeat(1, 1, 2, 1), plan[..., 3], torch.eye(3, device=plan.device)
        first = zip(weights.unbind(1), torch.cat([offsets, offsets - 1], 2).unbind(1), strict=True)
        last = torch.cat([same, -same], 1), same.new_zeros(3)
        return perceptron_chain(image, [Perceptron([layer, last]) for layer in first], clamp=True)


def flagged(used: Tensor, action: Tensor) -> Tensor:
    return used.masked_fill(action[:, None] == torch.arange(ACTIONS, device=used.device), 1)


def _truncated_normal(tensor: Tensor, deviation: float) -> None:
    nn.init.trunc_normal_(tensor, 0, deviation, -2 * deviation, 2 * deviation)
