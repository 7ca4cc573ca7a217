"""How scores and times are written."""

import math
from collections.abc import Iterable, Mapping

from benchkit.metrics.protocols import BUILT_IN, METRICS, USERS_DECIMALS, Metric
from benchkit.records.runs import Scored


def columns(names: Iterable[str] = ()) -> dict[str, Metric]:
    """The usual metrics, and then any others of these. A user's is shown without being imported."""
    return METRICS | {name: BUILT_IN.get(name) or Metric(name, name, USERS_DECIMALS, None) for name in names}


def headings(names: Iterable[str] = ()) -> list[str]:
    return [metric.heading for metric in columns(names).values()]


def format_scores(
    scores: Mapping[str, float | None], absent: str = "n/a", beside: Iterable[str] = ()
) -> dict[str, str]:
    """`absent` is for a score that could not be had. One that was not asked for, here or `beside`, is left empty."""

    def cell(value: float | None, decimals: int) -> str:
        return absent if value is None else f"{value:.{decimals}f}".replace("inf", "∞")

    shown = columns([*beside, *scores])
    return {each.heading: cell(scores[name], each.decimals) if name in scores else "" for name, each in shown.items()}


def format_amount(value: float | None) -> str:
    """To about three digits."""
    return "" if value is None else f"{value:,.{(value < 100) + (value < 10) + (value < 1)}f}"


def score_notes(scored: Scored, protocol: str, brief: bool = False) -> list[str]:
    """The reason for a missing LPIPS names local paths, which a `brief` note leaves out."""
    reason = "it needs a backbone and 31 pixels a side" if brief else scored.lpips_missing
    notes = [f"No LPIPS: {reason}."] if scored.lpips_missing else []
    if scored.code:
        notes.append(f"The metrics' source has a local {scored.code}, so these are not the protocol's scores.")
    mean = scored.protocols[protocol].mean
    for name, metric in scored.users_metrics.items():
        if metric.higher_is_better is not None:
            notes.append(f"For {name}, {'higher' if metric.higher_is_better else 'lower'} is better.")
    if "glc" in mean:
        notes.append(
            "GLC is lower as a group's outputs agree in colour. Grey ones would score 0, so read it beside PSNR."
        )
    if mean.get("niqe", 0) is None:
        notes.append("No NIQE where an output is too flat to have one.")
    if mean.get("psnr") == math.inf:
        notes.append("PSNR is infinite where at least one output is identical to its target.")
    return notes


def format_duration(seconds: float) -> str:
    if seconds < 300:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
