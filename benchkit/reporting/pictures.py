"""Labelled grids of photos."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from torch import Tensor

from benchkit.data.dataset import Dataset
from benchkit.data.operators import OperatorData
from benchkit.experiments.run import Result
from benchkit.imaging.encodings import InputKind, convert, convertible
from benchkit.imaging.files import read_image
from benchkit.imaging.sliders import SLIDERS
from benchkit.ops import to_float
from benchkit.storage import replacing

CELL_INCHES = 2.6


def write_grid(path: Path, title: str, columns: Sequence[str], rows: Sequence[tuple[str, Sequence[Tensor]]]) -> None:
    """Each row is a label and one sRGB (3, H, W) picture for each column."""
    heights = [pictures[0].shape[1] / pictures[0].shape[2] for _, pictures in rows]
    size = (CELL_INCHES * len(columns) + 0.3, CELL_INCHES * sum(heights) + 0.6)
    figure = Figure(figsize=size, dpi=120, layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.subplots(len(rows), len(columns), squeeze=False, height_ratios=heights)
    for cells, (label, pictures) in zip(grid, rows, strict=True):
        cells[0].set_ylabel(label, parse_math=False)
        for cell, picture in zip(cells, pictures, strict=True):
            cell.imshow(to_float(picture).permute(1, 2, 0).clamp(0, 1).numpy())
            cell.set(xticks=[], yticks=[], frame_on=False)
    for cell, heading in zip(grid[0], columns, strict=True):
        cell.set_title(heading, fontsize="medium", parse_math=False)
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:])


def write_before_after(path: Path, dataset: Dataset, result: Result) -> None:
    """The best, median and worst image of a run that kept its outputs."""
    evaluation, _, outputs = result
    assert outputs is not None
    psnrs = [value or 0 for value in evaluation.scores.protocols["standard"].per_image["psnr"]]
    ordered = sorted(zip(psnrs, dataset.divide(evaluation.split)[1], strict=True), key=lambda each: each[0])
    rows = []
    for label, (psnr, pair) in {
        "best": ordered[-1],
        "median": ordered[len(ordered) // 2],
        "worst": ordered[0],
    }.items():
        before, target = dataset.read_pair(pair)
        rows.append((f"{label}, {psnr:.1f} dB", [before, read_image(outputs / f"{pair.name}.png"), target]))
    title = f"{evaluation.method} on {evaluation.dataset}, {evaluation.split} split"
    write_grid(path, title, ["Before", "After", "Target"], rows)


def write_contact_sheet(path: Path, data: OperatorData) -> None:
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
    write_grid(path, title, [f"level {level}, slider {data.position(level):+.2g}" for level in levels], rows)
