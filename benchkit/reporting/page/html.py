"""Tables and charts, put into the page's template."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from benchkit.errors import BenchkitError
from benchkit.records.speeds import Speed
from benchkit.reporting.boards import Board
from benchkit.reporting.figures.charts import draw_cost
from benchkit.reporting.figures.style import to_svg
from benchkit.reporting.tables.leaderboard import board_tables
from benchkit.reporting.tables.speed import speed_tables
from benchkit.reporting.timings import by_conditions
from benchkit.storage import write_file

MARK = b'<meta name="generator" content="benchkit">'


class Section(NamedTuple):
    board: Board
    charts: Sequence[Figure | None]


def _charts(figures: Iterable[Figure | None]) -> list[dict[str, object]]:
    """Matplotlib escapes the text in its SVG."""
    return [{"label": figure.get_label(), "svg": Markup(to_svg(figure))} for figure in figures if figure]


def _gallery(board: Board) -> dict[str, Any]:
    from benchkit.reporting.page.photos import gallery  # Only photos need PyTorch.

    return gallery(board)


def write_page(sections: Sequence[Section], speeds: Sequence[Speed], out: Path, note: str, photos: bool) -> Path:
    path = out / "index.html"
    if path.exists() and MARK not in path.read_bytes():
        raise BenchkitError(f"{path} is not a page of benchkit's; move it, or choose another --out")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        note=note,
        boards=[
            {
                "board": board,
                "tables": [*board_tables(board)],
                "charts": _charts(charts),
                "gallery": photos and _gallery(board),
            }
            for board, charts in sections
        ],
        machines=[
            {"table": table, "charts": _charts(draw_cost(*group, kind) for kind in ("time", "memory"))}
            for table, group in zip(speed_tables(speeds), by_conditions(speeds).items(), strict=True)
        ],
    )
    write_file(path, page)
    return path
