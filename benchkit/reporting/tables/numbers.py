"""How scores and times are written."""

import math
from collections.abc import Mapping

from benchkit.metrics.protocols import METRICS
from benchkit.records.runs import Scored


def headings() -> list[str]:
    return [metric.heading for metric in METRICS.values()]


def format_scores(scores: Mapping[str, float | None], absent: str = "n/a") -> dict[str, str]:
    """`absent` is for a score that could not be had. One from before its metric existed is left empty."""

    def cell(value: float | None, decimals: int) -> str:
        return absent if value is None else f"{value:.{decimals}f}".replace("inf", "∞")

    return {each.heading: cell(scores[name], each.decimals) if name in scores else "" for name, each in METRICS.items()}


def format_amount(value: float | None) -> str:
    """To about three digits."""
    return "" if value is None else f"{value:,.{(value < 100) + (value < 10) + (value < 1)}f}"


def score_notes(scored: Scored, protocol: str, brief: bool = False) -> list[str]:
    """The reason for a missing LPIPS names local paths, which a `brief` note leaves out."""
    reason = "it needs a backbone (see `benchkit doctor`) and 31 pixels a side" if brief else scored.lpips_missing
    notes = [f"No LPIPS: {reason}."] if scored.lpips_missing else []
    if scored.code:
        notes.append(f"The metrics' source has a local {scored.code}, so these are not the protocol's scores.")
    if scored.protocols[protocol].mean["psnr"] == math.inf:
        notes.append("PSNR is infinite where at least one output is identical to its target.")
    return notes


def format_duration(seconds: float) -> str:
    if seconds < 300:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
