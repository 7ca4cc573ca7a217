"""The leaderboard as one HTML file that needs nothing else."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import torch
from markupsafe import Markup
from matplotlib.figure import Figure
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.files import encode_jpeg
from benchkit.ops import from_float
from benchkit.records.speeds import Speed
from benchkit.reporting.boards import Board
from benchkit.reporting.figures import charts
from benchkit.reporting.figures.examples import MAX_ERROR, find_examples
from benchkit.reporting.figures.style import to_svg
from benchkit.reporting.tables.leaderboard import board_tables
from benchkit.reporting.tables.speed import by_machine, speed_tables
from benchkit.storage import write_file

ROWS_TO_TRY = 5
MARK = b'<meta name="generator" content="benchkit">'
_HEAT = matplotlib.colormaps["magma"]


def _address(picture: Tensor) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_jpeg(from_float(picture, torch.uint8))).decode()


def _heat(error: Tensor) -> Tensor:
    return torch.from_numpy(_HEAT((error / MAX_ERROR).numpy())[..., :3]).permute(2, 0, 1)


def _charts(*figures: Figure | None) -> list[dict[str, str]]:
    """Matplotlib escapes the text in its SVG."""
    return [{"label": figure.get_suptitle(), "svg": Markup(to_svg(figure))} for figure in figures if figure]


def _gallery(board: Board) -> dict[str, Any]:
    """Of the best row whose pictures can be had."""
    problems = []
    for row in [row for row in board.rows if row.pool][:ROWS_TO_TRY]:
        try:
            examples = find_examples(row.pool[0], board.protocol)
        except BenchkitError as error:
            problems.append(str(error))
            continue
        shown = [
            each._asdict()
            | {part: _address(getattr(each, part)) for part in ("before", "after", "target")}
            | {"error": _address(_heat(each.error))}
            for each in examples
        ]
        return {"method": row.name, "examples": shown}
    return {"problem": problems[0]}


def write_page(boards: Sequence[Board], speeds: Sequence[Speed], out: Path, note: str, photos: bool) -> Path:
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
                "tables": list(board_tables(board)),
                "charts": _charts(
                    charts.draw_gaps(board), charts.draw_quality_against_time(board), charts.draw_curves(board)
                ),
                "gallery": _gallery(board) if photos else None,
            }
            for board in boards
        ],
        machines=[
            {"table": table, "charts": _charts(charts.draw_cost(group, "time"), charts.draw_cost(group, "memory"))}
            for table, group in zip(speed_tables(speeds), by_machine(speeds).values(), strict=True)
        ],
        max_error=MAX_ERROR,
        heat=", ".join(matplotlib.colors.to_hex(_HEAT(step / 8)) for step in range(9)),
    )
    write_file(path, page)
    return path
