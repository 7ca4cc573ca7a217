"""What an audit found, as a table and as a picture."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import torch
from torch import Tensor

from benchkit.data.alignment import grey, resize, scaled
from benchkit.data.audit import DatasetFile, Finding
from benchkit.data.dataset import Dataset
from benchkit.ops import to_float
from benchkit.ownership import Ledger
from benchkit.reporting.figures.grids import draw_grid
from benchkit.reporting.figures.style import render
from benchkit.reporting.tables.formats import Table

LISTED, DRAWN = 10, 4  # Of each kind.
THUMBNAIL_SIDE = 400


def _first_of_each_kind(findings: Sequence[Finding], count: int) -> list[Finding]:
    return [each for _, group in groupby(findings, lambda each: each.kind) for each in list(group)[:count]]


def findings_table(findings: Sequence[Finding]) -> Table:
    listed = _first_of_each_kind(findings, LISTED)
    rows = [{"Kind": f.kind, "Files": ", ".join(map(str, f.suspects)), "Finding": f.detail} for f in listed]
    more = len(findings) - len(listed)
    return Table("Suspects", rows, notes=[f"--json lists these and {more:,} more."] if more else [])


def write_suspects(path: Path, datasets: Sequence[Dataset], findings: Sequence[Finding]) -> Path | None:
    """Each finding's two pictures, and one laid over the other. A changed file has nothing to be compared with."""
    by_name = {dataset.manifest.name: dataset for dataset in datasets}

    def thumbnail(suspect: DatasetFile) -> Tensor:
        pixels = by_name[suspect.dataset].read(suspect.file)
        return to_float(resize(pixels, scaled(pixels.shape[1:], THUMBNAIL_SIDE / max(pixels.shape))))

    rows = []
    for finding in _first_of_each_kind([each for each in findings if each.kind != "changed"], DRAWN):
        first, second = map(thumbnail, finding.suspects)
        red, cyan = _ranks(first), _ranks(resize(second, first.shape[1:]))
        rows.append((f"{finding.kind}\n{finding.name[:24]}", [first, second, torch.cat([red, cyan, cyan])]))
    if not rows:
        return None
    title = f"Suspects in {', '.join(by_name)}: up to {DRAWN} of each kind"
    figure = draw_grid(title, ["First file", "Second file", "Both: grey where they agree"], rows)
    return Ledger().write_beside(path, render(figure, "png"))


def _ranks(image: Tensor) -> Tensor:
    """(1, H, W): each pixel's rank in brightness, which an edit hardly changes."""
    brightness = grey(image)
    return torch.searchsorted(brightness.flatten().sort().values, brightness.contiguous()) / brightness.numel()
