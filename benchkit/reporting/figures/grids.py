"""Labelled grids of photos."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from matplotlib.figure import Figure
from torch import Tensor

from benchkit.data.operators import OperatorData
from benchkit.imaging.encodings import convert, convertible
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.sliders import SLIDERS
from benchkit.ops import to_float
from benchkit.ownership import Ledger
from benchkit.reporting.figures.style import render, styled

Rows = Sequence[tuple[str, Sequence[Tensor | None]]]
ERROR_COLOURS, MAX_ERROR = "magma", 30  # The ΔE at the top of an error map's scale.
Difference = Literal["delta_e", "l2"]
_SCALES = {"delta_e": ("ΔE76", MAX_ERROR), "l2": ("L2 distance in RGB", 0.4)}


@styled()
def draw_grid(
    title: str,
    columns: Sequence[str],
    rows: Rows,
    captions: Sequence[Sequence[str]] = (),
    cell_inches: float = 2.4,
    difference: Difference = "delta_e",
) -> Figure:
    """Each row is a label and, for each column, an sRGB (3, H, W) picture, an (H, W) map of differences, or nothing."""
    scale, top = _SCALES[difference]
    shown = [[each for each in pictures if each is not None] for _, pictures in rows]
    heights = [max(each.shape[-2] / each.shape[-1] for each in pictures) for pictures in shown]
    has_errors = any(each.ndim == 2 for each in shown[0])
    width = cell_inches * len(columns) + 0.4 + 0.7 * has_errors
    height = cell_inches * sum(heights) + 0.6 + 0.2 * len(captions)
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(textwrap.fill(title, round(12 * width)))
    grid = figure.subplots(len(rows), len(columns), squeeze=False, height_ratios=heights)
    for cells, (label, pictures) in zip(grid, rows, strict=True):
        cells[0].set_ylabel(label)
        for cell, picture in zip(cells, pictures, strict=True):
            cell.set(xticks=[], yticks=[], frame_on=False)
            if picture is None:
                cell.set_box_aspect(1)
            elif picture.ndim == 3:
                cell.imshow(to_float(picture).permute(1, 2, 0).clamp(0, 1).numpy())
            else:
                mapped = cell.imshow(picture.numpy(), cmap=ERROR_COLOURS, vmin=0, vmax=top)
    for cell, heading in zip(grid[0], columns, strict=True):
        cell.set_title(heading, fontsize="medium")
    for cells, texts in zip(grid, captions, strict=False):
        for cell, text in zip(cells, texts, strict=False):
            cell.set_xlabel(text, fontsize="small")
    if has_errors:
        figure.colorbar(mapped, ax=grid[:, -1], label=scale, extend="max", shrink=0.6, aspect=25)
    return figure


def write_contact_sheet(path: Path, data: OperatorData) -> Path:
    """Five levels of each operator, on the first scene."""
    manifest = data.manifest
    last = manifest.levels - 1
    levels = sorted({0, manifest.levels // 4, manifest.levels // 2, manifest.levels * 3 // 4, last})
    held = InputKind(encoding=manifest.encoding)
    shown = InputKind() if convertible(held, InputKind()) else held
    rows = [
        (name.replace("_", " "), [convert(data.render(manifest.scenes[0], name, n), held, shown) for n in levels])
        for name in SLIDERS
    ]
    title = f"Operator levels of {manifest.scenes[0].name}{' (synthetic)' if manifest.synthetic else ''}"
    columns = [f"level {level}, slider {data.position(level):+.2g}" for level in levels]
    return Ledger().write_beside(path, render(draw_grid(title, columns, rows), "png"))
