"""Adam, with a learning rate that is a function of the step alone."""

import math

import torch
from torch import nn

from benchkit.errors import UsageError, unknown
from benchkit.training.recipe import Optimizer

WARM_UP = 0.1


def make_optimizer(model: nn.Module, critic: nn.Module | None, settings: Optimizer) -> torch.optim.Adam:
    """One group for each part: a parameter or child of the model, or the critic."""
    parts: dict[str, list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            parts.setdefault(name.partition(".")[0], []).append(parameter)
    if not parts:
        raise UsageError("the model has nothing to train; leave out --recipe and --set")
    if critic is not None:
        parts.setdefault("critic", []).extend(critic.parameters())
    known = {*parts, *dict(model.named_children())}
    for name in {*settings.lr_scale, *settings.frozen_epochs} - known:
        raise unknown("part of the model in optimizer", name, known)
    groups = [{"params": members, "part": name} for name, members in parts.items()]
    return torch.optim.Adam(groups, settings.lr, settings.betas, weight_decay=settings.weight_decay, fused=True)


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
