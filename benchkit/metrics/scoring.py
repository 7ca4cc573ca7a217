"""Scoring tensors under a protocol."""

import pkgutil
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchkit.devices import full_precision
from benchkit.errors import BenchkitError
from benchkit.imaging.files import check_same_size
from benchkit.metrics import niqe, perceptual, ssim
from benchkit.metrics.batches import Pictures, as_batch, as_masks
from benchkit.metrics.choice import (
    Asked,
    call_users,
    check_annotated,
    check_need_no_target,
    check_used,
    choose_metrics,
    named_metrics,
)
from benchkit.metrics.protocols import BUILT_IN, METRICS, Metric, Protocol, Scores, find_protocol, mean_score
from benchkit.metrics.strips import CPU_PIXELS, as_floats
from benchkit.models.ranges import check_range, finite_extremes
from benchkit.ops.pieces import in_pieces

MIN_SIDE = ssim.WINDOW
ROUNDING = 0.5 / 255  # How far a target may lie outside [0, 1].


def check_size(height: int, width: int, name: object, metrics: Mapping[str, Metric] = METRICS) -> None:
    if BUILT_IN["niqe"] in metrics.values():
        niqe.check_size(height, width, name)
    if BUILT_IN["ssim"] in metrics.values() and min(height, width) < MIN_SIDE:
        raise BenchkitError(f"{name} is too small for SSIM; use pictures of {MIN_SIDE} pixels a side or more")


def _check_values(output: Tensor, target: Tensor | None, name: object) -> None:
    """An output may overshoot [0, 1], and the metrics clamp it. A target may not."""
    if target is not None and target.is_floating_point():
        low, high = finite_extremes(target, what := f"the target for {name}")
        if low < -ROUNDING or high > 1 + ROUNDING:
            raise BenchkitError(f"{what} is not within [0, 1], with values from {low:.3g} to {high:.5g}; scale it")
    check_range(output, f"the output for {name}", target)


def without_lpips(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    return {name: metric for name, metric in metrics.items() if metric != BUILT_IN["lpips"]}


def score_pair(
    output: Tensor,
    target: Tensor | None,
    protocols: Iterable[str],
    metrics: Asked,
    name: object,
    mask: Tensor | None = None,
) -> dict[str, dict[str, Any]]:
    """Score one (3, H, W) output under each protocol, computing what they share once.

    A metric of groups gives only what `tally` needs of this output.
    """
    chosen = named_metrics(metrics)
    if target is None:
        check_need_no_target(chosen, "there are no targets", "pass the target")
    else:
        check_same_size(output, target, f"the output for {name}", "its target")
    check_size(output.shape[1], output.shape[2], name, chosen)
    _check_values(output, target, name)

    @cache
    def rounded() -> Tensor:
        return in_pieces(lambda piece, _: piece, output[None], CPU_PIXELS, dtype=torch.uint8)[0]

    @cache
    def measure(key: str, variant: str | None, rounds: bool) -> Any:
        metric, pictures = chosen[key], [rounded() if rounds else output]
        pictures += [target] if metric.needs_target and target is not None else []
        pictures += [mask.to(output.device)] if metric.needs_mask and mask is not None else []
        copies = (as_floats(each).contiguous() for each in pictures)
        if not isinstance(metric.function, str):
            return call_users(key, metric.function, copies, name)
        function = pkgutil.resolve_name(variant or metric.function)
        return function(*(pictures if hasattr(function, "reads_in_parts") else copies))

    def under(protocol: Protocol) -> Scores:
        variants = {str(BUILT_IN[key].function): function for key, function in protocol.functions.items()}
        rounds = protocol.round_output and output.dtype != torch.uint8
        return {key: measure(key, variants.get(str(metric.function)), rounds) for key, metric in chosen.items()}

    with torch.no_grad(), torch.autocast(output.device.type, enabled=False), full_precision():
        return {protocol: under(find_protocol(protocol)) for protocol in protocols}


class Tally(NamedTuple):
    mean: Scores
    per_image: dict[str, list[float | None]]
    per_group: dict[str, dict[str, float]]


def tally(rows: Sequence[Mapping[str, Any]], metrics: Mapping[str, Metric], groups: Sequence[object] = ()) -> Tally:
    """From what `score_pair` gave for each output under one protocol. In a metric of `groups`, each counts once."""
    found = Tally({}, {}, {})
    for name, metric in metrics.items():
        values = [row.get(name) for row in rows]
        if metric.over_group:
            members: dict[str, list[Any]] = {}
            for group, value in zip(groups, values, strict=True):
                members.setdefault(str(group), []).append(value)
            measure = pkgutil.resolve_name(metric.over_group)
            found.per_group[name] = {group: measure(own) for group, own in members.items()}
            values = [*found.per_group[name].values()]
        else:
            found.per_image[name] = values
        found.mean[name] = mean_score(values)
    return found


def score(
    output: Pictures,
    target: Pictures | None = None,
    protocol: str = "standard",
    metrics: Asked | None = None,
    *,
    mask: Pictures | None = None,
    groups: Iterable[object] | None = None,
) -> Scores:
    """The mean of each metric over a batch, on the device of `output`.

    Both are sRGB: tensors or NumPy arrays, with channels first or last, or PIL images. Floats lie in [0, 1].
    `metrics` lists built-in names, `module:function`s and functions, or is a dictionary that names each.
    A `mask` is 0 on the background and anything else on people. `groups` names the group of each output.
    `lpips` is None, with a warning that says why, when its backbone cannot be had.
    """
    find_protocol(protocol)
    has = mask is not None, groups is not None
    chosen, outputs = choose_metrics(metrics, *has), as_batch(output, "the output")
    check_annotated(chosen, *has, ("pass mask=", "pass groups="))
    check_used(chosen, *has)
    masks = None if mask is None else as_masks(mask, outputs.shape)
    labels = [] if groups is None else [*(groups.tolist() if isinstance(groups, Tensor) else groups)]
    if groups is not None and len(labels) != len(outputs):
        raise BenchkitError(f"groups has {len(labels)} entries for {len(outputs)} outputs; give one for each")
    targets = None if target is None else as_batch(target, "the target")
    if targets is not None and outputs.shape != targets.shape:
        shapes = f"{tuple(outputs.shape)} and {tuple(targets.shape)}"
        raise BenchkitError(f"cannot score shapes {shapes}, as (B, 3, H, W); pass as many of each, at one size")
    reason = None
    if targets is not None and BUILT_IN["lpips"] in chosen.values():
        reason = perceptual.why_no_lpips(outputs.device)
    if reason:
        warnings.warn(f"no LPIPS: {reason}", stacklevel=2)
    rows, possible = [], without_lpips(chosen) if reason else chosen
    for index, one in enumerate(outputs):
        other = None if targets is None else targets[index].to(one.device)
        people = None if masks is None else masks[index]
        rows.append(score_pair(one, other, [protocol], possible, f"image {index}", people)[protocol])
    return tally(rows, chosen, labels).mean
