"""Tables and charts, put into the page's template."""

from collections.abc import Iterable, Sequence
from pathlib import Path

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

Section = tuple[Board, Sequence[Figure | None]]  # With its charts.


def _charts(figures: Iterable[Figure | None]) -> list[dict[str, object]]:
    """Matplotlib escapes the text in its SVG."""
    return [{"label": figure.get_label(), "svg": Markup(to_svg(figure))} for figure in figures if figure]


def write_page(sections: Sequence[Section], speeds: Sequence[Speed], out: Path, note: str, photos: bool) -> Path:
    path = out / "index.html"
    if path.exists() and MARK not in path.read_bytes():
        raise BenchkitError(f"{path} is not a page of benchkit's; move it, or choose another --out")
    if photos:
        from benchkit.reporting.page.photos import gallery  # Only photos need PyTorch.
    boards = [
        {"board": each, "tables": [*board_tables(each)], "charts": _charts(charts), "gallery": photos and gallery(each)}
        for each, charts in sections
    ]
    machines = [
        {"table": table, "charts": _charts(draw_cost(*group, kind) for kind in ("time", "memory"))}
        for table, group in zip(speed_tables(speeds), by_conditions(speeds).items(), strict=True)
    ]
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    write_file(path, templates.get_template("page.html").render(note=note, boards=boards, machines=machines))
    return path
