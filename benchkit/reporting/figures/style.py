"""The look that all charts share, and their files."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, compress, count, pairwise
from pathlib import Path
from typing import Any, cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Affine2D, ScaledTranslation
from rich.cells import cell_len

from benchkit.errors import UsageError
from benchkit.models.catalog import methods
from benchkit.reporting.figures.fonts import FAMILY, fit_fonts

Look = dict[str, Any]

INK = "#22262b"  # A page replaces it with its own text colour.
WIDTH = 5.2
LINE = 0.135  # Of a name, in inches.
# Distinct to colour-blind readers when paired with the markers, and visible on white and on near-black.
_COLOURS = (
    "#d55e00",
    "#2b7bd4",
    "#009e73",
    "#c765a0",
    "#d19a00",
    "#3fb1d8",
    "#8c8f94",
    "#8f7ae0",
    "#7fa82e",
    "#b5764a",
)
_MARKERS = (*"osD^vPX<>*", (4, 1, 0))
LOOKS = 2 * len(_COLOURS) * len(_MARKERS)
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # Names are users' text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.alpha": 0.12,
    "lines.markersize": 5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "benchkit",
} | dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), INK)


@contextmanager
def styled() -> Iterator[None]:
    """A context or a decorator. Text takes its style when it is made, which for ticks is while saving."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `fit_fonts` tells, and a page has the browser's.
        yield


def wrap(text: str, width: int) -> str:
    """Names that differ may do so anywhere, so none is ever cut. A CJK character is two wide."""
    return textwrap.fill(text, width * len(text) // max(1, cell_len(text)) or width, break_on_hyphens=False)


def count_lines(text: str) -> int:
    return text.count("\n") + 1


def text_width(text: str, points: float, family: Sequence[str] = (FAMILY,)) -> float:
    """In inches. A wide character is allowed a whole em, as its font is not known until the figure is saved."""
    font = FontProperties(family=[*family], size=points)
    lines = ("".join(each if cell_len(each) < 2 else "—" for each in line) for line in text.split("\n"))
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines) / 72


class Chart:
    """Laid out from the top, in inches. A layout engine would take seconds over a few hundred names."""

    def __init__(self, title: str, subtitle: str) -> None:
        self.figure, self.depth = Figure(), 0.08
        self.figure.set_label(title)
        self.boxes: dict[Axes, tuple[float, float, float]] = {}
        # To the right of and below the top left corner, whatever the height will be.
        corner = ScaledTranslation(0, 1, cast(Affine2D, self.figure.transFigure))
        self.inches = Affine2D().scale(1, -1) + self.figure.dpi_scale_trans + corner
        self.paragraph(title, points=11, weight="bold")
        self.paragraph(subtitle)

    def paragraph(self, text: str, points: float = 7.5, weight: str = "normal") -> None:
        text = wrap(text, round((620 if weight == "normal" else 530) / points))
        self.figure.text(0.06, self.depth, text, transform=self.inches, va="top", size=points, weight=weight)
        self.depth += points / 60 * count_lines(text) + 0.04

    def axes(self, height: float, left: float = 0.8) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self.boxes[axes] = left, self.depth + 0.1 + height, height
        self.depth += height + 0.6
        return axes

    def named_rows(self, names: Sequence[str]) -> tuple[Axes, list[float]]:
        """Axes with these names down their side, and the place of each. An empty name takes little room."""
        labels = [wrap(name, 32) for name in names]
        edges = [0, *accumulate(0.06 + LINE * count_lines(label) if label else 0.02 for label in labels)]
        places = [(top + bottom) / 2 for top, bottom in pairwise(edges)]
        left, top = (
            0.3 + 0.068 * max(cell_len(line) for label in labels for line in label.split("\n")),
            self.depth + 0.1,
        )
        for place, label in compress(zip(places, labels, strict=True), labels):
            self.figure.text(left - 0.08, top + place, label, transform=self.inches, ha="right", va="center", size=8)
        axes = self.axes(edges[-1], left)
        axes.set(yticks=[], ylim=(edges[-1], 0))
        named, across = [*compress(places, labels)], axes.get_yaxis_transform()
        axes.hlines(named, 0, 1, transform=across, color=INK, alpha=0.12, linewidth=0.8)
        return axes, places

    def key(self, names: Sequence[str], looks: Sequence[Look]) -> None:
        labels = [wrap(name, 33) for name in names]
        columns = 3 if max(map(cell_len, labels)) <= 20 else 2
        for number, (label, look) in enumerate(zip(labels, looks, strict=True)):
            left = 0.2 + number % columns * (WIDTH - 0.1) / columns
            self.figure.add_artist(Line2D([left], [self.depth + 0.06], transform=self.inches, **look))
            self.figure.text(left + 0.14, self.depth, label, transform=self.inches, va="top", size=8)
            if number % columns == columns - 1 or number == len(labels) - 1:
                self.depth += 0.04 + LINE * max(map(count_lines, labels[number - number % columns : number + 1]))
        self.depth += 0.08

    def finish(self, missing: Sequence[str], reason: str) -> Figure:
        if missing:
            self.paragraph(f"Not shown ({reason}): {'; '.join(missing)}.")
        self.figure.set_size_inches(WIDTH, self.depth)
        for axes, (left, bottom, height) in self.boxes.items():
            width = WIDTH - left - 0.2
            axes.set_position((left / WIDTH, 1 - bottom / self.depth, width / WIDTH, height / self.depth))
        return self.figure


def looks(method_names: Sequence[str]) -> list[Look]:
    """The first LOOKS all differ. A built-in method's first series keeps its look from chart to chart."""
    kept = {method_names.index(name): number for number, name in enumerate(methods()) if name in method_names[:LOOKS]}
    free = (number for number in count() if number not in kept.values())
    return [_look(kept[place] if place in kept else next(free)) for place in range(len(method_names))]


def _look(number: int) -> Look:
    """Colours and markers go round together, and their counts have no common factor. The second lap is hollow."""
    fill = "full" if number % LOOKS < LOOKS / 2 else "none"
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)], "fillstyle": fill}


def plain_log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def render(figure: Figure, kind: str, dpi: float = 160, about: str | None = None) -> bytes:
    """As a "png" or "pdf" file, which keeps `about` among its properties."""
    content = io.BytesIO()
    metadata = {"CreationDate": None, "Subject": about} if kind == "pdf" else {"Description": about}
    with styled(), matplotlib.rc_context(fit_fonts(figure)):
        figure.savefig(content, format=kind, dpi=dpi, metadata=metadata)
    return content.getvalue()


def file_kind(path: Path) -> str:
    if (kind := path.suffix.lower()[1:]) not in ("pdf", "png"):
        raise UsageError(f"{path} is no figure's name; end it with .pdf or .png")
    return kind


def figure_files(figure: Figure, stem: Path) -> dict[Path, bytes]:
    return {stem.with_name(f"{stem.name}.{kind}"): render(figure, kind) for kind in ("png", "pdf")}


def to_svg(figure: Figure) -> str:
    """An element for a page. It scales with its box, and its ink follows the page's theme."""
    text, no_metadata = io.StringIO(), dict.fromkeys(("Date", "Creator", "Format", "Type"))
    with styled():
        figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)
    element = text.getvalue()[text.getvalue().index("<svg") :].replace(INK, "currentColor")
    return re.sub(r' (width|height)="[\d.]+pt"', "", element, count=2)
