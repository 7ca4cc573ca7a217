"""How scores and times are written."""

import math
from collections.abc import Mapping

from benchkit.records.runs import Scored

HEADINGS = {"psnr": "PSNR", "ssim": "SSIM", "delta_e": "ΔE76", "delta_e2000": "ΔE00", "lpips": "LPIPS"}
_DECIMALS = {"psnr": 2, "ssim": 3, "delta_e": 2, "delta_e2000": 2, "lpips": 3}


def format_scores(scores: Mapping[str, float | None], absent: str = "n/a") -> dict[str, str]:
    def cell(metric: str) -> str:
        value = scores[metric]
        return absent if value is None else "∞" if math.isinf(value) else f"{value:.{_DECIMALS[metric]}f}"

    return {heading: cell(metric) for metric, heading in HEADINGS.items()}


def format_amount(value: float | None) -> str:
    """To about three digits."""
    return "" if value is None else f"{value:,.{(value < 100) + (value < 10) + (value < 1)}f}"


def score_notes(scored: Scored, protocol: str, brief: bool = False) -> list[str]:
    """The reason for a missing LPIPS names local paths, which a `brief` note leaves out."""
    reason = "it needs a backbone (see `benchkit doctor`) and 31 pixels a side" if brief else scored.lpips_missing
    notes = [f"No LPIPS: {reason}."] if scored.lpips_missing else []
    if scored.protocols[protocol].mean["psnr"] == math.inf:
        notes.append("PSNR is infinite where at least one output is identical to its target.")
    return notes


def format_duration(seconds: float) -> str:
    if seconds < 300:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
