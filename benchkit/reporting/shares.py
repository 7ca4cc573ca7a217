"""Each row's share of a study's votes, with an interval that counts the luck of both participants and photos.

Votes are not independent: a participant has a taste, and a photo suits a method. `benchmarks/study.py` measures how
often the intervals cover the truth.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special  # type: ignore[import-untyped]

from benchkit.reporting.ranking import LEVEL, effective_count


class Share(NamedTuple):
    votes: int
    share: float
    low: float | None  # None without two participants and two photos.
    high: float | None


def _jackknife(residuals: NDArray[np.float64], clusters: ArrayLike) -> tuple[NDArray[np.float64], float]:
    """(votes, rows) -> each row's variance from leaving out one cluster at a time, and its degrees of freedom."""
    _, members, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    moves = np.array([np.bincount(members, row) for row in residuals.T]) / (len(members) - sizes)
    return (moves**2).sum(1) * (len(sizes) - 1) / len(sizes), max(1, effective_count(sizes) - 1)


def shares(chosen: ArrayLike, participants: ArrayLike, groups: ArrayLike, rows: int) -> list[Share]:
    """For each vote: the row that got it, who cast it, and its photo's group."""
    won = np.eye(rows)[np.asarray(chosen)]
    counts, share = won.sum(0).astype(int).tolist(), won.mean(0)
    if min(len(np.unique(participants)), len(np.unique(groups))) < 2:
        return [Share(count, float(each), None, None) for count, each in zip(counts, share, strict=True)]
    (of_people, people), (of_photos, photos) = (_jackknife(won - share, each) for each in (participants, groups))
    # Both of those hold the variance that independent votes would have, which must count once (Cameron, Gelbach and
    # Miller, 2011). Wilson's interval, at the number of independent votes that these are worth, stays within 0 to 1.
    alone = share * (1 - share) / len(won)
    variance = np.maximum(of_people, alone) + np.maximum(of_photos, alone) - alone
    worth = len(won) * np.divide(alone, variance, out=np.zeros(rows), where=variance > 0)
    worth = np.where(variance > 0, worth, min(people, photos) + 1)  # All or none of the votes show no spread.
    t = special.stdtrit(min(people, photos), (1 + LEVEL) / 2)
    middle = (share + t**2 / (2 * worth)) / (1 + t**2 / worth)
    margin = t * np.sqrt(share * (1 - share) / worth + (t / (2 * worth)) ** 2) / (1 + t**2 / worth)
    lows, highs = (middle - margin).clip(0, share).tolist(), (middle + margin).clip(share, 1).tolist()
    return [*map(Share, counts, share.tolist(), lows, highs)]
