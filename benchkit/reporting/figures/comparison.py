"""`report compare`: which photos and places are shown. No rule here can favour a row."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from benchkit.errors import UsageError, nearest
from benchkit.metrics.protocols import BUILT_IN, USERS_DECIMALS, Metric
from benchkit.ops import to_float
from benchkit.ownership import Ledger
from benchkit.progress import note, track
from benchkit.reporting.boards import Board
from benchkit.reporting.choosing import Choice
from benchkit.reporting.figures.outputs import Outputs
from benchkit.reporting.figures.plate import PAGE_HEIGHT, Photo, Plate, Score, Zoom
from benchkit.reporting.figures.shown import Shown, common_board, one_seed, outputs_of
from benchkit.reporting.figures.style import file_kind, render

MOST_PHOTOS = 3  # Unless more are asked for.
USUAL_METRICS = ("psnr", "ssim")
STEPS_A_SIDE, STEPS_A_ZOOM = 32, 8  # A zoom that is not given covers a quarter of the shorter side.


class Request(NamedTuple):
    images: Sequence[str] = ()
    photos: int | None = None
    zooms: Sequence[str] = ()
    metrics: Sequence[str] = ()
    seed: int | None = None
    dataset: str | None = None
    split: str | None = None
    protocol: str | None = None
    width: float = 6.875


def _metrics(rows: Sequence[Shown], protocol: str, asked: Sequence[str]) -> dict[str, Metric]:
    scores = [row.run.scores.protocols[protocol] for row in rows]
    for name in scores[0].per_group.keys() & {*asked}:
        raise UsageError(f"{name} belongs to groups, so no single photo has it; choose another --metric")
    means = [{name: each.mean[name] for name in each.per_image} for each in scores]
    known = [name for name in means[0] if all(each.get(name) is not None for each in means)]
    if not known:
        raise UsageError("the rows have no metric in common; repeat their `run` or `score` with the same --metric")
    for name in asked:
        if name not in known:
            raise UsageError(f"not every row has a score for {name!r}; choose from {', '.join(known)}")
    metrics = {}
    for name in asked or [name for name in USUAL_METRICS if name in known] or known[: len(USUAL_METRICS)]:
        first, *others = (row.run.scores.users_metrics.get(name) for row in rows)
        if any(other != first for other in others):
            raise UsageError(f"the code of {name} changed between these rows; score them again with --metric {name}")
        metrics[name] = (
            Metric(name.partition(":")[2], name, USERS_DECIMALS, first.higher_is_better) if first else BUILT_IN[name]
        )
    return metrics


def _named(words: Sequence[str], names: Sequence[str], board: Board) -> list[str]:
    """A file's name stands for its pair's."""
    found = [word if word in names else word.removesuffix(Path(word).suffix) for word in words]
    for word, name in zip(words, found, strict=True):
        if name not in names:
            guess = nearest(word, names)
            remedy = f"did you mean {guess!r}?" if guess else f"name one such as {names[0]!r}"
            raise UsageError(f"{word!r} is not among the {board.split} pairs of {board.dataset.name}; {remedy}")
    return found


def typical(psnrs: dict[str, float], count: int) -> list[str]:
    """The middle photo of each of `count` equal shares, from the easiest to the hardest."""
    order = sorted(psnrs, key=lambda name: (-psnrs[name], name))
    return [order[(2 * share + 1) * len(order) // (2 * count)] for share in range(count)]


def detailed_places(target: Tensor) -> list[Zoom]:
    """The two squares of a (3, H, W) picture, apart from each other, in which it has the most edges."""
    step = max(1, min(target.shape[1:]) // STEPS_A_SIDE)
    grey = F.avg_pool2d(to_float(target).mean(0, keepdim=True), max(1, step // 4))  # Grain is no detail.
    edges = grey.diff(dim=1)[:, :, 1:].abs() + grey.diff(dim=2)[:, 1:].abs()
    cells = F.adaptive_avg_pool2d(edges, (target.shape[1] // step, target.shape[2] // step))
    detail, places = F.avg_pool2d(cells, STEPS_A_ZOOM, stride=1)[0], []
    for _ in range(2):
        y, x = divmod(int(detail.argmax()), detail.shape[1])
        places.append(Zoom(x * step, y * step, STEPS_A_ZOOM * step, STEPS_A_ZOOM * step))
        detail[max(0, y - STEPS_A_ZOOM) : y + STEPS_A_ZOOM + 1, max(0, x - STEPS_A_ZOOM) : x + STEPS_A_ZOOM + 1] = -1
    return sorted(places)


def _parse_zooms(texts: Sequence[str]) -> list[Zoom] | None:
    """None where they are to be found."""
    if {*texts} == {"none"}:
        return []
    for text in texts:
        if not re.fullmatch(r"\d+,\d+(,0*[1-9]\d*){2}", text.replace(" ", "")):
            raise UsageError(f"--zoom {text} is no box; write X,Y,W,H in pixels from the top left, as in 120,40,96,64")
    return [Zoom(*map(int, text.replace(" ", "").split(","))) for text in texts] or None


def _photos(outputs: Outputs, names: Sequence[str], request: Request) -> list[Photo]:
    """Zooms are dealt to named photos in order, if each can have as many. Otherwise every photo has them all."""
    given, photos = _parse_zooms(request.zooms), []
    for number, name in enumerate(names):
        target = outputs.dataset.read(outputs.pairs[name].target)
        (height, width), zooms = target.shape[1:], detailed_places(target) if given is None else given
        if given and request.images and len(given) % len(names) == 0:
            zooms = given[number * (share := len(given) // len(names)) :][:share]
        for zoom in zooms:
            if zoom.x + zoom.width > width or zoom.y + zoom.height > height:
                box = ",".join(map(str, zoom))
                raise UsageError(f"--zoom {box} reaches outside {name}, which is {width}×{height}; move or shrink it")
        photos.append(Photo(name, width, height, zooms))
    return photos


def _lay_out(rows: Sequence[Shown], board: Board, metrics: Sequence[Metric], request: Request) -> Plate:
    headings = ["Input", *(row.label + "†" * (not row.is_ranked) for row in rows)]
    has_targets = rows[0].run.scores.has_targets
    headings += ["Target"] * has_targets
    outputs, names = Outputs(rows[0].run), rows[0].run.scores.images
    own = [dict(zip(row.run.scores.images, row.run.scores.psnrs(board.protocol), strict=True)) for row in rows]
    psnrs = {name: math.fsum(each[name] for each in own) if has_targets else 0 for name in names}
    if request.images and request.photos:
        raise UsageError("--image names the photos and --photos has them picked; give only one")
    if (request.photos or 0) > len(names):
        raise UsageError(f"only {len(names)} photos were scored; ask for no more with --photos")
    counts = [request.photos] if request.photos else range(min(MOST_PHOTOS, len(names)), 0, -1)
    for shown in [_named(request.images, names, board)] if request.images else (typical(psnrs, n) for n in counts):
        photos = _photos(outputs, shown, request)
        plate = Plate(headings, photos, [metric.heading for metric in metrics], request.width)
        if plate.height <= PAGE_HEIGHT:
            return plate
    note(f"The figure is {plate.height:.1f} inches tall, and a page has about {PAGE_HEIGHT:g}; show fewer photos.")
    return plate


def _printed(values: Sequence[float], metric: Metric) -> list[Score]:
    """All that are printed like the best are bold, unless that is every one or the metric has no direction."""
    texts = [f"{value:.{metric.decimals}f}".replace("inf", "∞") for value in values]
    best = texts[np.argmax(values) if metric.higher_is_better else np.argmin(values)]
    return [(text, text == best and len({*texts}) > 1 and metric.higher_is_better is not None) for text in texts]


def _caption(rows: Sequence[Shown], board: Board, metrics: Sequence[Metric], plate: Plate, request: Request) -> str:
    scores, count = " / ".join(metric.heading for metric in metrics), len(plate.photos)
    lines = [f"Results on {board.dataset}, with each photo's {scores} ({board.protocol} protocol; the best in bold)."]
    order, source = "ranked by the mean PSNR of the methods shown", "target"
    if not rows[0].run.scores.has_targets:
        order, source = "in the order of their names", "input"
    if not request.images and count < board.count:
        share = "the middle one" if count == 1 else f"the middle one of each of {count} equal shares"
        lines += [f"Of the {board.count} scored photos, {order}, we show {share}."]
    if not request.zooms:
        lines += [f"Insets enlarge the {source}'s two most detailed places."]
    for seed in sorted({row.run.seed or 0 for row in rows if row.has_other_seeds}):
        labels = (row.label for row in rows if row.has_other_seeds and row.run.seed == seed)
        lines += [f"Seed {seed} is shown for {', '.join(labels)}."]
    if any(row.run.folds for row in rows):
        lines += ["Each photo is enhanced by the fold that did not train on it."]
    if not all(row.is_ranked for row in rows):
        lines += ["† May have been trained on these photos."]
    return " ".join(lines)


def write_comparison(choices: Sequence[Choice], request: Request, out: Path) -> dict[str, Any]:
    """Returns what the figure shows, with a caption that states every rule."""
    kind, board = file_kind(out), common_board(choices, request.dataset, request.split, request.protocol)
    rows = [one_seed(choice, board, request.seed) for choice in choices]
    if request.seed is not None and all(row.run.seed != request.seed for row in rows):
        raise UsageError(f"no row has seed {request.seed}; leave out --seed")
    metrics = _metrics(rows, board.protocol, request.metrics)
    plate, sources = _lay_out(rows, board, [*metrics.values()], request), [*map(outputs_of, rows)]
    panels, first = [], sources[0]
    for photo in track(plate.photos, "Drawing", len(plate.photos)):
        pixels, target = first.dataset.read_pair(first.pairs[photo.name])
        scores = [
            _printed([row.score(board.protocol, name, photo.name) for row in rows], metric)
            for name, metric in metrics.items()
        ]
        results = [
            plate.panel(photo, source.output(photo.name, pixels, target), own)
            for source, *own in zip(sources, *scores, strict=True)
        ]
        panels.append([plate.panel(photo, first.as_seen(pixels)), *results])
        panels[-1] += [plate.panel(photo, target)] * first.evaluation.scores.has_targets
    caption = _caption(rows, board, [*metrics.values()], plate, request)
    Ledger().write({out: render(plate.draw(panels, kind), kind, plate.dpi, caption)})
    return {
        "dataset": board.dataset,
        "split": board.split,
        "protocol": board.protocol,
        "caption": caption,
        "inches": [plate.width, round(plate.height, 3)],
        "images": [{"name": photo.name, "zooms": photo.zooms} for photo in plate.photos],
        "rows": [
            {"label": row.label, "path": row.run.folder.resolve(), "seed": row.run.seed, "ranked": row.is_ranked}
            | {"scores": {m: [row.score(board.protocol, m, each.name) for each in plate.photos] for m in metrics}}
            for row in rows
        ],
    }
