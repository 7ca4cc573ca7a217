"""The leader's results, as pictures inside a page."""

import base64
from typing import Any

import matplotlib
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.files import encode_jpeg
from benchkit.ops import from_float
from benchkit.reporting.boards import Board
from benchkit.reporting.figures.examples import find_examples
from benchkit.reporting.figures.grids import ERROR_COLOURS, MAX_ERROR
from benchkit.reporting.figures.outputs import Outputs

ROWS_TO_TRY = 5
_HEAT = matplotlib.colormaps[ERROR_COLOURS]


def _address(picture: Tensor) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_jpeg(from_float(picture, torch.uint8))).decode()


def _heat(error: Tensor) -> Tensor:
    return torch.from_numpy(_HEAT((error / MAX_ERROR).numpy())[..., :3]).permute(2, 0, 1)


def gallery(board: Board) -> dict[str, Any]:
    """Of the best row whose pictures can be had, and why those above it have none."""
    problems: list[str] = []
    for row in board.scored[:ROWS_TO_TRY]:
        try:
            examples = find_examples(Outputs(row.pool[0]), board.protocol)
        except BenchkitError as error:
            problems.append(f"No pictures of {row.name}: {error}.")
            continue
        shown = [
            each._asdict()
            | {part: _address(getattr(each, part)) for part in ("before", "after", "target")}
            | {"error": _address(_heat(each.error))}
            for each in examples
        ]
        heat = ", ".join(matplotlib.colors.to_hex(_HEAT(step / 8)) for step in range(9))
        return {"method": row.name, "examples": shown, "heat": heat, "max_error": MAX_ERROR, "problems": problems}
    return {"problems": problems}
