"""Photos side by side over their zoomed insets, laid out in inches for a paper's page."""

import math
import re
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea
from matplotlib.patches import Rectangle
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops import from_float, to_float
from benchkit.reporting.figures.style import count_lines, styled, text_width

PAGE_HEIGHT = 8.0  # What a page's text leaves above a caption.
LEAST_CELL, GAP = 0.8, 0.025
POINTS, LINE = 8, 0.125
SERIF = ("STIXGeneral", "DejaVu Sans")  # Like Times. Both come with Matplotlib.
BOX_COLOURS = ("#ff3b30", "#00b8f0", "#ffd60a", "#34c759")
PIXELS, LEAST_DPI, MOST_DPI = 4e6, 300, 600  # Pictures are stored without loss, at about 2 bytes a pixel.


class Zoom(NamedTuple):
    """In a photo's pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int


class Photo(NamedTuple):
    name: str
    width: int
    height: int
    zooms: list[Zoom]


Score = tuple[str, bool]  # As it is printed, and whether it is the best.


class Panel(NamedTuple):
    """Pictures are 8-bit (3, H, W)."""

    picture: Tensor
    insets: list[Tensor]
    scores: Sequence[Score] = ()


class Plate:
    """Each photo has a panel under each heading, on one line or, where they would be too small, on several."""

    def __init__(self, headings: Sequence[str], photos: Sequence[Photo], metrics: Sequence[str], width: float) -> None:
        self.photos, self.width = photos, width
        self.lines = math.ceil(len(headings) / max(1, (width + GAP) // (LEAST_CELL + GAP)))
        self.columns = math.ceil(len(headings) / self.lines)
        self.cell = (width + GAP) / self.columns - GAP
        self.headings = [self._fitted(heading) for heading in headings]
        # Scores go as many to a line as fit, and the target names them in the same places.
        widest = [max(name, "00.00", key=len) for name in metrics]
        fitting = (n for n in range(len(metrics), 1, -1) if all(map(self._fits, _joined(widest, n))))
        self.scores_a_line, self.metrics = next(fitting, 1), metrics
        self.tops, self.height = self._stack()
        self.dpi = round(min(max(math.sqrt(PIXELS / (width * self.height)), LEAST_DPI), MOST_DPI))

    def _fits(self, text: str) -> bool:
        return text_width(text, POINTS, SERIF) <= self.cell - GAP

    def _fitted(self, text: str) -> str:
        """Broken after a space or a joining mark, and within a word only if that is too long by itself."""
        lines = [""]
        for word in re.split(r"(?<=[ _/:=-])", text):
            for piece in [word] if self._fits(word.rstrip()) else word:
                if not self._fits((lines[-1] + piece).rstrip()):
                    lines.append("")
                lines[-1] += piece
        return "\n".join(line.strip() for line in lines)

    def _picture_height(self, photo: Photo) -> float:
        return self.cell * photo.height / photo.width

    def _inset_sizes(self, photo: Photo) -> list[tuple[float, float]]:
        """Of one height, and as wide as the photo together, unless that would make them taller than wide."""
        shapes = [zoom.width / zoom.height for zoom in photo.zooms]
        room = self.cell - GAP * (len(shapes) - 1)
        return [(shape * (height := room / max(sum(shapes), 1)), height) for shape in shapes]

    def _depth(self, photo: Photo) -> float:
        return self._picture_height(photo) + sum(GAP + height for _, height in self._inset_sizes(photo)[:1])

    def _has_headings(self, number: int) -> bool:
        return number == 0 or self.lines > 1

    def _stack(self) -> tuple[list[list[float]], float]:
        """The top of each photo's each line of pictures, and the whole height."""
        tops: list[list[float]] = [[] for _ in self.photos]
        depth, scores = GAP / 2, len(_joined(self.metrics, self.scores_a_line))
        for number, photo in enumerate(self.photos):
            for line in range(self.lines):
                headings = self.headings[line * self.columns :][: self.columns]
                depth += (LINE * max(map(count_lines, headings)) + GAP) * self._has_headings(number)
                tops[number].append(depth)
                below = max(scores, 0 if line else count_lines(self._fitted(photo.name)))
                depth += self._depth(photo) + GAP + LINE * below + GAP
                depth += 3 * GAP * (self.lines > 1)  # So that a heading is not read with the scores above it.
            depth += 2 * GAP * (self.lines > 1)
        return tops, depth - 5 * GAP * (self.lines > 1)

    def panel(self, photo: Photo, image: Tensor, scores: Sequence[Score] = ()) -> Panel:
        """All that is kept of a (3, H, W) image. Insets are cut from it at its full size."""
        insets = []
        for (x, y, width, height), (inches, _) in zip(photo.zooms, self._inset_sizes(photo), strict=True):
            inset = _at_most(image[:, y : y + height, x : x + width], inches * MOST_DPI)
            times = max(1, int(inches * LEAST_DPI / width))  # Or a viewer would blur its pixels as it enlarges them.
            insets.append(inset.repeat_interleave(times, 1).repeat_interleave(times, 2))
        return Panel(_at_most(image, self.cell * self.dpi), insets, scores)

    @styled()
    def draw(self, panels: Sequence[Sequence[Panel]], kind: str) -> Figure:
        """For a "pdf", which holds each picture's own pixels, or a "png"."""
        figure = Figure(figsize=(self.width, self.height))
        page = figure.add_axes((0, 0, 1, 1))
        page.set_axis_off()
        for number, (photo, own) in enumerate(zip(self.photos, panels, strict=True)):
            for place, panel in enumerate(own):
                line, column = divmod(place, self.columns)
                unused = max(0, (line + 1) * self.columns - len(own))
                left, top = (column + unused / 2) * (self.cell + GAP), self.tops[number][line]
                middle, foot = left + self.cell / 2, top + self._depth(photo) + GAP
                self._draw_pictures(page, photo, panel, left, top, "none" if kind == "pdf" else "antialiased")
                if self._has_headings(number):
                    _write(page, middle, top - GAP - LINE * count_lines(self.headings[place]), self.headings[place])
                if place == 0:
                    _write(page, middle, foot, self._fitted(photo.name))
                scores = panel.scores or [(name, False) for name in self.metrics if place]
                for row, start in enumerate(range(0, len(scores), self.scores_a_line)):
                    _write_scores(page, middle, foot + row * LINE, scores[start : start + self.scores_a_line])
        page.set(xlim=(0, self.width), ylim=(self.height, 0))
        return figure

    def _draw_pictures(self, page: Axes, photo: Photo, panel: Panel, left: float, top: float, how: str) -> None:
        def show(picture: Tensor, x: float, y: float, width: float, height: float) -> None:
            extent = x, x + width, y + height, y
            page.imshow(picture.permute(1, 2, 0).numpy(), extent=extent, aspect="auto", interpolation=how)

        sizes, scale = self._inset_sizes(photo), self.cell / photo.width
        show(panel.picture, left, top, self.cell, self._picture_height(photo))
        x = left + (self.cell + GAP - sum(width + GAP for width, _ in sizes)) / 2
        y, edge = top + self._picture_height(photo) + GAP, 0.35 / 72  # Half a frame's line.
        for zoom, inset, (width, height), colour in zip(photo.zooms, panel.insets, sizes, cycle(BOX_COLOURS)):
            show(inset, x, y, width, height)
            marked = left + zoom.x * scale, top + zoom.y * scale, zoom.width * scale, zoom.height * scale
            for a, b, across, down in (marked, (x, y, width, height)):
                frame = (a + edge, b + edge), across - 2 * edge, down - 2 * edge
                page.add_patch(Rectangle(*frame, fill=False, edgecolor=colour, linewidth=0.7))
            x += width + GAP


