"""Tables and charts, put into the pages' templates."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from benchkit.records.speeds import Speed
from benchkit.reporting.boards import Board
from benchkit.reporting.figures.charts import draw_cost
from benchkit.reporting.figures.style import to_svg
from benchkit.reporting.tables.leaderboard import board_tables
from benchkit.reporting.tables.speed import speed_tables
from benchkit.reporting.timings import by_conditions

PHOTOS = "photos.html"

Section = tuple[Board, Sequence[Figure | None]]  # With its charts.


def _charts(figures: Iterable[Figure | None]) -> list[dict[str, object]]:
    """Matplotlib escapes the text in its SVG."""
    return [{"label": figure.get_label(), "svg": Markup(to_svg(figure))} for figure in figures if figure]


def _filled(template: str, **content: object) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return templates.get_template(template).render(content)


def index_page(sections: Sequence[Section], speeds: Sequence[Speed], note: str, links_photos: bool) -> str:
    """The one that is shared, so it holds no photo and no local path."""
    boards = [{"board": each, "tables": [*board_tables(each)], "charts": _charts(charts)} for each, charts in sections]
    machines = [
        {"table": table, "charts": _charts(draw_cost(*group, kind) for kind in ("time", "memory"))}
        for table, group in zip(speed_tables(speeds), by_conditions(speeds).items(), strict=True)
    ]
    return _filled("index.html", note=note, boards=boards, machines=machines, photos=links_photos and PHOTOS)


def photos_page(boards: Sequence[Board]) -> str:
    from benchkit.reporting.page.photos import gallery  # Only photos need PyTorch.

    return _filled("photos.html", sections=[(board, gallery(board)) for board in boards])
