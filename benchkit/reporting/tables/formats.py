"""Tables of text, for a terminal, Markdown, LaTeX and CSV. Whatever a cell holds stays plain text."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, Self

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

Place = Literal["best", "second"]


class Figure(str):
    """A cell with a number, which may stand out, and a tail such as its ±, which never does."""

    number: str
    tail: str
    place: Place | None

    def __new__(cls, number: str, tail: str = "", place: Place | None = None) -> Self:
        figure = super().__new__(cls, number + tail)
        figure.number, figure.tail, figure.place = number, tail, place
        return figure


def _as_figure(cell: str) -> Figure:
    return cell if isinstance(cell, Figure) else Figure(cell)


class Table(NamedTuple):
    title: str
    rows: list[dict[str, str]] | pd.DataFrame  # A cell that a row lacks is empty.
    numeric: Sequence[str] = ()
    notes: Sequence[str] = ()
    expendable: Sequence[str] = ()  # Columns that a narrow terminal leaves out, in this order.
    hints: Sequence[str] = ()  # What to type next, which is no business of a paper's caption.
    spanned: Mapping[str, tuple[str, str]] = {}  # By column, for LaTeX: a heading shared with neighbours, and its own.

    @property
    def cells(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, dtype=object).fillna("")


WRAPPED_WIDTH = 14
COLUMN_CHARACTERS = 58  # About what one of a paper's two columns holds, in small type.
LATEX_HEAD = "% Needs \\usepackage{booktabs,graphicx}.\n"
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_SIGNS = "±pm ×times ∞infty ↑uparrow ↓downarrow →rightarrow ≤leq ≥geq ≈approx \N{SCRIPT SMALL L}ell ✓surd"
_LATEX: dict[str, str] = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "−": "$-$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "–": "--",
    "…": r"\ldots{}",
    "[": "{[}",  # After a row's end, these two would be read as its options.
    "*": "{*}",
} | {character: "\\" + character for character in "&%$#_{}"}
_LATEX |= {each[0]: rf"$\{each[1:]}$" for each in _SIGNS.split()}
_LATEX |= {  # Unicode spells it "lamda".
    unicodedata.lookup(f"GREEK {case} LETTER {name.replace('bda', 'da')}"): rf"$\{name}$"
    for case, names in (("SMALL", _GREEK), ("CAPITAL", _CAPITALS))
    for name in names.split()
}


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
    styles = {"best": "bold", "second": "underline", None: ""}
    for row in cells.to_numpy():
        grid.add_row(*(Text.assemble((f.number, styles[f.place]), f.tail) for f in map(_as_figure, row)))
    console.print(Text(table.title, style="bold"), grid, sep="\n")
    notes = [*table.notes, *table.hints]
    if left_out := ", ".join(table.cells.columns.difference(cells.columns, sort=False)):
        notes.append(f"A wider terminal also shows: {left_out}.")
    for note in notes:
        console.print(Text(note, style="dim"))
    console.print()


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(text.split()))


def _markdown_cell(cell: str) -> str:
    figure = _as_figure(cell)
    form = {"best": "**{}**", "second": "<ins>{}</ins>", None: "{}"}[figure.place]
    return form.format(_markdown(figure.number)) + " " * figure.tail.startswith(" ") + _markdown(figure.tail)


def to_markdown(table: Table) -> str:
    cells = table.cells
    rule = ["--:" if name in table.numeric else ":--" for name in cells]
    headings = (_markdown(name).replace(r"\#", "#") for name in cells.columns)
    lines = [headings, rule, *(map(_markdown_cell, row) for row in cells.to_numpy())]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"## {_markdown(table.title)}", grid, *map(_markdown, [*table.notes, *table.hints])]) + "\n"


def _latex(text: str) -> str:
    words = " ".join(text.split())
    # The braces keep two hyphens from becoming a dash.
    return "-{}".join(
        "".join(_LATEX.get(character, character) for character in part) for part in re.split("-(?=-)", words)
    )


def _latex_numbers(text: str) -> str:
    return _latex(re.sub(r"-(?=[\d∞])", "−", text))


def _latex_column(cells: Sequence[str], is_numeric: bool) -> tuple[str, list[str]]:
    """Its format and its cells. Tails get a column of their own, so that the numbers stay in line."""
    if not is_numeric:
        return "l", [*map(_latex, cells)]
    figures, forms = [*map(_as_figure, cells)], {"best": r"\textbf{%s}", "second": r"\underline{%s}", None: "%s"}
    numbers = [forms[each.place] % _latex_numbers(each.number) for each in figures]
    if not any(each.tail for each in figures):
        return "r", numbers
    gaps = (r"\," * each.tail.startswith(" ") for each in figures)
    tails = (_latex_numbers(each.tail.replace("± ", "±")) for each in figures)
    return "r@{}l", [
        f"{number} & " + (rf"{{\scriptsize{gap}{tail}}}" if tail else "")
        for number, gap, tail in zip(numbers, gaps, tails, strict=True)
    ]


def _latex_headings(table: Table, spans: Mapping[str, int]) -> list[str]:
    def over(count: int, heading: str) -> str:
        return rf"\multicolumn{{{count}}}{{c}}{{{_latex(heading)}}}" if count > 1 else _latex(heading)

    headings = {name: table.spanned.get(name, ("", name)) for name in spans}
    shared, rules, start = [], "", 1
    for heading, names in groupby(spans, lambda name: headings[name][0]):
        count = sum(map(spans.__getitem__, names))
        shared.append(over(count, heading))
        rules += rf"\cmidrule(lr){{{start}-{start + count - 1}}}" * bool(heading)
        start += count
    own = " & ".join(over(count, headings[name][1]) for name, count in spans.items()) + r" \\"
    return [" & ".join(shared) + r" \\", rules, own] if rules else [own]


def _characters(table: Table) -> float:
    """Across the table. A tail is in smaller type."""
    return sum(
        2 + max(len(table.spanned.get(name, ("", name))[1]), *(len(f.number) + 0.7 * len(f.tail) for f in figures))
        for name, figures in ((str(name), map(_as_figure, column)) for name, column in table.cells.items())
    )


def to_latex(table: Table, label: str = "") -> str:
    """A booktabs table, in one of two columns if it fits there, and shrunk if it is wider than its room."""
    columns = {str(name): _latex_column([*column], name in table.numeric) for name, column in table.cells.items()}
    formats, cells = zip(*columns.values(), strict=True)
    kind = "table" if _characters(table) <= COLUMN_CHARACTERS else "table*"
    lines = [
        rf"\begin{{{kind}}}[t]",
        r"\centering",
        rf"\caption{{{_latex(' '.join([f'{table.title}.', *table.notes]))}}}",
        *[rf"\label{{tab:{label}}}"] * bool(label),
        r"\small\setlength{\tabcolsep}{4pt}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(formats)}}}",
        r"\toprule",
        *_latex_headings(table, {name: 1 + ("@" in form) for name, (form, _) in columns.items()}),
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in zip(*cells, strict=True)),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    formula = r"^(?=[=+\-@\t\r])"
    guarded = frame.replace(formula, "'", regex=True).rename(columns=lambda name: re.sub(formula, "'", name))
    return guarded.to_csv(index=False, lineterminator="\n")