def _joined(texts: Sequence[str], count: int) -> list[str]:
    return [" / ".join(texts[start : start + count]) for start in range(0, len(texts), count)]


def _at_most(image: Tensor, width: float) -> Tensor:
    """(3, H, W) in 8 bits. One that is only a little too wide keeps its own pixels."""
    image = to_float(image).clamp(0, 1)
    if image.shape[2] > 1.2 * width:
        size = max(1, round(width * image.shape[1] / image.shape[2])), max(1, round(width))
        image = F.interpolate(image[None], size, mode="bicubic", antialias=True)[0].clamp(0, 1)
    return from_float(image, torch.uint8)


def _write(page: Axes, middle: float, top: float, text: str) -> None:
    for number, line in enumerate(text.split("\n")):
        _write_scores(page, middle, top + number * LINE, [(line, False)])


def _write_scores(page: Axes, middle: float, top: float, scores: Sequence[Score]) -> None:
    words = [word for score in scores for word in (("/", False), score)][1:]
    font = {"family": SERIF, "size": POINTS, "color": "black"}
    areas = [TextArea(text, textprops=font | {"weight": "bold" if best else "normal"}) for text, best in words]
    line = HPacker(children=[*areas], align="baseline", pad=0, sep=2)
    page.add_artist(AnnotationBbox(line, (middle, top + LINE / 2), frameon=False, pad=0))
