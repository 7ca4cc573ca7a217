"""The metrics, and the named, versioned sets of their definitions. `--help` reads them, so this imports little."""

import statistics
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from benchkit.errors import unknown

Scores = dict[str, float | None]


class Metric(NamedTuple):
    heading: str
    # Ours is a module:name, which takes an sRGB output and any target, float (3, H, W) in [0, 1].
    # A user's is the function itself, which takes batches.
    function: str | Callable[..., Any]
    decimals: int
    higher_is_better: bool | None = False  # None if its user has not said.
    needs_target: bool = True
    needs_mask: bool = False  # It takes that too, (1, H, W).
    over_group: str | None = None  # As module:name: what makes a group's score of what `function` gave for each output.


class Protocol(NamedTuple):
    summary: str
    version: int = 1  # Raise it whenever a score under this protocol would change.
    round_output: bool = True
    functions: Mapping[str, str] = {}  # By metric, in place of its own.


USERS_DECIMALS = 4
# Those that are computed when none is asked for.
METRICS = {
    "psnr": Metric("PSNR", "benchkit.metrics.pixelwise:psnr", 2, higher_is_better=True),
    "ssim": Metric("SSIM", "benchkit.metrics.ssim:gaussian_ssim", 3, higher_is_better=True),
    "delta_e": Metric("ΔE76", "benchkit.metrics.pixelwise:delta_e", 2),
    "delta_e2000": Metric("ΔE00", "benchkit.metrics.pixelwise:delta_e2000", 2),
    "lpips": Metric("LPIPS", "benchkit.metrics.perceptual:lpips", 3),
}
# And these, where there are masks or groups.
PORTRAITS = {
    "psnr_hc": Metric("PSNR-HC", "benchkit.metrics.portraits:psnr_hc", 2, higher_is_better=True, needs_mask=True),
    "delta_e_hc": Metric("ΔE-HC", "benchkit.metrics.portraits:delta_e_hc", 2, needs_mask=True),
    "glc": Metric(
        "GLC",
        "benchkit.metrics.portraits:mean_chroma",
        2,
        needs_target=False,
        over_group="benchkit.metrics.portraits:inconsistency",
    ),
}
BUILT_IN = ChainMap({"niqe": Metric("NIQE", "benchkit.metrics.niqe:niqe", 2, needs_target=False)}, PORTRAITS, METRICS)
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
