"""Places for points' names, beside the points and clear of each other. All lengths are inches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MARK, PAD = 0.05, 0.015  # Half a point's marker, and the room round a name.
# In steps between a name and its point. Beyond the first, a line joins them.
DISTANCES = 0.065 + np.array([0, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 1.05, 1.35, 1.7])
_TURNS = (
    np.array([0, 16, 8, 24, *range(4, 32, 8), *range(2, 32, 4), *range(1, 32, 2)]) * np.pi / 16
)  # The most readable first.

ATTEMPTS = 8


class Place(NamedTuple):
    centre: Floats
    joint: Floats | None  # Where a line from the point meets the name, if they are apart.


def _touches(centres: Floats, half: Floats, others: Floats, halves: Floats) -> NDArray[np.bool_]:
    """For boxes at (..., 2), whether each meets any of (N, 2)."""
    reach = np.broadcast_to(half + halves, others.shape)
    across, down = (np.abs(centres[..., axis, None] - others[:, axis]) < reach[:, axis] for axis in (0, 1))
    return np.asarray((across & down).any(-1))


def _along(start: Floats, ends: Floats) -> Floats:
    """Dots along lines, (..., 2) -> (..., dots, 2)."""
    return start + np.linspace(0, 1, 24)[:, None] * (ends - start)[..., None, :]


def place_names(points: Floats, sizes: Floats, room: Sequence[float], avoid: Floats) -> list[Place | None]:
    """For the first of the (N, 2) points: None where there is no room off the dots to `avoid`."""
    order, attempts = [*range(len(sizes))], []
    for _ in range(ATTEMPTS):
        attempts.append(places := _in_turn(order, points, sizes, room, avoid))
        if all(places):
            break
        order.sort(key=[*map(bool, places)].__getitem__)  # Those that were hemmed in now choose first.
    return min(attempts, key=lambda places: places.count(None))


def _in_turn(
    order: Sequence[int], points: Floats, sizes: Floats, room: Sequence[float], avoid: Floats
) -> list[Place | None]:
    ways = np.tile(np.stack([np.cos(_TURNS), np.sin(_TURNS)], 1), (len(DISTANCES), 1))
    distances = np.repeat(DISTANCES, len(_TURNS))
    reach, is_beside = ways / np.abs(ways).max(1, keepdims=True), distances == DISTANCES[0]
    boxes, halves = np.empty((0, 2)), np.empty((0, 2))
    places: list[Place | None] = [None] * len(sizes)
    for index in order:
        point = points[index]
        half, joints = sizes[index] / 2 + PAD, point + distances[:, None] * reach
        centres = joints + reach * half
        is_free = ((centres >= half) & (centres <= np.array(room) - half)).all(1)
        is_free &= ~_touches(centres, half, points, np.array(MARK)) & ~_touches(centres, half, avoid, np.array(0))
        is_free &= ~_touches(centres, half, boxes, halves)
        # The names of a crowd stand back from it, or the first few would shut in the rest.
        is_free &= distances >= min(0.07 * ((np.abs(points - point).max(1) < 3 * MARK).sum() - 2), DISTANCES[-3])
        lines = _along(point, joints)
        is_free[is_free] = is_beside[is_free] | ~_touches(lines[is_free], np.array(0), boxes, halves).any(1)
        # A name without a line is read as that of the nearest point.
        gaps = np.linalg.norm((np.abs(points - centres[:, None]) - half).clip(0), axis=2)
        is_free &= ~is_beside | ((gaps < distances[:, None] + MARK).sum(1) == 1)
        if not is_free.any():
            continue
        others = points[np.abs(points - point).max(1) > MARK]
        best = np.flatnonzero(is_free)[_touches(lines[is_free], np.array(0), others, np.array(MARK)).any(1).argmin()]
        boxes, halves = np.vstack([boxes, centres[best]]), np.vstack([halves, half])
        avoid = np.vstack([avoid, lines[best]])
        places[index] = Place(centres[best], None if is_beside[best] else joints[best])
    return places
