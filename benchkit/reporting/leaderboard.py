"""Evaluations, pooled over seeds and ranked."""

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pandas as pd

from benchkit.data.dataset import Split
from benchkit.errors import BenchkitError
from benchkit.experiments.records import DatasetLabel, Evaluation, Origin
from benchkit.metrics.protocols import METRICS, find_protocol, mean_score
from benchkit.reporting.cells import HEADINGS, format_duration, format_scores, score_notes
from benchkit.reporting.tables import Table, to_csv, to_markdown
from benchkit.storage import Fields, write_file


class Row(Fields):
    rank: int | None
    method: str
    label: str
    origin: Origin
    trained_on: str | None
    seeds: list[int]
    parameters: int
    training_seconds: float | None
    mean: dict[str, float | None]
    psnr_deviation: float | None  # Between seeds.


class Board(Fields):
    """Rows that may be compared: the same images, scored the same way."""

    dataset: DatasetLabel
    split: Split
    protocol: str
    protocol_version: int
    count: int
    rows: list[Row]
    notes: list[str]


def build_boards(evaluations: Sequence[Evaluation], protocol: str) -> list[Board]:
    find_protocol(protocol)

    def comparable(evaluation: Evaluation) -> tuple[str, str, int]:
        return evaluation.dataset.fingerprint, evaluation.split, evaluation.scores.protocols[protocol].version

    groups = groupby(sorted(evaluations, key=comparable), comparable)
    boards = [_board(list(group), protocol) for _, group in groups]
    return sorted(boards, key=lambda board: (board.dataset.name, board.split))


def _board(evaluations: Sequence[Evaluation], protocol: str) -> Board:
    # By seed, so that a copied run folder does not count twice.
    pools: dict[tuple[bool, str], dict[int | None, Evaluation]] = {}
    for evaluation in evaluations:
        pools.setdefault((evaluation.ranked, evaluation.configuration), {})[evaluation.seed] = evaluation

    def psnr(pool: Sequence[Evaluation]) -> float:
        return mean_score([member.scores.protocols[protocol].mean["psnr"] for member in pool]) or 0

    ordered = sorted((list(pool.values()) for pool in pools.values()), key=lambda p: (not p[0].ranked, -psnr(p)))
    ranked = [psnr(pool) for pool in ordered if pool[0].ranked]
    rows = [_row(pool, protocol, ranked.index(psnr(pool)) + 1 if pool[0].ranked else None) for pool in ordered]
    first = evaluations[0]
    return Board(
        dataset=first.dataset,
        split=first.split,
        protocol=protocol,
        protocol_version=first.scores.protocols[protocol].version,
        count=len(first.scores.images),
        rows=rows,
        notes=list(dict.fromkeys(note for each in evaluations for note in score_notes(each.scores, protocol))),
    )


def _row(pool: Sequence[Evaluation], protocol: str, rank: int | None) -> Row:
    means = [member.scores.protocols[protocol].mean for member in pool]
    psnrs = [value for mean in means if (value := mean["psnr"]) is not None and math.isfinite(value)]
    return Row(
        **pool[0].model_dump(include={"method", "label", "origin", "trained_on", "parameters"}),
        rank=rank,
        seeds=sorted(member.seed for member in pool if member.seed is not None),
        training_seconds=mean_score([member.budget.seconds if member.budget else None for member in pool]),
        mean={metric: mean_score([mean[metric] for mean in means]) for metric in METRICS},
        psnr_deviation=statistics.stdev(psnrs) if len(psnrs) == len(pool) > 1 else None,
    )


def board_tables(board: Board) -> Iterator[Table]:
    """The ranked rows, then any others."""
    dataset = f"{board.dataset} {board.dataset.fingerprint[:8]}"
    title = f"{dataset}: {board.count} {board.split} pairs, {board.protocol} protocol"
    numeric = ["#", *HEADINGS.values(), "Params"]
    ranked = [{"#": str(row.rank)} | _cells(row) for row in board.rows if row.rank]
    others = [_cells(row) | {"Trained on": row.trained_on or "unknown"} for row in board.rows if not row.rank]
    notes = board.notes
    if any(row.psnr_deviation is not None for row in board.rows):
        notes = ["± is the standard deviation between seeds.", *notes]
    if ranked:
        yield Table(title, ranked, numeric, [] if others else notes)
    if others:
        yield Table(f"{title}, unranked", others, numeric, ["These weights may have seen these images.", *notes])


def _cells(row: Row) -> dict[str, str]:
    scores = format_scores(row.mean)
    if row.psnr_deviation is not None:
        scores["PSNR"] += f"±{row.psnr_deviation:.2f}"
    source: str = row.origin
    if row.training_seconds is not None:
        source += f", {f'{len(row.seeds)}×' if len(row.seeds) > 1 else ''}{format_duration(row.training_seconds)}"
    return {
        "Method": f"{row.method} {row.label}".strip(),
        **scores,
        "Params": f"{row.parameters:,}",
        "Source": source,
    }


def to_frame(boards: Sequence[Board]) -> pd.DataFrame:
    records = [
        {
            "dataset": board.dataset.name,
            "synthetic": board.dataset.synthetic,
            "fingerprint": board.dataset.fingerprint,
        }
        | board.model_dump(include={"split", "protocol", "protocol_version", "count"})
        | row.model_dump(exclude={"mean", "seeds"})
        | {"seeds": " ".join(map(str, row.seeds))}
        | row.mean
        for board in boards
        for row in board.rows
    ]
    return pd.DataFrame(records).astype({"rank": "Int64"})


def write_leaderboard(boards: Sequence[Board], out: Path) -> list[Path]:
    if not boards:
        raise BenchkitError("there are no scored runs; make one with `benchkit run`, or point --runs at them")
    sections = [to_markdown(table) for board in boards for table in board_tables(board)]
    files = {
        out / "leaderboard.md": "\n".join(["# Leaderboard\n", *sections]),
        out / "leaderboard.csv": to_csv(to_frame(boards)),
    }
    for path, text in files.items():
        write_file(path, text)
    return list(files)
