"""Tables of text, for a terminal, Markdown and CSV. Whatever a cell holds stays plain text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text


class Table(NamedTuple):
    title: str
    rows: list[dict[str, str]]
    numeric: Sequence[str] = ()
    notes: Sequence[str] = ()


def print_table(table: Table) -> None:
    console = Console()
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in table.rows[0]:
        numeric = name in table.numeric
        grid.add_column(name, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    for row in table.rows:
        grid.add_row(*map(Text, row.values()))
    if not console.is_terminal:
        console.width = 10_000  # One line a row, for logs and grep.
    console.print(Text(table.title, style="bold"), grid, sep="\n")
    for note in table.notes:
        console.print(Text(note, style="dim"))
    console.print()


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(text.split()))


def to_markdown(table: Table) -> str:
    names = list(table.rows[0])
    lines = [
        names,
        ["--:" if name in table.numeric else ":--" for name in names],
        *([_escape(cell) for cell in row.values()] for row in table.rows),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"## {_escape(table.title)}", grid, *map(_escape, table.notes)]) + "\n"


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    guarded = frame.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
    return guarded.to_csv(index=False, lineterminator="\n")
