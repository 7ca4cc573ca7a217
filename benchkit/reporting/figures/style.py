"""The look that all charts share, and their files."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from benchkit.models.catalog import methods
from benchkit.storage import replacing

INK = "#22262b"  # A page replaces it with its own text colour.
WIDTH = 5.2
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
_MARKERS = "osD^vPX<>ph"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # Names are users' text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.alpha": 0.12,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "benchkit",
} | dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), INK)


@contextmanager
def styled() -> Iterator[None]:
    """A context or a decorator. Text takes its style when it is made, which for ticks is while saving."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Drawn as a box; a page uses the browser's fonts.
        yield


def new_chart(title: str, subtitle: str, height: float = 3.3) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    figure.suptitle(f"{title}\n", x=0.012, ha="left", fontsize="large", fontweight="bold", linespacing=1.4)
    figure.text(
        0.012,
        1,
        shorten(subtitle, 84),
        va="top",
        fontsize="small",
        transform=figure.transFigure + ScaledTranslation(0, -0.27, figure.dpi_scale_trans),
    )
    return figure, figure.subplots()


def looks(method_names: Sequence[str]) -> list[dict[str, Any]]:
    """A colour and a marker for each series. A method keeps its colour in every chart."""
    known = list(dict.fromkeys([*methods(), *sorted(method_names)]))
    order = [(known.index(name), method_names[:place].count(name)) for place, name in enumerate(method_names)]
    return [
        {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[(index + earlier) % len(_MARKERS)]}
        for index, earlier in order
    ]


def shorten(name: str, length: int = 38) -> str:
    """From the middle, as names that differ mostly do so at their ends."""
    return name if len(name) <= length else f"{name[: length // 3]}…{name[length // 3 - length + 1 :]}"


def add_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    labels = [shorten(name) for name in names]
    columns = 3 if max(map(len, labels)) <= 22 else 2
    figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(labels) // columns))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, columnspacing=1.2, handletextpad=0.4)


def plain_log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def save_figure(figure: Figure, stem: Path, formats: Sequence[str] = ("png", "pdf")) -> list[Path]:
    paths = [stem.with_name(f"{stem.name}.{kind}") for kind in formats]
    for path, kind in zip(paths, formats, strict=True):
        with styled(), replacing(path) as temporary:
            figure.savefig(temporary, format=kind, dpi=160, metadata={"CreationDate": None} if kind == "pdf" else None)
    return paths


def to_svg(figure: Figure) -> str:
    """An element for a page. It scales with its box, and its ink follows the page's theme."""
    text = io.StringIO()
    with styled():
        figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    element = text.getvalue()[text.getvalue().index("<svg") :].replace(INK, "currentColor")
    return re.sub(r' (width|height)="[\d.]+pt"', "", element, count=2)
