"""`study create`: photos drawn at random, and each row's result on them."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.errors import UsageError
from benchkit.imaging.files import encode_png
from benchkit.ops import from_float, to_float
from benchkit.progress import note, track
from benchkit.reporting.choosing import Choice
from benchkit.reporting.figures.shown import common_board, one_seed, outputs_of
from benchkit.study.design import Photo, Row, Study, create_study

USUAL_PHOTOS = 100
LONGEST_SIDE = 2048


def _for_a_screen(pixels: Tensor) -> bytes:
    """(3, H, W) -> an 8-bit PNG without metadata, whatever the result's own format was."""
    image, scale = to_float(pixels)[None], LONGEST_SIDE / max(pixels.shape[1:])
    if scale < 1:
        size = [max(1, round(side * scale)) for side in pixels.shape[1:]]
        image = F.interpolate(image, size, mode="bicubic", antialias=True)
    return encode_png(from_float(image[0], torch.uint8))


def render_study(
    folder: Path, choices: Sequence[Choice], photos: int | None, seed: int, dataset: str | None, split: str | None
) -> Study:
    """No score has a say in which photos are drawn, nor in which of a row's seeds is shown."""
    board = common_board(choices, dataset, split, None)
    rows = [one_seed(choice, board, None) for choice in choices]
    sources, run = [*map(outputs_of, rows)], rows[0].run
    groups = dict(zip(run.scores.images, run.groups or range(board.count), strict=True))
    if (photos or 0) > len(groups):
        raise UsageError(f"only {len(groups)} photos were scored; ask for no more with --photos")
    names = random.Random(seed).sample(sorted(groups), photos or min(USUAL_PHOTOS, len(groups)))

    ties = []

    def pictures(name: str) -> list[bytes]:
        pixels, target = sources[0].dataset.read_pair(sources[0].pairs[name])
        results = [_for_a_screen(source.output(name, pixels, target)) for source in sources]
        if len({*results}) < len(results):
            ties.append(name)
        return [_for_a_screen(sources[0].as_seen(pixels)), *results]

    design = Study(
        dataset=board.dataset,
        split=board.split,
        rows=[Row(label=row.label, run=row.run.folder.name, is_ranked=row.is_ranked) for row in rows],
        photos=[Photo(name=name, group=groups[name]) for name in names],
    )
    study = create_study(folder, design, map(pictures, track(names, "Rendering", len(names))))
    if ties:
        note(f"On {len(ties)} of the photos, such as {ties[0]!r}, rows with the very same result will split its votes.")
    return study
