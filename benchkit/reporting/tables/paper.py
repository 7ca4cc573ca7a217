"""A comparison as a paper's table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from benchkit.metrics.protocols import PROTOCOLS
from benchkit.reporting.tables.emphasis import ABSENT, directed, emphasis_notes, placed_scores
from benchkit.reporting.tables.formats import Figure, Table
from benchkit.reporting.tables.numbers import format_amount
from benchkit.reporting.tabulating import Comparison, Cost, Part

_COSTS = {  # Each one's heading, and its column in the CSV.
    "params": ("Params", "parameters"),
    "macs": ("MACs", "multiply_adds"),
    "time": ("Time (ms)", "milliseconds"),
    "memory": ("Memory (MB)", "megabytes"),
    "training": ("Training", "training_seconds"),
}
_COUNTS = ("G", 1e9, 1e7), ("M", 1e6, 1e4), ("K", 1e3, 1e3)
# A column has one unit. Each comes with its size, and the least figure that it suits.
_UNITS = {"params": _COUNTS, "macs": _COUNTS, "training": (("h", 3600, 3600), ("min", 60, 60), ("s", 1, 0))}
SEEN, DECLARED = "†", "‡"


class Column(NamedTuple):
    part: Part | None
    heading: str
    cells: Mapping[str, str]  # By label.
    numbers: dict[str, Mapping[str, object]]  # In full, for the CSV: by the name of a column, and then by label.


def _part_names(parts: Sequence[Part]) -> dict[int, str]:
    """By `id`: the dataset, and whatever else tells a board from the others of that name."""
    names = {}
    for part in parts:
        kin = [each.board for each in parts if each.board.dataset.name == part.board.dataset.name]
        marks = [(each.dataset.fingerprint[:8], each.split, each.protocol, each.edition) for each in (part.board, *kin)]
        telling = (own for own, *others in zip(*marks, strict=True) if own and len({*others}) > 1)
        names[id(part)] = ", ".join([str(part.board.dataset), *telling])
    return names


def _marks(part: Part, label: str) -> str:
    row = part.rows[label]
    return DECLARED * row.declared if part.board.is_fair(row) else SEEN * row.learned


def _metric_columns(part: Part, name: str, against: str | None) -> Iterator[Column]:
    metric, rows = part.metrics[name], part.rows
    placed = placed_scores([*rows.values()], name, metric, [*map(part.board.is_fair, rows.values())])
    cells = {
        label: Figure(each.number, each.tail + _marks(part, label), each.place)
        for label, each in zip(rows, placed, strict=True)
        if each != ABSENT
    }
    numbers: dict[str, Mapping[str, object]] = {
        name: {label: row.mean.get(name) for label, row in rows.items()},
        f"{name}_deviation": {label: row.deviation.get(name) for label, row in rows.items()},
    }
    yield Column(part, directed(metric), cells, numbers)
    if part.gaps and name == next(iter(part.metrics)):
        form = f"+.{metric.decimals}f"
        gaps = {
            label: Figure(f"{g.mean:{form}}", f" [{g.low:{form}}, {g.high:{form}}]") for label, g in part.gaps.items()
        }
        ends = {end: {label: getattr(gap, end) for label, gap in part.gaps.items()} for end in ("mean", "low", "high")}
        blank = {against or "": Figure("")}
        yield Column(part, f"{metric.heading} gap", gaps | blank, {f"{name}_gap_{end}": ends[end] for end in ends})


def _cost_column(cost: Cost) -> Column:
    (heading, name), values = _COSTS[cost.name], cost.values
    least = min(filter(None, values.values()), default=0)
    unit, scale = next(((unit, scale) for unit, scale, start in _UNITS.get(cost.name, ()) if least >= start), ("", 1))
    if cost.name in ("params", "macs"):
        decimals = 1 + (least < 10 * scale) + (least < scale / 10) if unit else 0
        cells = {label: f"{value / scale:,.{decimals}f}" if value else "0" for label, value in values.items()}
    else:
        cells = {label: format_amount(value / scale) for label, value in values.items()}
    return Column(cost.part, f"{heading} ({unit})" if unit else heading, cells, {name: values})


def _columns(comparison: Comparison) -> list[Column]:
    """As they were asked for. With several boards, each one's stay together, and the shared costs come last."""
    parts, columns = comparison.parts, list[Column]()
    for name in comparison.columns:
        columns += [
            c for part in parts if name in part.metrics for c in _metric_columns(part, name, comparison.against)
        ]
        columns += [_cost_column(cost) for cost in comparison.costs if cost.name == name]
    order = [*map(id, parts), id(None)]
    return sorted(columns, key=lambda column: order.index(id(column.part))) if parts[1:] else columns


def paper_table(comparison: Comparison) -> Table:
    parts, names = comparison.parts, _part_names(comparison.parts)
    cells, spanned = {"Method": comparison.labels}, {}
    for column in _columns(comparison):
        shared = names.get(id(column.part), "") if parts[1:] else ""
        key = f"{shared}: {column.heading}" if shared else column.heading
        cells[key] = [column.cells.get(label, ABSENT) for label in comparison.labels]
        spanned[key] = shared, column.heading
    title = "Results on " + "; ".join(f"{names[id(part)]}: {_scope(part)}" for part in parts)
    every = [cell for name in spanned for cell in cells[name]]
    notes = [*dict.fromkeys(_notes(comparison, names, every))]
    return Table(
        title, pd.DataFrame(cells, dtype=object), [*spanned], notes, hints=[*_hints(comparison)], spanned=spanned
    )


