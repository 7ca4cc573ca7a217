"""Charts of scores, costs and training. Each gives None when it has nothing to show."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchkit.records.speeds import Speed
from benchkit.reporting.boards import Board, Row
from benchkit.reporting.figures.style import INK, add_legend, looks, new_chart, plain_log_ticks, shorten, styled

MAX_SERIES = 20


def _looks(board: Board, rows: Sequence[Row]) -> list[dict[str, Any]]:
    """A row looks the same in each chart of its board."""
    of_all = dict(zip(map(id, board.rows), looks([row.method for row in board.rows]), strict=True))
    return [of_all[id(row)] for row in rows]


@styled()
def draw_gaps(board: Board) -> Figure | None:
    rows = [row for row in board.ranked if row.gap or row is board.ranked[0]][:MAX_SERIES]
    if len(rows) < 2:
        return None
    figure, axes = new_chart("PSNR against the leader, with 95% intervals", board.title, 1.2 + 0.24 * len(rows))
    axes.axvline(0, color=INK, linewidth=0.8)
    for place, (row, look) in enumerate(zip(rows, _looks(board, rows), strict=True)):
        if row.gap:
            axes.plot([row.gap.low, row.gap.high], [place, place], color=look["color"], linewidth=2)
        axes.plot(row.gap.mean if row.gap else 0, place, **look)
    axes.set_yticks(range(len(rows)), [shorten(row.name, 30) for row in rows])
    axes.set(xlabel="dB (an interval that reaches 0 is a tie)", ylim=(len(rows) - 0.4, -0.6))
    return figure


def pareto_front(rows: Sequence[Row]) -> list[Row]:
    """Those that no other beats on both time and PSNR, fastest first."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (row.milliseconds, -(row.mean["psnr"] or 0))):
        if not front or (row.mean["psnr"] or 0) > (front[-1].mean["psnr"] or 0):
            front.append(row)
    return front


@styled()
def draw_quality_against_time(board: Board) -> Figure | None:
    # Returning the input takes no time worth a place on a logarithmic axis.
    timed = [
        row for row in board.ranked if row.milliseconds and row.mean["psnr"] != math.inf and row.method != "identity"
    ]
    if not timed:
        return None
    front = pareto_front(timed)
    rows = [row for place, row in enumerate(timed) if place < MAX_SERIES or any(row is each for each in front)]
    figure, axes = new_chart("Quality against time", board.title)
    steps = [row.milliseconds or 0 for row in front], [row.mean["psnr"] or 0 for row in front]
    handles = [
        axes.plot(row.milliseconds or 0, row.mean["psnr"] or 0, linestyle="", markersize=7, zorder=3, **look)[0]
        for row, look in zip(rows, _looks(board, rows), strict=True)
    ]
    handles += axes.step(*steps, where="post", color=INK, alpha=0.45, linewidth=1, linestyle="--")
    axes.set(xscale="log", xlabel=f"ms for {board.timed_on}", ylabel="PSNR (dB)")
    plain_log_ticks(axes.xaxis)
    add_legend(figure, handles, [*(row.name for row in rows), "Pareto front"])
    return figure


@styled()
def draw_cost(speeds: Sequence[Speed], kind: str) -> Figure | None:
    """Time or memory against resolution, for one machine's records in order of name and size."""
    shown = (each for each in speeds if each.cost and each.method != "identity")
    series = [list(group) for _, group in groupby(shown, lambda each: each.name)][:MAX_SERIES]
    if not series:
        return None
    figure, axes = new_chart(f"{kind.capitalize()} against resolution", speeds[0].environment.machine)
    handles = []
    for line, look in zip(series, looks([line[0].method for line in series]), strict=True):
        costs = [s.cost.milliseconds.median if kind == "time" else s.cost.peak_bytes / 1e6 for s in line if s.cost]
        handles += axes.plot([each.megapixels for each in line], costs, linewidth=1.3, markersize=4, **look)
    axes.set(xscale="log", yscale="log", xlabel="Megapixels", ylabel="ms" if kind == "time" else "Peak MB")
    plain_log_ticks(axes.xaxis)
    plain_log_ticks(axes.yaxis)
    add_legend(figure, handles, [line[0].name for line in series])
    return figure


@styled()
def draw_curves(board: Board) -> Figure | None:
    """Methods minimise different losses, so each is drawn as a share of its own start."""
    last_phases = [(row, [*row.pool[0].curve.items()][-1]) for row in board.ranked if row.pool[0].curve]
    # A critic's verdict has no scale, and need not fall.
    curves = [(row, losses) for row, (phase, losses) in last_phases if phase != "unpaired" and losses[0] > 0]
    curves = curves[:MAX_SERIES]
    if not curves:
        return None
    figure, axes = new_chart("Training loss, as a share of the first epoch's", board.title)
    handles = []
    for (_, losses), look in zip(curves, _looks(board, [row for row, _ in curves]), strict=True):
        shares = [loss / losses[0] for loss in losses]
        handles += axes.plot(
            [n / len(shares) for n in range(1, len(shares) + 1)], shares, linewidth=1.2, markevery=[-1], **look
        )
    axes.set(xlabel="Share of the training", ylim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, handles, [row.name for row, _ in curves])
    return figure
