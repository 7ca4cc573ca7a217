"""A model's time and memory as ratios to a fixed reference that is measured beside it, so that they travel."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import skimage.data
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from benchkit.devices import full_precision
from benchkit.experiments.meters import peak_memory, reusing_memory, time_once
from benchkit.experiments.speed_trial import tiled
from benchkit.models.adapter import as_model
from benchkit.models.infer import infer

REFERENCE_CHANNELS = 16
ROUNDS = 5
LEAST_MILLISECONDS = 100  # Of one turn: several of the system's time slices.


def reference(image: Tensor) -> list[Tensor]:
    """A small network on each pixel of (1, 3, H, W), in plain PyTorch, so that no change to benchkit moves it.

    Stored ratios rest on it, so it must never change. It returns all that it allocates, to be counted.
    """
    weights = image.new_full((REFERENCE_CHANNELS, 3), 0.1)
    hidden = weights @ image[0].flatten(1)
    active = hidden.relu()
    return [hidden, active, weights.T @ active]


def _mean_time(call: Callable[[], object], device: torch.device, milliseconds: float) -> float:
    count, spent = 0, 0.0
    while spent < milliseconds:
        count, spent = count + 1, spent + max(time_once(call, device), 1e-3)
    return spent / count


def time_ratio(call: Callable[[], object], other: Callable[[], object], device: torch.device) -> float:
    """They take turns of about equal length, so that a busy machine slows both alike."""
    ratios = []
    for _ in range(ROUNDS):
        own = _mean_time(call, device, LEAST_MILLISECONDS)
        ratios.append(own / _mean_time(other, device, min(max(own, LEAST_MILLISECONDS), 5 * LEAST_MILLISECONDS)))
    return statistics.median(ratios)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Models differ in how they gain from more, and suffer when those are taken."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _kept_bytes(model: nn.Module) -> int:
    """Its weights, and any array that a part keeps as a plain attribute or in a list or dict, such as a cache."""
    kept = tree_leaves([vars(part) for part in model.modules()])
    return sum({id(each): each.nbytes for each in kept if isinstance(each, Tensor | np.ndarray)}.values())


@full_precision()
def relative_cost(module: nn.Module, width: int, height: int, device: torch.device) -> dict[str, float]:
    """The "time" and the "memory" of one picture. Memory counts the weights, the input and the output."""
    image = tiled(torch.tensor(skimage.data.coffee()).permute(2, 0, 1), width, height).to(device)
    model = as_model(module, device)
    own, fixed = partial(infer, model, image), partial(reference, image)
    with _one_thread():
        own(), fixed()  # The first call loads code.
        held = max(peak_memory(own, device) for _ in range(ROUNDS))  # A brief peak can slip between two looks.
        with reusing_memory():
            own(), fixed()
            time = time_ratio(own, fixed, device)
    return {
        "time": time,
        "memory": (_kept_bytes(model) + image.nbytes + held) / sum(t.nbytes for t in (image, *fixed())),
    }
