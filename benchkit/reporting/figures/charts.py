"""Charts of scores, costs and training. Each gives None when it has nothing to show."""

import math
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from benchkit.records.speeds import Speed
from benchkit.reporting.ablations import Ablation, format_value
from benchkit.reporting.boards import Board
from benchkit.reporting.figures.labels import place_names
from benchkit.reporting.figures.style import (
    INK,
    LINE,
    LOOKS,
    WIDTH,
    Chart,
    Look,
    count_lines,
    looks,
    plain_log_ticks,
    styled,
    text_width,
    wrap,
)
from benchkit.reporting.rows import Row
from benchkit.reporting.tables.emphasis import directed
from benchkit.reporting.tabulating import metric_of

SERIES_A_PANEL, MAX_PANELS = 12, 6  # Past both, panels grow more crowded.
MOST_NAMES = 24  # Beside their points. With more, their lines would tangle, so all but the front go in a key.
# The objectives whose loss is a critic's verdict or a reward, which has no scale and need not fall.
UNSCALED = ("unpaired", "two-way-wgan", "policy-gradient", "actor-critic", "q-learning")

Points = list[tuple[float, float]]


class Series(NamedTuple):
    name: str
    look: Look
    points: Points


def _looks(board: Board) -> dict[str, Look]:
    """A row looks the same in each chart of its board."""
    return dict(zip((row.name for row in board.ranked), looks([row.method for row in board.ranked]), strict=True))


def _panels(chart: Chart, series: list[Series], marked: Any = None, **frame: Any) -> None:
    """A few series at a time, each lot with its key, over all the others in grey. `marked` chooses among the points."""
    named = range(min(LOOKS, len(series)))
    lots = np.array_split(named, min(MAX_PANELS, math.ceil(len(named) / SERIES_A_PANEL)))
    for lot in ([series[index] for index in indices] for indices in lots):
        axes = chart.axes(2.3)
        if len(lots) > 1:
            axes.add_collection(LineCollection([each.points for each in series], color=INK, alpha=0.1, linewidth=0.6))
            axes.plot(*zip(*(each.points[-1] for each in series), strict=True), ".", color=INK, alpha=0.2, mew=0)
        for each in lot:
            axes.plot(*zip(*each.points, strict=True), linewidth=1.2, markevery=marked, zorder=3, **each.look)
        axes.set(**frame)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":
                plain_log_ticks(axis)
        chart.key([each.name for each in lot], [each.look for each in lot])
    if series[LOOKS:]:
        chart.paragraph(f"The last {len(series) - LOOKS:,} rows of the table are drawn in grey only.")


@styled()
def draw_gaps(board: Board) -> Figure | None:
    if not (gaps := [row.gap for row in board.ranked if row.gap]):
        return None
    leader, *rest = board.ranked
    names = [row.name for row in board.ranked if row.gap or row is leader]
    chart, look = Chart("PSNR against the leader", board.title), _looks(board)
    axes, places = chart.named_rows(names[:LOOKS] + [""] * len(names[LOOKS:]))
    colours = [look[name]["color"] for name in names]
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.hlines(places[1:], [gap.low for gap in gaps], [gap.high for gap in gaps], colours[1:], linewidth=2)
    sizes = [25 if number < LOOKS else 2 for number in range(len(names))]
    axes.scatter([0, *(gap.mean for gap in gaps)], places, sizes, colours, zorder=3)
    axes.set_xlabel("dB")
    chart.paragraph("The intervals hold all at once, at 95%. One that reaches 0 shows no difference.")
    if names[LOOKS:]:
        chart.paragraph(f"The last {len(names) - LOOKS:,} rows follow in the table's order, without their names.")
    return chart.finish([row.name for row in rest if not row.gap], "the gap is infinite")


