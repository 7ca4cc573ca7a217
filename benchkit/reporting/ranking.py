"""Which differences in a table are more than the luck of the test images and of training.

Every pair of rows gets a margin, such that all the differences lie within theirs at once, 19 times in 20.
`benchmarks/ranks.py` measures how nearly that holds.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special  # type: ignore[import-untyped]

Floats = NDArray[np.float64]

LEVEL = 0.95
MIN_GROUPS = 6  # With fewer, one of two equal methods wins in every group more than one time in twenty.
ROUNDING = 1e-6  # The least margin, in dB.


class Comparison(NamedTuple):
    means: Floats  # (rows,)
    margins: Floats  # (rows, rows); infinite if there are too few groups to show anything.
    images: int  # That it rests on.
    groups: int

    @property
    def ranks(self) -> list[tuple[int, int]]:
        """Each row's best and worst."""
        beats = self.means[:, None] > self.means + self.margins if self.is_decisive else np.zeros_like(self.margins)
        best, worst = 1 + beats.sum(0), len(beats) - beats.sum(1)
        return [*zip(map(int, best), map(int, worst), strict=True)]

    @property
    def is_decisive(self) -> bool:
        return bool(np.isfinite(self.margins).all())


def compare(rows: Sequence[Floats], learned: Sequence[bool], groups: Sequence[float]) -> Comparison:
    """Each row is (seeds, images) of PSNR, and has the luck of training if it `learned`. Each image has a group."""
    scores = np.array([row.mean(0) for row in rows])
    # One unedited pair would make a leader of returning the input, so only a row that is perfect throughout is one.
    perfect = np.isinf(scores).sum(1) == scores.shape[1]
    usable = np.isfinite(scores[~perfect]).all(0)
    _, members, sizes = np.unique(np.asarray(groups)[usable], return_inverse=True, return_counts=True)
    means = scores[:, usable if usable.any() else ~usable].mean(1)
    margins = np.full((len(rows), len(rows)), math.inf)
    if len(rows) > 1 and len(sizes) >= MIN_GROUPS and effective_count(sizes) >= 2:
        finite = [np.zeros((1, usable.sum())) if perfect[n] else row[:, usable] for n, row in enumerate(rows)]
        seeds = _seed_luck(finite) * learned
        margins = np.sqrt(_image_luck(finite, members, sizes) + seeds[:, None] + seeds + ROUNDING**2)
    return Comparison(means, margins, int(usable.sum()), len(sizes))


def effective_count(sizes: NDArray[np.intp]) -> float:
    """Of groups. A group's sum has a variance between its size and the square of that, as its images agree."""
    variances = sizes**1.5
    return variances.sum() ** 2 / (variances**2).sum()


def _image_luck(rows: Sequence[Floats], members: NDArray[np.intp], sizes: NDArray[np.intp]) -> Floats:
    """(rows, rows) squared margins, from how far each difference moves when one group is left out: a jackknife."""
    sums = np.array([np.bincount(members, row.mean(0) - row.mean()) for row in rows])
    moves = sums / (len(members) - sizes)
    products = moves @ moves.T
    variances = (products.diagonal()[:, None] + products.diagonal() - 2 * products).clip(min=0)
    return _pair_quantile(len(rows), effective_count(sizes) - 1) ** 2 * variances


def _seed_luck(rows: Sequence[Floats]) -> Floats:
    """(rows,) shares of the squared margins.

    A few seeds say too little about a row's variance for a far tail. So the variance pooled over the table answers
    for the number of pairs, and a row's own adds a plain t interval, in case that row is less steady than the rest.
    A row with one seed is taken to be as unsteady as the worst.
    """
    counts = np.array([len(row) for row in rows])
    if not (freedom := int((counts - 1).sum())):
        return np.zeros(len(rows))
    freedoms = (counts - 1).clip(1)
    own = np.array([row.mean(1).var(ddof=1) if len(row) > 1 else 0 for row in rows])
    pooled = range_quantile(len(rows), freedom) ** 2 * (own @ (counts - 1)) / freedom
    # Seeds also differ image by image. Up to twice the variance that this explains is no sign of an unsteady row.
    chance = np.array([(row - row.mean(0)).var(1, ddof=1).sum() / row.shape[1] for row in rows]) / freedoms
    own = (own - 2 * chance).clip(0) * _pair_quantile(2, freedoms) ** 2
    return (pooled + np.where(counts > 1, own, own.max())) / counts


@cache
def range_quantile(rows: int, freedom: float) -> float:
    """Tukey's bound on the largest t statistic among all pairs, when they share one estimate of the variance.

    `scipy.stats.studentized_range` would add more than a second to every report.
    """
    least, width = np.linspace(-8, 8, 321)[:, None], np.linspace(0, 14, 1401)
    density = rows * np.exp(-(least**2) / 2) * (special.ndtr(least + width) - special.ndtr(least)) ** (rows - 1)
    within = np.trapezoid(density, least, axis=0) / math.sqrt(2 * math.pi)  # That the range of the rows is narrower.
    estimates = np.sqrt(special.chdtri(freedom, (np.arange(2000) + 0.5) / 2000) / freedom)
    bounds = np.geomspace(1.9, 100, 400)
    return float(np.interp(LEVEL, np.interp(math.sqrt(2) * bounds[:, None] * estimates, width, within).mean(1), bounds))


def _pair_quantile(rows: int, freedom: ArrayLike) -> Floats:
    """The same when each pair has its own: Student's t, as far into the tail as Tukey's for a known variance."""
    return special.stdtrit(freedom, special.ndtr(range_quantile(rows, 1e9)))
