"""Adam, with a learning rate that is a function of the step alone."""

import math

import torch
from torch import nn

from benchkit.errors import UsageError, unknown
from benchkit.training.recipe import Optimizer

WARM_UP = 0.1


def make_optimizer(model: nn.Module, settings: Optimizer) -> torch.optim.Adam:
    parts: dict[str, list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            parts.setdefault(name.partition(".")[0], []).append(parameter)
    if not parts:
        raise UsageError("the model has nothing to train; leave out --recipe and --set")
    for name in settings.lr_scale.keys() - parts.keys():
        raise unknown("part of the model in optimizer.lr_scale", name, parts)
    groups = [{"params": members, "scale": settings.lr_scale.get(name, 1)} for name, members in parts.items()]
    return torch.optim.Adam(groups, settings.lr, settings.betas, weight_decay=settings.weight_decay, fused=True)


def learning_rate(settings: Optimizer, epoch: int, progress: float) -> float:
    """`progress` runs from 0 to 1 over the phase. One cycle is a linear rise and a cosine fall."""
    rate = settings.lr * 0.5 ** sum(epoch >= milestone for milestone in settings.halve_at)
    if settings.schedule == "constant":
        return rate
    if progress < WARM_UP:
        return rate * progress / WARM_UP
    return rate * (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2
