"""Adam, with a learning rate that is a function of the step alone."""

import math
from collections.abc import Mapping
from functools import partial

import torch
from torch import nn

from benchkit.errors import UsageError, unknown
from benchkit.training.recipe import Optimizer

WARM_UP = 0.1


def make_optimizers(networks: Mapping[str, nn.Module], settings: Optimizer) -> dict[str, torch.optim.Optimizer]:
    """One for each network, with a group for each part: a parameter or child of the model, or another network."""
    parts: dict[str, dict[str, list[nn.Parameter]]] = {name: {} for name in networks}
    for name, network in networks.items():
        for path, parameter in network.named_parameters():
            if parameter.requires_grad:
                parts[name].setdefault(path.partition(".")[0] if name == "model" else name, []).append(parameter)
    if not parts["model"]:
        raise UsageError("the model has nothing to train; leave out --recipe and --set")
    known = set(dict(networks["model"].named_children())).union(*parts.values())
    for name in {*settings.lr_scale, *settings.frozen_epochs} - known:
        raise unknown("part of the model in optimizer", name, known)
    adam = partial(
        torch.optim.Adam, lr=settings.lr, betas=settings.betas, weight_decay=settings.weight_decay, fused=True
    )
    return {name: adam([{"params": p, "part": part} for part, p in own.items()]) for name, own in parts.items()}


def learning_rate(settings: Optimizer, part: str, epoch: int, progress: float) -> float:
    """`progress` runs from 0 to 1 over the phase. One cycle is a linear rise and a cosine fall."""
    if epoch < settings.frozen_epochs.get(part, 0):
        return 0
    rate = (
        settings.lr * settings.lr_scale.get(part, 1) * 0.5 ** sum(epoch >= milestone for milestone in settings.halve_at)
    )
    if settings.schedule == "constant":
        return rate
    if progress < WARM_UP:
        return rate * progress / WARM_UP
    return rate * (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2
