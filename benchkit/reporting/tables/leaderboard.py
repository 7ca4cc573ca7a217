"""Boards as tables."""

from collections.abc import Iterator, Sequence

import pandas as pd

from benchkit.metrics.protocols import BUILT_IN, METRICS
from benchkit.records.runs import Evaluation
from benchkit.reporting.boards import Board, build_boards
from benchkit.reporting.rows import Row
from benchkit.reporting.tables.formats import Table
from benchkit.reporting.tables.numbers import format_amount, format_duration, format_scores, headings, score_notes

GAP = "To the leader"


def board_tables(board: Board, note: str = "", brief: bool = True) -> Iterator[Table]:
    """The ranked and the cited rows, then any others. `brief` notes name no local paths."""
    machines = board.training_machines
    trainings = {each: f"Training {number}" if machines[1:] else "Training" for number, each in enumerate(machines, 1)}
    metrics = sorted({name for row in board.rows for name in row.mean}, key=_order)
    numeric = ["#", "±", GAP, *headings(metrics), "Params", "ms", "MB", *trainings.values()]
    expendable = [METRICS["delta_e2000"].heading, "MB", "Params", *trainings.values(), GAP, "ms"]

    def table(title: str, rows: Sequence[Row], notes: Sequence[str], hints: Sequence[str]) -> Table:
        cells = pd.DataFrame(_cells(row, trainings, metrics) for row in rows)
        cells = cells.loc[:, cells.ne("").any()]
        timed = [f"{heading} is one seed's time on {each}." for each, heading in trainings.items() if heading in cells]
        every = filter(None, [note, *notes, *_notes(board, rows, brief), *timed])
        return Table(title, cells, numeric, [*dict.fromkeys(every)], expendable, [*hints, *_hints(board, rows)])

    if main := [row for row in board.rows if row.rank or row.citation]:
        untimed = board.timed_on and any(row.milliseconds is None and row.parameters for row in board.ranked)
        hints = ["`benchkit speed` without --method times the other built-in models."] if untimed else []
        yield table(board.title, main, board.notes, hints)
    if others := [row for row in board.rows if not (row.rank or row.citation)]:
        yield table(f"{board.title}, unranked", others, *_why_unranked(board, others))


def _order(metric: str) -> tuple[int, str]:
    return [*BUILT_IN].index(metric) if metric in BUILT_IN else len(BUILT_IN), metric


def run_table(evaluation: Evaluation, protocol: str) -> Table:
    [board] = build_boards([evaluation], protocol)
    [table] = board_tables(board.model_copy(update={"rows": board.scored}), brief=False)
    return table._replace(rows=table.cells.drop(columns="#", errors="ignore"))


def run_notes(evaluation: Evaluation) -> Iterator[str]:
    if (untouched := evaluation.untouched_psnr) is not None:
        lead = untouched - (evaluation.scores.protocols["standard"].mean.get("psnr", untouched) or 0)
        verdict = f", which is {lead:.2f} dB better than this" * (lead >= 0.005)
        yield f"Doing nothing scores {untouched:.2f} dB (standard protocol){verdict}.".replace(" inf ", " ∞ ")
    if evaluation.decided:
        settings = ", ".join(f"{name}={value:g}" for name, value in evaluation.decided.items())
        yield f"The training pairs decided {settings}."
    if evaluation.conversion:
        yield "Inputs were converted from {} to {}.".format(*evaluation.conversion)


def _history(row: Row) -> str:
    names = [*(lesson.trained_on for lesson in row.pool[0].earlier), row.trained_on]
    return ", then ".join(dict.fromkeys(name or "unknown" for name in names))


