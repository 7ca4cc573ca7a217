"""Scoring tensors under a protocol."""

import pkgutil
import warnings
from collections.abc import Iterable
from functools import cache

import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.files import check_same_size
from benchkit.metrics import perceptual, ssim
from benchkit.metrics.batches import Pictures, as_batch
from benchkit.metrics.protocols import METRICS, Protocol, Scores, find_protocol, mean_score
from benchkit.metrics.strips import CPU_PIXELS, as_floats
from benchkit.models.ranges import check_range, finite_extremes
from benchkit.ops.pieces import in_pieces

MIN_SIDE = ssim.WINDOW
ROUNDING = 0.5 / 255  # How far a target may lie outside [0, 1].


def check_size(height: int, width: int, name: object) -> None:
    if min(height, width) < MIN_SIDE:
        raise BenchkitError(f"{name} is too small for SSIM; use pictures of {MIN_SIDE} pixels a side or more")


def _check_values(output: Tensor, target: Tensor, name: object) -> None:
    """An output may overshoot [0, 1], and the metrics clamp it. A target may not."""
    if target.is_floating_point():
        low, high = finite_extremes(target, what := f"the target for {name}")
        if low < -ROUNDING or high > 1 + ROUNDING:
            raise BenchkitError(f"{what} is not within [0, 1], with values from {low:.3g} to {high:.5g}; scale it")
    check_range(output, f"the output for {name}", target)


def score_pair(
    output: Tensor, target: Tensor, protocols: Iterable[str], with_lpips: bool, name: object
) -> dict[str, Scores]:
    """Score one (3, H, W) pair under each protocol, computing what they share once."""
    check_same_size(output, target, f"the output for {name}", "its target")
    check_size(target.shape[1], target.shape[2], name)
    _check_values(output, target, name)

    @cache
    def rounded() -> Tensor:
        return in_pieces(lambda piece, _: piece, output[None], CPU_PIXELS, dtype=torch.uint8)[0]

    @cache
    def measure(function: str, rounds: bool) -> float | None:
        metric, pair = pkgutil.resolve_name(function), (rounded() if rounds else output, target)
        return metric(*(pair if hasattr(metric, "reads_in_parts") else (as_floats(each).contiguous() for each in pair)))

    def under(protocol: Protocol) -> Scores:
        functions = {name: metric.function for name, metric in METRICS.items()} | dict(protocol.functions)
        rounds = protocol.round_output and output.dtype != torch.uint8
        return {
            metric: None if metric == "lpips" and not with_lpips else measure(function, rounds)
            for metric, function in functions.items()
        }

    with torch.no_grad(), torch.autocast(target.device.type, enabled=False):
        return {protocol: under(find_protocol(protocol)) for protocol in protocols}


def score(output: Pictures, target: Pictures, protocol: str = "standard") -> Scores:
    """The mean of each metric over a batch, on the device of `output`.

    Both are sRGB: tensors or NumPy arrays, with channels first or last, or PIL images. Floats lie in [0, 1].
    `lpips` is None, with a warning that says why, when its backbone cannot be had.
    """
    find_protocol(protocol)
    outputs, targets = as_batch(output, "the output"), as_batch(target, "the target")
    if outputs.shape != targets.shape:
        shapes = f"{tuple(outputs.shape)} and {tuple(targets.shape)}"
        raise BenchkitError(f"cannot score shapes {shapes}, as (B, 3, H, W); pass as many of each, at one size")
    if reason := perceptual.why_no_lpips(outputs.device):
        warnings.warn(f"no LPIPS: {reason}", stacklevel=2)
    rows = [
        score_pair(one, other.to(one.device), [protocol], not reason, f"image {index}")[protocol]
        for index, (one, other) in enumerate(zip(outputs, targets, strict=True))
    ]
    return {metric: mean_score([row[metric] for row in rows]) for metric in METRICS}
