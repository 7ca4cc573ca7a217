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
    rows: list[dict[str, str]] | pd.DataFrame  # A cell that a row lacks is empty.
    numeric: Sequence[str] = ()
    notes: Sequence[str] = ()
    expendable: Sequence[str] = ()  # Columns that a narrow terminal leaves out, in this order.
    hints: Sequence[str] = ()  # What to type next, which is no business of a paper's caption.

    @property
    def cells(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, dtype=object).fillna("")


WRAPPED_WIDTH = 14
_LATEX: dict[str, str] = {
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
    "–": "--",
    "…": r"\ldots{}",
    "[": "{[}",  # After a row's end, these two would be read as its options.
    "*": "{*}",
} | {character: "\\" + character for character in "&%$#_{}"}


def _longest(column: "pd.Series[str]") -> int:
    return max(len(str(column.name)), column.str.len().max())


def _fitting(table: Table, width: int) -> pd.DataFrame:
    def needs(name: str) -> int:
        return 2 + (_longest(cells[name]) if name in table.numeric else min(_longest(cells[name]), WRAPPED_WIDTH))

    cells = table.cells
    for name in table.expendable:
        if name in cells and sum(map(needs, cells.columns)) - 2 > width:
            cells = cells.drop(columns=name)
    return cells


def print_table(table: Table) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # One line a row, for logs and grep.
    cells = _fitting(table, console.width)
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in cells.columns:
        if name in table.numeric:  # Given a width, Rich does not measure every cell.
            grid.add_column(Text(name), justify="right", no_wrap=True, width=_longest(cells[name]))
        else:
            grid.add_column(Text(name), overflow="fold")
    for row in cells.to_numpy():
        grid.add_row(*map(Text, row))
    console.print(Text(table.title, style="bold"), grid, sep="\n")
    notes = [*table.notes, *table.hints]
    if left_out := ", ".join(table.cells.columns.difference(cells.columns, sort=False)):
        notes.append(f"A wider terminal also shows: {left_out}.")
    for note in notes:
        console.print(Text(note, style="dim"))
    console.print()


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(text.split()))


def to_markdown(table: Table) -> str:
    cells = table.cells.map(_markdown)
    rule = ["--:" if name in table.numeric else ":--" for name in cells]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in [[*cells.columns], rule, *cells.to_numpy().tolist()])
    return "\n\n".join([f"## {_markdown(table.title)}", grid, *map(_markdown, [*table.notes, *table.hints])]) + "\n"


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def to_latex(table: Table) -> str:
    """A booktabs table, shrunk if it is wider than the text."""
    alignment = "".join("r" if name in table.numeric else "l" for name in table.cells)
    tabular = table.cells.map(_latex).rename(columns=_latex).to_latex(index=False, column_format=alignment)
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_latex(' '.join([f'{table.title}.', *table.notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        tabular.rstrip() + "}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    formula = r"^(?=[=+\-@\t\r])"
    guarded = frame.replace(formula, "'", regex=True).rename(columns=lambda name: re.sub(formula, "'", name))
    return guarded.to_csv(index=False, lineterminator="\n")
