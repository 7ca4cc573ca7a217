"""How often `report study`'s intervals cover the true shares, with simulated voters: python benchmarks/study.py"""

import numpy as np
from scipy import special

from benchkit.reporting.shares import shares

LIKING = np.log([0.35, 0.27, 0.2, 0.13, 0.05])


def chances(taste, suitability):
    return special.softmax(LIKING + taste + suitability, axis=-1)


def simulate(participants, photos, tastes, suits, leave_early=False, studies=1000):
    """The share of intervals that cover the truth, and their mean width. Tastes and suits are spreads of logits."""
    rng, rows = np.random.default_rng(0), len(LIKING)
    truth = chances(rng.normal(0, tastes, (200_000, rows)), rng.normal(0, suits, (200_000, rows))).mean(0)
    ends = []
    for _ in range(studies):
        odds = chances(rng.normal(0, tastes, (participants, 1, rows)), rng.normal(0, suits, (photos, rows)))
        chosen = (odds.cumsum(2) < rng.random((participants, photos, 1))).sum(2)
        stamina = rng.random((participants, 1)) ** 2 + 2 / photos if leave_early else 1
        who, what = np.nonzero(rng.random(chosen.shape) < stamina)
        ends.append([(each.low or 0, each.high or 1) for each in shares(chosen[who, what], who, what, rows)])
    low, high = np.moveaxis(ends, 2, 0)
    return ((low <= truth) & (truth <= high)).mean(), (high - low).mean()


if __name__ == "__main__":
    for size in ((20, 100), (5, 100), (20, 10), (100, 30), (3, 8)):
        for spreads in ((0, 0), (1, 0), (0, 1.5), (1, 1.5), (1, 1.5, True)):
            print(size, spreads, "cover {:.1%}, width {:.1%}".format(*simulate(*size, *spreads)))
