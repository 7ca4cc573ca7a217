"""The figures of a paper's table: the chosen rows, in the chosen columns, on each set of scored pictures."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.metrics.protocols import BUILT_IN, USERS_DECIMALS, Metric
from benchkit.records.runs import Evaluation
from benchkit.records.speeds import Speed
from benchkit.reporting.boards import Board, build_boards, pool_key
from benchkit.reporting.choosing import Choice
from benchkit.reporting.rows import Gap, Row
from benchkit.reporting.standings import gaps_to
from benchkit.reporting.timings import USUAL_SIZE, comparable_costs, model_key

COSTS = ("params", "macs", "time", "memory", "training")
_SPELLED_OUT = {"parameters": "params", "multiply-adds": "macs"}


class Request(NamedTuple):
    columns: Sequence[str] = ()
    against: str | None = None
    datasets: Sequence[str] = ()
    protocol: str | None = None
    size: tuple[int, int] | None = None
    trusted: Sequence[str] = ()  # Users' models that may be built, to count their multiply-adds.


class Part(NamedTuple):
    """The columns of one board. A row that was not scored there is absent."""

    board: Board
    rows: dict[str, Row]  # By label.
    metrics: dict[str, Metric]
    gaps: dict[str, Gap]  # In the first metric, by label.
    gap_notes: list[str]


class Cost(NamedTuple):
    name: str
    values: dict[str, float]  # By label.
    part: Part | None  # None if each row has one value for all.


class Comparison(NamedTuple):
    labels: list[str]
    parts: list[Part]
    costs: list[Cost]
    columns: list[str]  # Metrics and costs, in order.
    against: str | None
    counted_at: tuple[int, int]
    timed_on: str | None


def compare_rows(choices: Sequence[Choice], speeds: Sequence[Speed], request: Request) -> Comparison:
    labels = [choice.label for choice in choices]
    if request.against is not None and request.against not in labels:
        raise unknown("label", request.against, labels)
    _check_distinct(choices)
    boards = _boards([run for choice in choices for run in choice.evaluations], request)
    found = [(board, _rows_on(board, choices)) for board in boards]
    if absent := [label for label in labels if not any(label in rows for _, rows in found)]:
        titles = "; ".join(board.title for board in boards)
        raise BenchkitError(f"{absent[0]!r} has no scores on {titles}; score it there, or leave it out")
    runs = [row.pool[0] for _, rows in found for row in rows.values()]
    if unused := {*request.trusted} - {run.method for run in runs}:
        raise unknown("method", min(unused), {run.method for run in runs})
    columns = _columns(request.columns, [rows for _, rows in found])
    parts = [_part(board, rows, columns, request.against) for board, rows in found]
    if request.against and not any(part.metrics and request.against in part.rows for part in parts):
        raise UsageError("--against needs a metric to compare; add one with --column")
    if request.size and {"macs", "time", "memory"}.isdisjoint(columns):
        raise UsageError("--size is for the columns macs, time and memory; add one with --column")
    timed_on, timings = comparable_costs(
        [each for each in speeds if request.size in (None, (each.width, each.height))], runs
    )
    size = request.size or USUAL_SIZE

    def cost(name: str, row: Row) -> float | None:
        run = row.pool[0]
        timing = timings.get(model_key(run)) if run.origin != "outside outputs" else None
        if name == "macs":
            return _multiply_adds(row, size, request.trusted)
        return {
            "params": row.parameters,
            "time": timing.milliseconds.median if timing else None,
            "memory": timing.peak_bytes / 1e6 if timing else None,
            "training": row.training_seconds,
        }[name]

    costs: list[Cost] = []
    for name in (name for name in columns if name in COSTS):
        known = [{label: v for label, row in part.rows.items() if (v := cost(name, row)) is not None} for part in parts]
        merged = {label: value for values in known for label, value in values.items()}
        # Training belongs to its dataset. So does any cost of a row that is another model on each.
        if name == "training" or any(merged | values != merged for values in known):
            costs += [Cost(name, values, part) for values, part in zip(known, parts, strict=True)]
        else:
            costs.append(Cost(name, merged, None))
    return Comparison(labels, parts, costs, columns, request.against, size, timed_on)


def _check_distinct(choices: Sequence[Choice]) -> None:
    owners: dict[tuple[str, str, str], str] = {}
    for label, runs in choices:
        for run in runs:
            if (owner := owners.setdefault((pool_key(run), run.dataset.fingerprint, run.split), label)) != label:
                raise UsageError(
                    f"{owner!r} and {label!r} are the same run, as RUN stands for all its seeds; leave one out"
                )


def _boards(runs: Sequence[Evaluation], request: Request) -> list[Board]:
    """In the order of the datasets as they were asked for, or else as the rows bring them."""
    names = [*dict.fromkeys(run.dataset.name for run in runs)]
    if missing := [name for name in request.datasets if name not in names]:
        raise UsageError(f"none of these rows was scored on {missing[0]!r}; choose from {', '.join(names)}")
    order = [*request.datasets] or names
    boards = build_boards([run for run in runs if run.dataset.name in order], request.protocol)
    return sorted(boards, key=lambda board: order.index(board.dataset.name))


def _rows_on(board: Board, choices: Sequence[Choice]) -> dict[str, Row]:
    rows = {}
    for label, runs in choices:
        own = [row for row in board.scored if any(row.pool[0] is run for run in runs)]
        if len(own) > 1:
            raise UsageError(
                f"{label!r} stands for both {own[0].pool[0].folder} and {own[1].pool[0].folder}, which differ "
                "in more than their seed and data; give each a --row with a label of its own"
            )
        if own:
            rows[label] = own[0]
    return rows


def scored_by(rows: dict[str, Row]) -> Iterator[str]:
    return (name for row in rows.values() for name, mean in row.mean.items() if mean is not None)


def _columns(asked: Sequence[str], boards: Sequence[dict[str, Row]]) -> list[str]:
    held = [*dict.fromkeys(name for rows in boards for name in scored_by(rows))]
    if not asked:
        return held + ["params"] * any(row.parameters for rows in boards for row in rows.values())
    columns = []
    for name in (_SPELLED_OUT.get(name, name) for name in asked):
        if not (found := [each for each in (*held, *COSTS) if name in (each, _unedited(each))]):
            if name in BUILT_IN or ":" in name:
                raise BenchkitError(f"no row has {name} for all its seeds; repeat their runs with --metric {name}")
            raise unknown("column", name, [*held, *COSTS])
        columns += found
    return [*dict.fromkeys(columns)]


def _part(board: Board, rows: dict[str, Row], columns: Sequence[str], against: str | None) -> Part:
    held = {*scored_by(rows)}
    metrics = {name: metric_of(name, rows) for name in columns if name in held}
    first = next(iter(metrics), "")
    rivals = {label: row for label, row in rows.items() if math.isfinite(_or_nan(row.mean.get(first)))}
    if against not in rivals or len(rivals) < 2:
        return Part(board, rows, metrics, {}, [])
    gaps, notes = gaps_to([*rivals].index(against), [*rivals.values()], board.protocol, _unedited(first))
    return Part(board, rows, metrics, {label: gap for label, gap in zip(rivals, gaps, strict=True) if gap}, notes)


def metric_of(name: str, rows: dict[str, Row]) -> Metric:
    """A user's is known by its records alone."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    runs = (run for row in rows.values() if name in row.mean for run in row.pool)
    stated = (each.higher_is_better for run in runs if (each := run.scores.users_metrics.get(_unedited(name))))
    return Metric(name, name, USERS_DECIMALS, next(stated, None))


def _unedited(name: str) -> str:
    """A board has a metric for each edition of a user's function, as in "mine:score (1a2b3c)"."""
    return name.partition(" ")[0]


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _multiply_adds(row: Row, size: tuple[int, int], trusted: Sequence[str]) -> int | None:
    key = "{}x{}".format(*size)
    if stored := [run.multiply_adds[key] for run in row.pool if key in run.multiply_adds]:
        return stored[0]
    from benchkit.reporting.multiply_adds import count_again

    return count_again(row.pool[0], size, trusted)
