"""Optimizers, with a learning rate that is a function of the step alone."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real

import torch
from torch import nn

from benchkit import users
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.training.recipe import FALLS, OPTIMIZERS, Optimizer, Restart, Schedule

ONE_CYCLE = Optimizer(schedule="cosine", warm_up=0.1)

Rate = Callable[[str, int, float], float]  # Of a part, in an epoch, at a progress from 0 to 1 over the phase.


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
    return {
        name: _made([{"params": p, "part": part} for part, p in own.items()], settings) for name, own in parts.items()
    }


def _made(groups: list[dict[str, object]], settings: Optimizer) -> torch.optim.Optimizer:
    kind = users.load(OPTIMIZERS.get(settings.type, settings.type))
    given = settings.model_dump(include={"lr", "betas", "weight_decay", "momentum"}, exclude_none=True)
    for name in given.keys() & settings.options.keys():
        raise UsageError(f"optimizer.options.{name} has a setting of its own; write it as optimizer.{name}")
    is_fused = settings.type in OPTIMIZERS and "foreach" not in settings.options
    defaults: dict[str, object] = {"fused": True} if is_fused else {}
    arguments = defaults | ({"momentum": 0.9} if settings.type == "sgd" else {}) | given | settings.options
    try:
        inspect.signature(kind).bind(groups, **arguments)
    except TypeError as error:
        raise UsageError(
            f"the optimizer {settings.type}{users.place_of_definition(kind)} does not take its settings ({error}); "
            "set those that it lacks to none, and give its own as optimizer.options.NAME"
        ) from None
    with users.blamed(f"the optimizer {settings.type}"):
        optimizer = kind(groups, **arguments)
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise BenchkitError(
            f"{settings.type}{users.place_of_definition(kind)} made a {type(optimizer).__name__}; "
            "return a torch.optim.Optimizer"
        )
    for group in optimizer.param_groups:  # A user's may have groups and rates of its own.
        group["scale"] = float(group.get("lr", settings.lr)) / settings.lr
        if "part" not in group and (settings.lr_scale or settings.frozen_epochs):
            raise UsageError(f"{settings.type} makes groups of its own; leave out optimizer.lr_scale and frozen_epochs")
    return optimizer


def _falling(settings: Optimizer) -> Callable[[float], float]:
    start = settings.warm_up + settings.hold
    falls = [Restart(at=start, length=1 - start), *sorted(settings.restarts, key=lambda restart: restart.at)]

    def curve(progress: float) -> float:
        if progress < start:
            return progress / settings.warm_up if progress < settings.warm_up else 1
        *_, fall = (each for each in falls if each.at <= progress)
        share = (progress - fall.at) / fall.length
        if settings.schedule == "exponential":
            return fall.factor * (settings.final / fall.factor) ** min(share, 1)
        left = max(0, 1 - share) if settings.schedule == "linear" else (1 + math.cos(math.pi * share)) / 2
        return settings.final + (fall.factor - settings.final) * left

    return curve


def _users_curve(name: str) -> Callable[[float], float]:
    function = users.load(name)

    def curve(progress: float) -> float:
        with users.blamed(
            f"the schedule {name}{users.place_of_definition(function)}, given the progress {progress:g},"
        ):
            factor = function(progress)
        if not isinstance(factor, Real) or not 0 <= float(factor) < math.inf:
            raise BenchkitError(
                f"the schedule {name}{users.place_of_definition(function)} gave {factor!r} at progress {progress:g}; "
                "return the rate's factor, a number of 0 or more"
            )
        return float(factor)

    for step in range(1000):  # So that it does not fail hours into the training.
        curve((step + 0.5) / 1000)
    return curve


def make_rate(phase: Schedule) -> Rate:
    settings = phase.optimizer
    shape = ONE_CYCLE if settings.schedule == "one-cycle" else settings
    ours = _falling(shape) if shape.schedule in FALLS else lambda _: 1.0
    curve = _users_curve(settings.schedule) if ":" in settings.schedule else ours
    step_size = settings.step_size or math.ceil(phase.epochs / 3)

    def rate(part: str, epoch: int, progress: float) -> float:
        if epoch < settings.frozen_epochs.get(part, 0):
            return 0
        halvings = sum(epoch >= milestone for milestone in settings.halve_at)
        falls = epoch // step_size if settings.schedule == "step" else 0
        return settings.lr * settings.lr_scale.get(part, 1) * 0.5**halvings * settings.gamma**falls * curve(progress)

    return rate
