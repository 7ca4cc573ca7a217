"""The settings that a recipe leaves to the training pairs: how far to jitter inputs, and how long to train on a few.

Jitter teaches that the target is the same however bright or vivid the input was. That is so if the retoucher evens
those out from photo to photo. If one grade serves every photo, it is false, and costs 30 dB.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from benchkit.data.dataset import Dataset
from benchkit.data.stored_pictures import File, read_picture
from benchkit.imaging.encodings import luma
from benchkit.models.adapter import sees_far
from benchkit.ops.samples import pick
from benchkit.records.runs import Split
from benchkit.threads import map_ahead
from benchkit.training.phases import is_unpaired
from benchkit.training.recipe import Jitter, Recipe

PAIRS, SIDE = 64, 24  # That are looked at, and the pixels along each side of one.
SLOPE, NOTCHES = 2.5, 20  # Jitter for each unit of spread, and its steps in 1.


def _brightness(images: Tensor) -> Tensor:
    """(B, 3, H, W) -> (B,), as a logarithm, so that a factor is a step."""
    return (luma(images).mean((1, 2, 3)) + 0.01).log()


def _saturation(images: Tensor) -> Tensor:
    return ((images - luma(images)).abs().mean((1, 2, 3)) + 0.002).log() - _brightness(images)


class Trait(NamedTuple):
    measure: Callable[[Tensor], Tensor]
    floor: float  # The spread of the retoucher's own corrections up to which jitter only harms.


# Correcting exposure moves saturation too, so more of that is needed to show a correction of its own.
TRAITS: dict[Jitter, Trait] = {"brightness": Trait(_brightness, 0.06), "saturation": Trait(_saturation, 0.1)}


def decide(
    recipe: Recipe, dataset: Dataset, split: Split, users_model: nn.Module | None
) -> tuple[Recipe, dict[str, float]]:
    """The recipe with nothing left open, and what was filled in. Only training pairs are looked at."""
    jitters: dict[Any, Any] = _jitters(recipe, dataset, split, users_model)
    decided = {f"augment.{name}": value for name, value in jitters.items()}
    per_epoch = math.ceil((len(dataset.divide(split)[0]) or len(dataset.unpaired(split)[0]) or 1) / recipe.batch_size)
    if (epochs := max(recipe.epochs, math.ceil(recipe.least_steps / per_epoch))) > recipe.epochs:
        decided["epochs"] = epochs
    augment = recipe.augment.model_copy(update=jitters | {"undecided": ()})
    return recipe.model_copy(update={"augment": augment, "epochs": epochs, "least_steps": 0}), decided


def _jitters(recipe: Recipe, dataset: Dataset, split: Split, users_model: nn.Module | None) -> dict[Jitter, float]:
    limits = {name: getattr(recipe.augment, name) for name in recipe.augment.undecided}
    if not limits or is_unpaired(recipe.objective) or not (pairs := dataset.divide(split)[0]):
        return limits
    files = tuple((pair.input, pair.target) for pair in pairs[:: math.ceil(len(pairs) / PAIRS)])
    excess = {name: max(0, spread - TRAITS[name].floor) for name, spread in _corrections(dataset.folder, files).items()}
    suited = {name: min(limit, round(SLOPE * excess[name] * NOTCHES) / NOTCHES) for name, limit in limits.items()}
    if any(suited.values()) and users_model is not None and not sees_far(users_model):
        return dict.fromkeys(limits, 0.0)  # It cannot tell how bright a photo is.
    return suited


@lru_cache(maxsize=16)
def _corrections(folder: Path, pairs: tuple[tuple[File, File], ...]) -> dict[Jitter, float]:
    """How much the targets differ, from photo to photo, from the one colour map that fits them all best."""

    def sample(file: File) -> Tensor:
        image = read_picture(folder, file)[None]
        rows, columns = (((torch.arange(SIDE) + 0.5) * side / SIDE).long() for side in image.shape[2:])
        return pick(image, rows[:, None], columns).double()

    inputs, targets = (torch.cat([*map_ahead(sample, side)]) for side in zip(*pairs, strict=True))
    factors = [torch.ones_like(inputs[:, 0]), *inputs.unbind(1)]
    cubic = torch.stack([a * b * c for a, b, c in combinations_with_replacement(factors, 3)], dim=-1)
    fitted = torch.linalg.lstsq(cubic.flatten(0, 2), targets.movedim(1, -1).flatten(0, 2), driver="gelsd").solution
    graded = (cubic @ fitted).movedim(-1, 1).clamp(0, 1)
    return {name: float((t.measure(targets) - t.measure(graded)).std(correction=0)) for name, t in TRAITS.items()}
