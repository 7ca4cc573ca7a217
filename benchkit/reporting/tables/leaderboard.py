"""Boards as tables, and as the files of `report leaderboard`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from benchkit.reporting.boards import Board, Row
from benchkit.reporting.figures.charts import draw_gaps, draw_quality_against_time
from benchkit.reporting.figures.style import save_figure
from benchkit.reporting.ranking import MIN_IMAGES
from benchkit.reporting.tables.formats import Table, to_csv, to_latex, to_markdown
from benchkit.reporting.tables.numbers import HEADINGS, format_amount, format_duration, format_scores
from benchkit.storage import folder_name, write_file

GAP = "To the leader"
NUMERIC = ("#", "±", GAP, *HEADINGS.values(), "Params", "ms", "MB")
EXPENDABLE = ("ΔE00", "MB", "Params", GAP, "ms")


def board_tables(board: Board, note: str = "") -> Iterator[Table]:
    """The ranked and the cited rows, then any others."""

    def table(title: str, rows: list[dict[str, str]], notes: list[str]) -> Table:
        filled = [name for name in rows[0] if any(row[name] for row in rows)]
        return Table(title, [{name: row[name] for name in filled} for row in rows], NUMERIC, notes, EXPENDABLE)

    main = [{"#": f"{'=' * row.tied}{row.rank or ''}"} | _cells(row) for row in board.rows if row.rank or row.citation]
    others = [
        _cells(row) | {"Trained on": row.trained_on or "unknown"}
        for row in board.rows
        if not (row.rank or row.citation)
    ]
    notes = [note] * bool(note) + list(_notes(board))
    if main:
        yield table(board.title, main, notes)
    if others:
        yield table(
            f"{board.title}, unranked", others, ["These weights may have seen these images.", *notes * (not main)]
        )


def _notes(board: Board) -> Iterator[str]:
    if any(row.gap for row in board.rows):
        yield "Brackets hold the 95% interval of a paired bootstrap over the images; = marks a tie with the leader."
        if any(row.seeds for row in board.ranked):
            yield "It leaves out the luck of training, which only more seeds can show."
    elif len(board.ranked) > 1 and board.count < MIN_IMAGES:
        yield f"Under {MIN_IMAGES} images cannot show whether a difference is real."
    if any(row.deviation for row in board.rows):
        yield "± is PSNR's standard deviation between seeds."
    if any(row.citation for row in board.rows):
        yield "Cited rows have no per-image scores, so they are not ranked."
    if board.timed_on:
        yield f"Time and peak memory are for {board.timed_on}."
        if any(row.milliseconds is None and row.parameters for row in board.ranked):
            yield "`benchkit speed` without --method times the other built-in models."
    if any(row.mean["psnr"] == math.inf for row in board.ranked):
        yield "Ranks rest on the images whose PSNR is finite in every row, if there are any."
    yield from board.notes


def _cells(row: Row) -> dict[str, str]:
    scores = format_scores(row.mean, absent="" if row.citation else "n/a")
    source = f"cited, {row.citation}" if row.citation else str(row.origin)
    if row.training_seconds is not None:
        source += f", {f'{len(row.seeds)}×' if len(row.seeds) > 1 else ''}{format_duration(row.training_seconds)}"
    return {
        "Method": row.name,
        "PSNR": scores.pop("PSNR"),
        "±": f"{row.deviation['psnr']:.2f}" if "psnr" in row.deviation else "",
        GAP: f"{row.gap.mean:+.2f} [{row.gap.low:+.2f}, {row.gap.high:+.2f}]" if row.gap else "",
        **scores,
        "Params": "" if row.parameters is None else f"{row.parameters:,}",
        "ms": format_amount(row.milliseconds),
        "MB": format_amount(row.megabytes),
        "Source": source,
    }


def to_frame(boards: Sequence[Board]) -> pd.DataFrame:
    records = [
        {"dataset": board.dataset.name}
        | board.dataset.model_dump(include={"synthetic", "partial", "fingerprint"})
        | board.model_dump(include={"split", "protocol", "protocol_version", "count", "timed_on"})
        | row.model_dump(exclude={"mean", "seeds", "gap", "deviation"})
        | {"seeds": " ".join(map(str, row.seeds))}
        | row.mean
        | {f"{metric}_deviation": row.deviation.get(metric) for metric in row.mean}
        | {f"gap_{part}": getattr(row.gap, part, None) for part in ("mean", "low", "high")}
        for board in boards
        for row in board.rows
    ]
    return pd.DataFrame(records).astype(dict.fromkeys(("rank", "parameters", "training_steps"), "Int64"))


def file_stem(kind: str, board: Board) -> str:
    return folder_name(kind, board.dataset.name, board.dataset.fingerprint[:8], board.split, board.protocol)


def write_leaderboard(boards: Sequence[Board], out: Path, note: str = "") -> list[Path]:
    tables = [table for board in boards for table in board_tables(board, note)]
    texts = {
        out / "leaderboard.md": "\n".join(["# Leaderboard\n", *map(to_markdown, tables)]),
        out / "leaderboard.csv": to_csv(to_frame(boards).assign(**{"note": note} if note else {})),
        out / "leaderboard.tex": "\n".join(["% Needs \\usepackage{booktabs,graphicx}.\n", *map(to_latex, tables)]),
    }
    for path, text in texts.items():
        write_file(path, text)
    files = list(texts)
    for board in boards:
        for kind, draw in {"gaps": draw_gaps, "quality-time": draw_quality_against_time}.items():
            if figure := draw(board):
                files += save_figure(figure, out / file_stem(kind, board))
    return files
