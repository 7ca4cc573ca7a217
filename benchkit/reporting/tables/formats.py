"""Tables of text, for a terminal, Markdown, LaTeX and CSV. Whatever a cell holds stays plain text."""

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
    expendable: Sequence[str] = ()  # Columns that a narrow terminal leaves out, in this order.


WRAPPED_WIDTH = 14
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "Δ": r"$\Delta$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "∞": r"$\infty$",
    "[": "{[}",  # After a row's end, these two would be read as its options.
    "*": "{*}",
} | {character: "\\" + character for character in "&%$#_{}"}


def _fitting(table: Table, width: int) -> list[str]:
    def needs(name: str) -> int:
        longest = max(len(name), *(len(row[name]) for row in table.rows))
        return 2 + (longest if name in table.numeric else min(longest, WRAPPED_WIDTH))

    names = list(table.rows[0])
    for name in table.expendable:
        if name in names and sum(map(needs, names)) - 2 > width:
            names.remove(name)
    return names


def print_table(table: Table) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # One line a row, for logs and grep.
    names = _fitting(table, console.width)
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        numeric = name in table.numeric
        grid.add_column(name, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(row[name]) for name in names))
    console.print(Text(table.title, style="bold"), grid, sep="\n")
    left_out = [name for name in table.rows[0] if name not in names]
    for note in [*table.notes, *[f"A wider terminal also shows: {', '.join(left_out)}."] * bool(left_out)]:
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


def to_latex(table: Table) -> str:
    """A booktabs table, shrunk if it is wider than the text."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))

    heading, *rows = (
        " & ".join(map(escape, cells)) + r" \\" for cells in (table.rows[0], *(row.values() for row in table.rows))
    )
    alignment = "".join("r" if name in table.numeric else "l" for name in table.rows[0])
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{escape(' '.join([f'{table.title}.', *table.notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    guarded = frame.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
    return guarded.to_csv(index=False, lineterminator="\n")