def pareto_front(rows: Sequence[Row]) -> list[Row]:
    """Those that no other beats on both time and PSNR, fastest first."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (row.milliseconds, -(row.mean["psnr"] or 0))):
        if not front or (row.mean["psnr"] or 0) > (front[-1].mean["psnr"] or 0):
            front.append(row)
    return front


def _name_points(axes: Axes, room: Sequence[float], series: Sequence[Series], count: int, line: Points) -> list[Series]:
    """The first `count` beside their points, as far as there is room off the `line`. Returns the rest."""
    to_inches = axes.transData + axes.transAxes.inverted() + Affine2D().scale(*room)
    texts = [wrap(each.name, 28) for each in series[:count]]
    sizes = np.array([(text_width(text, 8), LINE * count_lines(text)) for text in texts])
    corners = to_inches.transform(np.reshape(line, (-1, 2)))
    dots = np.concatenate(
        [np.empty((0, 2)), *(np.linspace(a, b, 2 + int(20 * math.dist(a, b))) for a, b in pairwise(corners))]
    )
    places = place_names(to_inches.transform([each.points[0] for each in series]), sizes, room, dots)
    for each, text, place in zip(series, texts, places, strict=False):
        if place:
            x, y = to_inches.inverted().transform(place.centre)
            axes.text(x, y, text, ha="center", va="center", size=8)
        if place and place.joint is not None:
            ends = zip(each.points[0], to_inches.inverted().transform(place.joint), strict=True)
            axes.plot(*ends, color=each.look["color"], linewidth=0.6)
    return [each for each, place in zip_longest(series, places) if not place]


@styled()
def draw_quality_against_time(board: Board) -> Figure | None:
    # Returning the input takes no time worth a place on a logarithmic axis.
    timed = [
        row
        for row in board.scored
        if row.milliseconds and row.mean.get("psnr") not in (None, math.inf) and row.method != "identity"
    ]
    if not timed:
        return None
    front, look = pareto_front([row for row in timed if row.rank]), _looks(board)
    unranked = [row for row in timed if not row.rank]
    hollow = {
        row.name: own | {"fillstyle": "none"}
        for row, own in zip(unranked, looks([r.method for r in unranked]), strict=True)
    }
    points = {row.name: (row.milliseconds or 0, row.mean["psnr"] or 0) for row in timed}
    series = [
        Series(row.name, look[row.name], [points[row.name]])
        if row.rank
        else Series(row.name.removesuffix(" (unranked)") + "†", hollow[row.name], [points[row.name]])
        for row in {row.name: row for row in (*front, *timed)}.values()  # The front has the first choice of places.
    ]
    dashed = " The Pareto front is dashed." * (len(front) > 1)
    chart = Chart("Quality against time", f"{board.title}. Timed at {board.timed_on}.{dashed}")
    named = len(series) if len(series) <= MOST_NAMES else max(1, min(len(front), MOST_NAMES))
    lines = sum(count_lines(wrap(each.name, 28)) for each in series[:MOST_NAMES])
    axes = chart.axes(height := min(2.4 + 0.05 * lines, 6))
    for each in series:
        axes.plot(*each.points[0], zorder=3, **each.look)
    corners = [points[row.name] for row in front]
    steps = [step for slow, fast in pairwise(corners[::-1]) for step in (slow, (slow[0], fast[1]), fast)]
    axes.plot(*zip(*steps, strict=True), color=INK, alpha=0.45, linewidth=1, linestyle="--")
    axes.set(xscale="log", xlabel="Time (ms)", ylabel="PSNR (dB)", xmargin=0.15, ymargin=0.12)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())  # Names must not move them.
    plain_log_ticks(axes.xaxis)
    if rest := _name_points(axes, (WIDTH - 1, height), series, named, steps):
        chart.key([each.name for each in rest[:LOOKS]], [each.look for each in rest[:LOOKS]])
    if rest[LOOKS:]:
        chart.paragraph(f"The last {len(rest) - LOOKS:,} rows of the table are drawn without their names.")
    if not all(row.rank for row in timed):
        chart.paragraph("† Unranked, and left out of the front: it may have been trained on these images.")
    missing = [row.name for row in board.scored if row.name not in points]
    return chart.finish(missing, "not timed, no work to time, or no finite PSNR")


@styled()
def draw_cost(conditions: str, speeds: Sequence[Speed], kind: str) -> Figure | None:
    """Time or memory against resolution, for comparable records in order of name and size."""
    lines: dict[tuple[str, str], Points] = {}
    for each in speeds:
        if each.cost and each.method != "identity":
            cost = each.cost.milliseconds.median if kind == "time" else each.cost.peak_bytes / 1e6
            lines.setdefault((each.name, each.method), []).append((each.megapixels, cost))
    if not lines:
        return None
    names, methods = zip(*lines, strict=True)
    chart = Chart(f"{kind.capitalize()} against resolution", conditions)
    label = "ms" if kind == "time" else "Peak MB, with the weights"
    series = [*map(Series, names, looks(methods), lines.values())]
    _panels(chart, series, xscale="log", yscale="log", xlabel="Megapixels", ylabel=label)
    return chart.finish(sorted({each.name for each in speeds} - {*names}), "not measured, or no work to measure")


@styled()
def draw_curves(board: Board) -> Figure | None:
    """Methods minimise different losses, so each is drawn as a share of its own start."""
    series, missing, look = [], [], _looks(board)
    for row in (row for row in board.ranked if row.pool[0].curve):
        *_, (phase, losses) = row.pool[0].curve.items()
        if phase not in UNSCALED and losses and losses[0] > 0:
            points = [(100 * n / len(losses), loss / losses[0]) for n, loss in enumerate(losses, 1)]
            series.append(Series(row.name, look[row.name], points))
        else:
            missing.append(row.name)
    if not series:
        return None
    chart = Chart("Training loss, as a share of the first epoch's", f"{board.title}. Each row's first seed.")
    _panels(chart, series, marked=[-1], xlabel="Per cent of the training", ylim=(0, None))
    return chart.finish(missing, "the loss has no scale")


@styled()
def draw_ablation(ablation: Ablation, metric: str) -> Figure:
    values, rows = zip(*ablation.points, strict=True)
    scores = np.array([row.mean.get(metric) for row in rows], float)
    spread, [look] = [row.deviation.get(metric, 0) for row in rows], looks([ablation.method])
    name = directed(metric_of(metric, {row.name: row for row in rows}))
    name += " ± s.d. between seeds" * any(spread)
    labels, chart = [*map(format_value, values)], Chart(ablation.title, ablation.board.title)
    if len({*labels}) < len(labels):
        labels = [row.name for row in rows]
    # Even steps suit both counts and powers of ten, and have room for 0. Words, or many, read better down the side.
    if all(type(value) in (int, float) for value in values) and len(labels) * max(map(len, labels)) <= 40:
        axes = chart.axes(2.2)
        axes.errorbar(range(len(rows)), scores, yerr=spread if any(spread) else None, capsize=3, **look)
        axes.set(xticks=range(len(rows)), xticklabels=labels, xlabel=ablation.setting, ylabel=name)
    else:
        axes, places = chart.named_rows(labels)
        axes.errorbar(scores, places, xerr=spread if any(spread) else None, linestyle="", capsize=3, **look)
        axes.set_xlabel(name)
    missing = [label for label, score in zip(labels, scores, strict=True) if not math.isfinite(score)]
    return chart.finish(missing, "no finite score")
