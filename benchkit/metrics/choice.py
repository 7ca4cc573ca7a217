"""The metrics that a user asks for: ours by name, and their own."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor, nn

from benchkit import users
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.metrics.protocols import BUILT_IN, METRICS, PORTRAITS, USERS_DECIMALS, Metric

Function: TypeAlias = Callable[..., Any]
Asked: TypeAlias = Iterable[str | Function] | Mapping[str, str | Function | Metric]


def find_metric(name: str) -> Metric:
    """A built-in one, or a user's `module:function`, which this imports."""
    if ":" in name:
        return _users_metric(name, users.load(name))
    if name not in BUILT_IN:
        raise unknown("metric", name, BUILT_IN, "name your own as module:function")
    return BUILT_IN[name]


def choose_metrics(asked: Asked | None, has_masks: bool = False, has_groups: bool = False) -> dict[str, Metric]:
    """Asking for none gives the usual ones, with those that masks and groups allow."""
    allowed = {name: each for name, each in PORTRAITS.items() if (has_masks if each.needs_mask else has_groups)}
    return named_metrics(() if asked is None else asked) or METRICS | allowed


def check_annotated(
    metrics: Mapping[str, Metric], has_masks: bool, has_groups: bool, remedies: tuple[str, str]
) -> None:
    """`remedies` say how to give masks, and groups."""
    for name, metric in metrics.items():
        if metric.needs_mask and not has_masks:
            raise UsageError(f"{name} needs masks of the people, and there are none; {remedies[0]}")
        if metric.over_group and not has_groups:
            raise UsageError(f"{name} needs groups of related shots, and there are none; {remedies[1]}")


def check_used(metrics: Mapping[str, Metric], has_masks: bool, has_groups: bool) -> None:
    """Or `psnr` with a mask would be taken for that of the people."""
    if has_masks and not any(metric.needs_mask for metric in metrics.values()):
        raise UsageError("none of these metrics uses masks; add psnr_hc or delta_e_hc, or leave the masks out")
    if has_groups and not any(metric.over_group for metric in metrics.values()):
        raise UsageError("none of these metrics uses groups; add glc, or leave the groups out")


def named_metrics(asked: Asked) -> dict[str, Metric]:
    """By the names that their scores go under, which a mapping gives itself."""
    if not isinstance(asked, Mapping):
        named: dict[str, str | Function] = {}
        for each in [asked] if isinstance(asked, str) or not isinstance(asked, Iterable) else asked:
            name = each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__)
            if named.setdefault(name, each) != each:
                raise UsageError(f"two metrics are called {name!r}; pass a dictionary that gives each a name")
        asked = named
    return {name: _as_metric(name, each) for name, each in asked.items()}


def _as_metric(name: str, given: str | Function | Metric) -> Metric:
    if isinstance(given, Metric):
        return given
    if isinstance(given, str):
        return find_metric(given)
    if not callable(given):
        raise UsageError(f"{given!r} is not a metric; give a name or a function")
    return _users_metric(name, given)


def check_need_no_target(metrics: Mapping[str, Metric], lack: str, remedy: str) -> None:
    for name, metric in metrics.items():
        if metric.needs_target:
            raise UsageError(f"{lack}, and {name} needs them; {remedy}, or ask only for a metric such as niqe")


@cache
def _instance(kind: type) -> Function:
    made = kind()
    return made.eval() if isinstance(made, nn.Module) else made


def _users_metric(name: str, function: Function) -> Metric:
    with users.blamed(f"the metric {name}"):
        function = _instance(function) if isinstance(function, type) else function
    direction = getattr(function, "higher_is_better", None)
    if not isinstance(direction, bool | None):
        place = users.place_of_definition(function)
        raise UsageError(f"the metric {name}{place} has higher_is_better = {direction!r}; make it True or False")
    return Metric(name, function, USERS_DECIMALS, direction, _takes_two(function))


def _takes_two(function: Function) -> bool:
    try:
        inspect.signature(getattr(function, "forward", function)).bind("output", "target")
    except TypeError:
        return False
    except ValueError:  # A compiled function does not say.
        pass
    return True


def call_users(name: str, function: Function, pictures: Iterable[Tensor], picture_name: object) -> float:
    """Its score for one float (3, H, W) output and any target, which it is given as batches of one."""
    batches, what = [each[None] for each in pictures], f"the metric {name}"
    with users.blamed(f"{what}, on {picture_name},"):
        value = (function.to(batches[0].device) if isinstance(function, nn.Module) else function)(*batches)
    is_array = isinstance(value, Tensor | np.ndarray)
    number = value.item() if is_array and math.prod(value.shape) == 1 else value
    if isinstance(number, Real) and not math.isnan(number):
        return float(number)
    found = f"a {type(number).__name__}" if number is not None else "None"
    if isinstance(number, Tensor | np.ndarray):
        found = f"the shape {tuple(number.shape)}"
    raise BenchkitError(
        f"{what}{users.place_of_definition(function)} returned {'NaN' if isinstance(number, Real) else found} "
        f"for {picture_name}; return one number, or one for each picture of the batch"
    )
