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
from benchkit.metrics.protocols import METRICS, Protocol, Scores, find_protocol, mean_score
from benchkit.ops import from_float, to_float


def score_pair(
    output: Tensor, target: Tensor, protocols: Iterable[str], with_lpips: bool, name: object
) -> dict[str, Scores]:
    """Score one (3, H, W) pair under each protocol, computing what they share once."""
    check_same_size(output, target, f"the output for {name}", "its target")
    if min(target.shape[1:]) < ssim.WINDOW:
        raise BenchkitError(f"{name} is too small for SSIM; use pictures of {ssim.WINDOW} pixels a side or more")
    exact, truth = to_float(output).float().contiguous(), to_float(target).float().contiguous()
    if exact.isnan().any():
        raise BenchkitError(f"the output for {name} holds NaN, which has no score; check the model's weights")
    if not 0 <= truth.min() <= truth.max() <= 1:
        raise BenchkitError(f"the target for {name} is not within [0, 1]; scale it, or pass it as uint8")
    outputs = {False: exact.clamp(0, 1), True: to_float(from_float(exact, torch.uint8))}

    @cache
    def measure(function: str, rounded: bool) -> float | None:
        return pkgutil.resolve_name(function)(outputs[rounded], truth)

    def under(protocol: Protocol) -> Scores:
        functions = {name: metric.function for name, metric in METRICS.items()} | dict(protocol.functions)
        return {
            metric: None if metric == "lpips" and not with_lpips else measure(function, protocol.round_output)
            for metric, function in functions.items()
        }

    with torch.no_grad(), torch.autocast(truth.device.type, enabled=False):
        return {protocol: under(find_protocol(protocol)) for protocol in protocols}


def score(output: Tensor, target: Tensor, protocol: str = "standard") -> Scores:
    """The mean of each metric over a batch, on the device of `output`.

    Both are sRGB, (B, 3, H, W) or (3, H, W), as floats in [0, 1], uint8 or uint16.
    `lpips` is None, with a warning that says why, when its backbone cannot be had.
    """
    find_protocol(protocol)
    if output.shape != target.shape or output.ndim not in (3, 4) or output.shape[-3] != 3:
        shapes = f"{tuple(output.shape)} and {tuple(target.shape)}"
        raise BenchkitError(f"cannot score shapes {shapes}; pass both as the same (B, 3, H, W) or (3, H, W)")
    if reason := perceptual.why_no_lpips(output.device):
        warnings.warn(f"no LPIPS: {reason}", stacklevel=2)
    batches = (images.to(output.device).reshape(-1, *images.shape[-3:]) for images in (output, target))
    rows = [
        score_pair(one, other, [protocol], not reason, f"image {index}")[protocol]
        for index, (one, other) in enumerate(zip(*batches, strict=True))
    ]
    return {metric: mean_score([row[metric] for row in rows]) for metric in METRICS}