def _why_unranked(board: Board, rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    """The reasons, and the remedies."""
    notes, hints = [], []
    if unscored := [row.name for row in rows if not row.mean]:
        notes.append(f"These have no scores under the {board.protocol} protocol: {'; '.join(unscored)}.")
        hints.append("To score them again, repeat the `benchkit run` or `score` that made them.")
    if not board.has_targets:
        seen = ", and a model trained here has seen these inputs" * (board.split != "test")
        return [*notes, f"There are no targets to rank by{seen}."], hints
    if lacking := [row.name for row in rows if row.mean and "psnr" not in row.mean]:
        notes.append(f"Ranks go by PSNR, which these lack: {'; '.join(lacking)}.")
        hints.append("To add it, repeat the `benchkit run` or `score` that made them, with --metric psnr.")
    doubted = [row for row in rows if not row.pool[0].ranked]
    silent = [row.origin == "outside outputs" and not row.declared for row in doubted]
    if any(silent):
        notes.append("Nobody has declared what the outside outputs were trained on, so it may have been these images.")
        hints.append("To declare it, repeat `benchkit score` with --trained-on DATASET, or --trained-on none.")
    for name in sorted({name for row in doubted for name in row.pool[0].overlapping}):
        notes.append(f"{name} overlaps {board.dataset.name}: its training pairs show photos that are tested on here.")
    if not all(silent):
        notes.append("Weights trained on other data, or on unknown data, may have seen these images.")
    return notes, hints


def _hints(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    if board.overlap is None and any(row.rank and row.learned for row in rows):
        yield "Scoring any run again checks for pictures that were also trained on."
    if any(run.scores.lpips_missing for row in rows for run in row.pool):
        yield "`benchkit doctor` tells whether LPIPS has its backbone."


def _notes(board: Board, rows: Sequence[Row], brief: bool) -> Iterator[str]:
    if board.overlap is None and any(row.rank and row.learned for row in rows):
        yield "These records do not say whether a scored picture was also trained on."
    if board.overlap:
        kept = "The split is the published one, so rows stay ranked, but it flatters those that learned from it."
        verdict = kept if board.dataset.published_split else "So no row that learned anything is ranked."
        yield f"{board.overlap} of the {board.count} scored pairs share a picture with the training pairs. {verdict}"
    if any(row.deviation for row in rows):
        yield "± is PSNR's standard deviation between seeds."
    if any(row.declared for row in rows):
        yield "What is declared is the user's word, and was not checked."
    if any(row.citation for row in rows):
        yield "Cited rows have no per-image scores, so they are not ranked."
    if any(row.milliseconds is not None for row in rows):
        yield f"Time and peak memory, with the weights, are for {board.timed_on}."
    for row in (row for row in rows if row.mean and row.pool):
        held = {name for run in row.pool for name in run.scores.protocols[board.protocol].mean}
        if uneven := sorted(held - {name.partition(" ")[0] for name in row.mean}):
            yield f"{row.name} has no {', '.join(uneven)}, as its seeds were not all scored by the same code for it."
    for run in (run for row in rows if row.mean for run in row.pool):
        yield from score_notes(run.scores, board.protocol, brief)


def _cells(row: Row, trainings: dict[str, str], metrics: Sequence[str]) -> dict[str, str]:
    scores, psnr = format_scores(row.mean, "" if row.citation else "n/a", metrics), METRICS["psnr"].heading
    source = [row.origin, row.citation, len(row.seeds) > 1 and f"{len(row.seeds)} seeds"]
    if row.declared:
        source.append(f"declared trained on {row.trained_on}" if row.learned else "declared untrained")
    times = {heading: row.training_times.get(machine) for machine, heading in trainings.items()}
    return {
        "#": f"{row.rank or ''}" if row.rank == row.rank_worst else f"{row.rank}–{row.rank_worst}",
        "Method": row.name,
        psnr: scores.pop(psnr),
        "±": f"{row.deviation['psnr']:.2f}" if "psnr" in row.deviation else "",
        GAP: f"{row.gap.mean:+.2f} [{row.gap.low:+.2f}, {row.gap.high:+.2f}]" if row.gap else "",
        **scores,
        "Params": "" if row.parameters is None else f"{row.parameters:,}",
        "ms": format_amount(row.milliseconds),
        "MB": format_amount(row.megabytes),
        **{heading: "" if seconds is None else format_duration(seconds) for heading, seconds in times.items()},
        "Source": ", ".join(part for part in source if part),
        "Trained on": "" if row.rank or row.citation or not row.learned else _history(row),
    }


def to_frame(boards: Sequence[Board]) -> pd.DataFrame:
    """Every figure in full. Each machine has its own column of training times, named for it."""
    several = len({machine for board in boards for machine in board.training_machines}) > 1
    frame = pd.DataFrame(
        {"dataset": board.dataset.name}
        | board.dataset.model_dump(include={"synthetic", "partial", "fingerprint"})
        | board.model_dump(exclude={"dataset", "edition", "training_machines", "rows", "notes"})
        | row.model_dump(exclude={"mean", "seeds", "gap", "deviation", "training_times"})
        | {"training_machine": board.training_machines[0] if row.training_seconds is not None else None}
        | {"seeds": " ".join(map(str, row.seeds))}
        | dict.fromkeys(METRICS)
        | row.mean
        | {f"{metric}_deviation": row.deviation.get(metric) for metric in [*METRICS, *row.mean]}
        | {f"gap_{part}": getattr(row.gap, part, None) for part in ("mean", "low", "high")}
        | {f"training_seconds on {machine}": seconds for machine, seconds in row.training_times.items() if several}
        for board in boards
        for row in board.rows
    )
    if several:
        frame[["training_seconds", "training_machine"]] = None
    return frame.astype(dict.fromkeys(("rank", "rank_worst", "overlap", "parameters", "training_steps"), "Int64"))
