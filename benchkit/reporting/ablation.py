"""A metric against a setting, among trainings that agree in every other."""

import inspect
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from benchkit.errors import BenchkitError, unknown
from benchkit.metrics.protocols import METRICS
from benchkit.models.catalog import methods
from benchkit.reporting.boards import Board, Row
from benchkit.reporting.figures.style import WIDTH, looks, new_chart, save_figure, shorten, styled
from benchkit.reporting.published import cited_scores
from benchkit.reporting.tables.formats import Table, to_markdown
from benchkit.reporting.tables.leaderboard import file_stem
from benchkit.reporting.tables.numbers import HEADINGS, format_scores
from benchkit.storage import digest, folder_name, write_file
from benchkit.user_toml import flatten


class Ablation(NamedTuple):
    board: Board
    setting: str
    points: list[tuple[Any, Row]]  # Each value, in order, with its row.

    @property
    def title(self) -> str:
        first = self.points[0][1]
        return f"{first.method} {first.label.split()[0]}: {self.setting}"


def _settings(row: Row) -> dict[str, Any]:
    """With a built-in model's defaults, so that a training which left a setting alone is a point too."""
    recipe = dict(row.pool[0].recipe or {})
    if row.method in methods():
        parameters = inspect.signature(methods()[row.method].load_factory()).parameters.values()
        recipe["model"] = {each.name: each.default for each in parameters} | recipe["model"]
    settings = {key: list(value) if isinstance(value, tuple) else value for key, value in flatten(recipe).items()}
    return {
        key: value for key, value in settings.items() if key != "dataset" and (value or not key.startswith("loss."))
    }


def _groups(board: Board) -> Iterator[Ablation]:
    """Rows that differ in one setting, and then rows that differ in several of one table, such as `loss`."""
    rows = [(row, _settings(row)) for row in board.ranked if row.pool[0].recipe]
    keys = dict.fromkeys(key for _, settings in rows for key in settings)
    for varied in [*keys, *dict.fromkeys(key.partition(".")[0] for key in keys if "." in key)]:
        groups: dict[str, list[tuple[Row, dict[str, Any]]]] = {}
        for row, settings in rows:
            inside = {key: value for key, value in settings.items() if f"{key}.".startswith(f"{varied}.")}
            rest = sorted((key, value) for key, value in settings.items() if key not in inside)
            groups.setdefault(repr([row.method, row.pool[0].code, row.pool[0].training_fingerprint, rest]), []).append(
                (row, inside)
            )
        for group in groups.values():
            names = sorted({key for _, inside in group for key in inside})
            differing = [key for key in names if len({repr(inside.get(key)) for _, inside in group}) > 1]
            if differing == [varied]:
                absent = 0 if varied.startswith("loss.") else None
                points: list[tuple[Any, Row]] = [(inside.get(varied, absent), row) for row, inside in group]
                numeric = all(isinstance(value, int | float) for value, _ in points)
                yield Ablation(board, varied, sorted(points, key=lambda point: point[0]) if numeric else points)
            elif len(differing) > 1:
                labels = [
                    " ".join(f"{k.partition('.')[2]}={_text(v[k])}" for k in differing if k in v) for _, v in group
                ]
                yield Ablation(board, varied, [(label, row) for label, (row, _) in zip(labels, group, strict=True)])


def find_ablations(boards: Sequence[Board], setting: str | None) -> list[Ablation]:
    found = [ablation for board in boards for ablation in _groups(board)]
    if not found:
        raise BenchkitError("no trainings differ in just one setting; make some with `benchkit sweep`, or with --set")
    if setting and setting not in {each.setting for each in found}:
        raise unknown("swept setting", setting, {each.setting for each in found})
    return [each for each in found if setting in (None, each.setting)]


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return (
        f"{value:g}" if isinstance(value, float) else str(value).lower() if value in (None, True, False) else str(value)
    )


def ablation_table(ablation: Ablation) -> Table:
    rows = [
        {"Value": _text(value), **format_scores(row.mean), "Seeds": str(len(row.seeds))}
        for value, row in ablation.points
    ]
    board = ablation.board
    if (
        ablation.setting in ("model", "model.luts")
        and ablation.points[0][1].method == "lut3d"
        and board.split == "test"
    ):
        rows += [
            {"Value": f"{each.variant}, cited from {each.source}", **format_scores(each.scores, absent=""), "Seeds": ""}
            for each in cited_scores(board.dataset.published_as, ablated=True)
            if each.protocol == board.protocol
        ]
    return Table(ablation.title, rows, [*HEADINGS.values(), "Seeds"], [ablation.board.title])


@styled()
def _draw(ablation: Ablation, metric: str) -> Figure:
    values, rows = zip(*ablation.points, strict=True)
    scores = [math.nan if row.mean[metric] is None else row.mean[metric] for row in rows]
    spread, [look] = [row.deviation.get(metric, 0) for row in rows], looks([rows[0].method])
    name = HEADINGS[metric] + " ± s.d. between seeds" * any(spread)
    places, labels = range(len(rows)), [shorten(_text(value), 48) for value in values]
    # Even steps suit both counts and powers of ten, and have room for 0. Words read better down the side.
    if all(type(value) in (int, float) for value in values):
        figure, axes = new_chart(ablation.title, ablation.board.title, 0.6 * WIDTH)
        axes.errorbar(places, scores, yerr=spread if any(spread) else None, capsize=3, **look)
        axes.set(xticks=places, xticklabels=labels, xlabel=ablation.setting, ylabel=name)
    else:
        figure, axes = new_chart(ablation.title, ablation.board.title, 1.3 + 0.26 * len(rows))
        axes.errorbar(scores, places, xerr=spread if any(spread) else None, linestyle="", capsize=3, **look)
        axes.set(yticks=places, yticklabels=labels, xlabel=name, ylim=(len(rows) - 0.4, -0.6))
    return figure


def write_ablations(ablations: Sequence[Ablation], metric: str, out: Path) -> list[Path]:
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    files = [out / "ablations.md"]
    write_file(files[0], "\n".join(["# Ablations\n", *(to_markdown(ablation_table(each)) for each in ablations)]))
    for each in ablations:
        members = digest(sorted(row.pool[0].configuration for _, row in each.points))[:6]
        ending = folder_name(each.points[0][1].method, each.setting, metric, members)
        files += save_figure(_draw(each, metric), out / f"{file_stem('ablation', each.board)}-{ending}")
    return files