def _scope(part: Part) -> str:
    board, folds = part.board, {max(run.folds) for row in part.rows.values() for run in row.pool if run.folds}
    pairs = {"val": "validation", "all": "", "train": "training"}.get(board.split, board.split)
    what = f"{pairs} pairs" if board.has_targets else board.inputs
    crossed = f" by {' or '.join(map(str, sorted(folds)))}-fold cross-validation" * bool(folds)
    is_newest = board.protocol_version == PROTOCOLS[board.protocol].version
    version = "" if is_newest else f" (version {board.protocol_version})"
    return f"{board.count} {what}{crossed}, {board.protocol} protocol{version}".replace("  ", " ")


def _board_notes(part: Part, costs: Sequence[Cost]) -> Iterator[str]:
    board = part.board
    if part.gaps:
        yield from part.gap_notes
    if board.overlap:
        yield f"{board.overlap} of the {board.count} scored pairs share a picture with the training pairs."
    for code in filter(None, {row.pool[0].scores.code for row in part.rows.values()}):
        yield f"The metrics' source has a local {code}, so these are not the protocol's scores."
    if any(cost.name == "training" and cost.values and cost.part is part for cost in costs):
        yield f"Training is one seed's time on {board.training_machines[0]}."


def _notes(comparison: Comparison, names: Mapping[int, str], cells: Sequence[str]) -> Iterator[str]:
    parts, costs = comparison.parts, {cost.name for cost in comparison.costs if cost.values}
    yield from emphasis_notes([(label, row) for part in parts for label, row in part.rows.items()], cells)
    if any(part.gaps for part in parts):
        yield f"Gaps are differences from {comparison.against}, with 95% intervals that hold for all pairs at once."
    local = [[*_board_notes(part, comparison.costs)] for part in parts]
    for part, notes in zip(parts, local, strict=True):
        yield from (note if all(note in each for each in local) else f"{names[id(part)]}: {note}" for note in notes)
    if "macs" in costs:
        yield "MACs are multiply-adds for one {}×{} image.".format(*comparison.counted_at)
    if timed := [words for name, words in (("time", "time"), ("memory", "peak memory")) if name in costs]:
        yield f"{' and '.join(timed).capitalize()} {'are' if timed[1:] else 'is'} for {comparison.timed_on}."
    if any(SEEN in cell for cell in cells):
        yield f"{SEEN}May have been trained on the scored images, so not ranked."
    if any(DECLARED in cell for cell in cells):
        yield f"{DECLARED}Its training data is as declared, and was not checked."
    if ABSENT in cells:
        yield "A dash marks what was not measured."


def _hints(comparison: Comparison) -> Iterator[str]:
    rows = [(part, label, row) for part in comparison.parts for label, row in part.rows.items()]
    remedies = {
        "macs": "Repeat the run, or count an unchanged model of yours now, with --method MODULE:NAME.",
        "time": "`benchkit speed` measures it, with --method for a model of yours; all need one machine and size.",
        "training": "It is shown for rows whose seeds were all trained on the one machine.",
    }
    remedies["memory"] = remedies["time"]
    for cost in comparison.costs:
        able = (
            label
            for part, label, row in rows
            if (cost.part is None or cost.part is part)
            and (row.training_times if cost.name == "training" else row.origin != "outside outputs")
        )
        if cost.name in remedies and (lacking := [label for label in dict.fromkeys(able) if label not in cost.values]):
            yield f"No {cost.name} for {'; '.join(lacking)}. {remedies[cost.name]}"
    for part in comparison.parts:
        if comparison.against and part.metrics and not part.gaps:
            cause = " ".join(part.gap_notes) or f"They need finite scores of {comparison.against} and another row."
            yield f"No intervals on {part.board.dataset.name}, {part.board.scope}. {cause}"
    metrics = {name: metric for part in comparison.parts for name, metric in part.metrics.items()}
    for name in (name for name, metric in metrics.items() if metric.higher_is_better is None):
        yield f"Nothing is best in {name}, as its function has no attribute higher_is_better."


def to_frame(comparison: Comparison) -> pd.DataFrame:
    """Every figure in full. With several boards, a column's name begins with that of its own."""
    parts, names, labels = comparison.parts, _part_names(comparison.parts), comparison.labels
    named = [(column.part, column.numbers) for column in _columns(comparison)]
    for part in parts:
        board, rows = part.board, part.rows
        facts: dict[str, Mapping[str, object]] = {
            "seeds": {label: len(row.seeds) for label, row in rows.items()},
            "ranked": {label: board.is_fair(row) for label, row in rows.items()},
            "declared": {label: row.declared for label, row in rows.items()},
        }
        scope = {"dataset": str(board.dataset), "split": board.split, "protocol": board.protocol}
        named.append((part, facts | {name: dict.fromkeys(rows, value) for name, value in scope.items()}))
    frame: dict[str, Sequence[object]] = {"label": labels}
    for owner, numbers in named:
        prefix = f"{names[id(owner)]}: " if owner and parts[1:] else ""
        frame |= {prefix + name: [values.get(label) for label in labels] for name, values in numbers.items()}
    if "macs" in comparison.columns:
        frame["counted_at"] = ["{}x{}".format(*comparison.counted_at)] * len(labels)
    if {"time", "memory"} & {*comparison.columns}:
        frame["timed_on"] = [comparison.timed_on] * len(labels)
    return pd.DataFrame(frame, dtype=object)
