"""The metrics, and the named, versioned sets of their definitions. `--help` reads them, so this imports little."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchkit.errors import unknown

Scores = dict[str, float | None]


class Metric(NamedTuple):
    heading: str
    function: str  # As module:name. It takes an sRGB output and its target, float (3, H, W) in [0, 1].
    decimals: int
    higher_is_better: bool = False


class Protocol(NamedTuple):
    summary: str
    version: int = 1  # Raise it whenever a score under this protocol would change.
    round_output: bool = True
    functions: Mapping[str, str] = {}  # By metric, in place of its own.


METRICS = {
    "psnr": Metric("PSNR", "benchkit.metrics.pixelwise:psnr", 2, higher_is_better=True),
    "ssim": Metric("SSIM", "benchkit.metrics.ssim:gaussian_ssim", 3, higher_is_better=True),
    "delta_e": Metric("ΔE76", "benchkit.metrics.pixelwise:delta_e", 2),
    "delta_e2000": Metric("ΔE00", "benchkit.metrics.pixelwise:delta_e2000", 2),
    "lpips": Metric("LPIPS", "benchkit.metrics.perceptual:lpips", 3),
}
PROTOCOLS = {
    "standard": Protocol("8-bit outputs, Gaussian SSIM per channel, LPIPS on [-1, 1]"),
    "lut3d": Protocol(
        "the 3D LUT paper's: its MATLAB SSIM, else as standard",
        functions={"ssim": "benchkit.metrics.ssim:side_by_side_ssim"},
    ),
    "neurop": Protocol(
        "NeurOp's and BilateralOps': float outputs, 7×7 SSIM, LPIPS on [0, 1]",
        round_output=False,
        functions={"ssim": "benchkit.metrics.ssim:uniform_ssim", "lpips": "benchkit.metrics.perceptual:unsigned_lpips"},
    ),
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


def mean_score(values: Sequence[float | None]) -> float | None:
    """None unless every image has a score: a mean over some of them would not be comparable."""
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known and len(known) == len(values) else None
