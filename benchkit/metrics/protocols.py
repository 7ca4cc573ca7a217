"""Named, versioned sets of metric definitions."""

import statistics
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from benchkit.errors import BenchkitError, unknown
from benchkit.imaging.files import check_same_size
from benchkit.metrics import perceptual, pixelwise, ssim
from benchkit.ops import from_float, to_float

Scores = dict[str, float | None]
Measure = Callable[[Tensor, Tensor], float]

METRICS = ("psnr", "ssim", "delta_e", "delta_e2000", "lpips")
HIGHER_IS_BETTER = ("psnr", "ssim")


class Protocol(NamedTuple):
    summary: str
    version: int = 1  # Raise it whenever a score under this protocol would change.
    round_output: bool = True
    ssim: Measure = ssim.gaussian_ssim
    signed_lpips: bool = True


PROTOCOLS = {
    "standard": Protocol("8-bit outputs, Gaussian SSIM per channel, LPIPS on [-1, 1]"),
    "lut3d": Protocol("the 3D LUT paper's: its MATLAB SSIM, else as standard", ssim=ssim.side_by_side_ssim),
    "neurop": Protocol(
        "NeurOp's and BilateralOps': float outputs, 7×7 SSIM, LPIPS on [0, 1]",
        round_output=False,
        ssim=ssim.uniform_ssim,
        signed_lpips=False,
    ),
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


def score_pair(
    output: Tensor, target: Tensor, protocols: Iterable[str], lpips: nn.Module | None, name: object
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
    def measure(metric: Measure, rounded: bool) -> float:
        return metric(outputs[rounded], truth)

    @cache
    def perceive(rounded: bool, signed: bool) -> float | None:
        return None if lpips is None else perceptual.distance(lpips, outputs[rounded], truth, signed)

    def under(protocol: Protocol) -> Scores:
        rounded = protocol.round_output
        return {
            "psnr": measure(pixelwise.psnr, rounded),
            "ssim": measure(protocol.ssim, rounded),
            "delta_e": measure(pixelwise.delta_e, rounded),
            "delta_e2000": measure(pixelwise.delta_e2000, rounded),
            "lpips": perceive(rounded, protocol.signed_lpips),
        }

    with torch.no_grad(), torch.autocast(truth.device.type, enabled=False):
        return {protocol: under(find_protocol(protocol)) for protocol in protocols}


def mean_score(values: Sequence[float | None]) -> float | None:
    """None unless every image has a score: a mean over some of them would not be comparable."""
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known and len(known) == len(values) else None


def score(output: Tensor, target: Tensor, protocol: str = "standard") -> Scores:
    """The mean of each metric over a batch, on the device of `output`.

    Both are sRGB, (B, 3, H, W) or (3, H, W), as floats in [0, 1], uint8 or uint16.
    `lpips` is None, with a warning that says why, when its backbone cannot be had.
    """
    find_protocol(protocol)
    if output.shape != target.shape or output.ndim not in (3, 4) or output.shape[-3] != 3:
        shapes = f"{tuple(output.shape)} and {tuple(target.shape)}"
        raise BenchkitError(f"cannot score shapes {shapes}; pass both as the same (B, 3, H, W) or (3, H, W)")
    try:
        lpips = perceptual.load_lpips(output.device)
    except BenchkitError as error:
        lpips = None
        warnings.warn(f"no LPIPS: {error}", stacklevel=2)
    batches = (images.to(output.device).reshape(-1, *images.shape[-3:]) for images in (output, target))
    rows = [
        score_pair(one, other, [protocol], lpips, f"image {index}")[protocol]
        for index, (one, other) in enumerate(zip(*batches, strict=True))
    ]
    return {metric: mean_score([row[metric] for row in rows]) for metric in METRICS}
