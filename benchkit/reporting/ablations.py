"""Trainings that differ in one setting, and agree in every other and in their code."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchkit.errors import BenchkitError, unknown
from benchkit.models.catalog import methods
from benchkit.progress import note, without_folders
from benchkit.records.identity import parts_of
from benchkit.reporting.boards import Board
from benchkit.reporting.published import cited_scores
from benchkit.reporting.rows import Row
from benchkit.reporting.run_summaries import with_defaults
from benchkit.reporting.tables.emphasis import directed, emphasis_notes, placed_scores
from benchkit.reporting.tables.formats import Table
from benchkit.reporting.tabulating import metric_of, scored_by
from benchkit.user_toml import flatten


class Ablation(NamedTuple):
    board: Board
    setting: str
    points: list[tuple[Any, Row]]  # Each value, in order, with its row.

    @property
    def method(self) -> str:
        return self.points[0][1].method

    @property
    def title(self) -> str:
        first = self.points[0][1]
        return f"{' '.join([first.method, *first.pool[0].label.split()[:1]])}: {self.setting}"


def _settings(row: Row) -> dict[str, Any]:
    """With a built-in model's defaults, so that a training which left a setting alone is a point too."""
    recipe = dict(with_defaults(row.pool[0].recipe))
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
    owns = sorted({parts_of(row.training_code)[1] for row, _ in rows} - {""}) or [""]
    keys = dict.fromkeys(key for _, settings in rows for key in settings)
    for varied in [*keys, *dict.fromkeys(key.partition(".")[0] for key in keys if "." in key)]:
        groups: dict[str, list[tuple[Row, dict[str, Any]]]] = {}
        for row, settings in rows:
            inside = {key: value for key, value in settings.items() if f"{key}.".startswith(f"{varied}.")}
            rest = sorted((key, value) for key, value in settings.items() if key not in inside)
            ours, own = parts_of(row.training_code)
            alike = [row.method, row.code, ours, row.pool[0].training_fingerprint, row.pool[0].earlier, rest]
            for code in [own] if own else owns:  # A row without a user's part is the control of any version of it.
                groups.setdefault(repr([*alike, code]), []).append((row, inside))
        for group in {tuple(id(row) for row, _ in each): each for each in groups.values()}.values():
            names = sorted({key for _, inside in group for key in inside})
            differing = [key for key in names if len({repr(inside.get(key)) for _, inside in group}) > 1]
            if differing == [varied]:
                # A user's model is not imported, so its defaults are unknown.
                absent = {"loss": 0, "model": "default"}.get(varied.partition(".")[0])
                points: list[tuple[Any, Row]] = [(inside.get(varied, absent), row) for row, inside in group]
                numeric = all(isinstance(value, int | float) for value, _ in points)
                yield Ablation(board, varied, sorted(points, key=lambda point: point[0]) if numeric else points)
            elif len(differing) > 1:
                labels = [
                    " ".join(f"{k.partition('.')[2]}={format_value(v[k])}" for k in differing if k in v)
                    for _, v in group
                ]
                yield Ablation(board, varied, [(label, row) for label, (row, _) in zip(labels, group, strict=True)])


def find_ablations(boards: Sequence[Board], setting: str | None) -> list[Ablation]:
    for board in boards:
        if unranked := [row.name for row in board.rows if not row.rank and row.pool and row.pool[0].recipe]:
            note(f"Left out, as they are unranked on {board.title}: {'; '.join(unranked)}.")
    found = [ablation for board in boards for ablation in _groups(board)]
    if not found:
        raise BenchkitError(
            "no ranked trainings of one code differ in just one setting; make some with `benchkit sweep`, or with --set"
        )
    if setting and setting not in {each.setting for each in found}:
        raise unknown("swept setting", setting, {each.setting for each in found})
    return [each for each in found if setting in (None, each.setting)]


def ablation_table(ablation: Ablation) -> Table:
    board, setting, points = ablation
    named = {row.name: row for _, row in points}
    metrics = {name: metric_of(name, named) for name in dict.fromkeys(scored_by(named))}
    scores = {
        directed(metric): placed_scores([*named.values()], name, metric, [True] * len(named))
        for name, metric in metrics.items()
    }
    rows: list[dict[str, str]] = [
        {"Value": format_value(value)}
        | {heading: column[index] for heading, column in scores.items()}
        | {"Seeds": str(len(row.seeds)), "Row": row.name}
        for index, (value, row) in enumerate(points)
    ]
    if setting in ("model", "model.luts") and ablation.method == "lut3d" and board.split == "test":
        rows += [
            {"Value": f"{each.variant}, cited from {each.source}"}
            | {directed(m): f"{v:.{m.decimals}f}" for name, m in metrics.items() if (v := each.scores.get(name))}
            for each in cited_scores(board.dataset.published_as, ablated=True)
            if each.protocol == board.protocol
        ]
    notes = [f"On {board.dataset}: {board.scope}."]
    notes += emphasis_notes(
        [(format_value(v), row) for v, row in points], [c for each in scores.values() for c in each]
    )
    values_tell = len({row["Value"] for row in rows}) == len(rows)
    title, spanned = f"Ablation of {ablation.title}", {"Value": ("", setting)}
    return Table(title, rows, [*scores, "Seeds"], notes, ["Row"] * values_tell, spanned=spanned)


def format_value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(format_value, value))
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if isinstance(value, bool | None) else without_folders(str(value))
