"""The histogram loss of DeepHist (Avi-Aharon, Arbelle and Raviv, 2020), in bounded memory."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

BINS = 256
SHARPNESS = 2.5  # A bin's width over its sigmoids'.
REACH = 4  # Bins further than this from a value's own get under 0.005% of it.
VALUES_AT_A_TIME = 1 << 14
_PADDED = BINS + 2 * REACH


def histogram(output: Tensor, target: Tensor) -> Tensor:
    """One minus mutual information over joint entropy, for each channel's soft joint histogram."""
    planes = zip(output.flatten(2).flatten(0, 1), target.flatten(2).flatten(0, 1), strict=True)
    joint = torch.stack([_joint_histogram(first, second) for first, second in planes])
    joint = joint / joint.sum((1, 2), keepdim=True).clamp(min=1e-12)
    together = _entropy(joint.flatten(1))
    mutual = _entropy(joint.sum(1)) + _entropy(joint.sum(2)) - together
    return (1 - mutual / together.clamp(min=1e-12)).mean()


def _entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * (probabilities + 1e-12).log()).sum(1)


def _joint_histogram(first: Tensor, second: Tensor) -> Tensor:
    """(N,) and (N,) -> (BINS, BINS). The backward pass computes each chunk again instead of keeping it."""
    counts = first.new_zeros(_PADDED, _PADDED)
    for chunks in zip(first.split(VALUES_AT_A_TIME), second.split(VALUES_AT_A_TIME), strict=True):
        counts = counts + checkpoint(_count, *chunks, use_reentrant=False, preserve_rng_state=False)
    return counts[REACH:-REACH, REACH:-REACH]


def _count(first: Tensor, second: Tensor) -> Tensor:
    (rows, row_shares), (columns, column_shares) = _nearby_bins(first), _nearby_bins(second)
    cells, shares = rows[:, None] * _PADDED + columns, row_shares[:, None] * column_shares
    return first.new_zeros(_PADDED**2).scatter_add(0, cells.flatten(), shares.flatten()).view(_PADDED, _PADDED)


def _nearby_bins(values: Tensor) -> tuple[Tensor, Tensor]:
    """The padded indices of the bins around each value, and its share in them; both (2·REACH + 1, N)."""
    positions = values * BINS
    own = positions.detach().nan_to_num().clamp(0, BINS - 1).long()
    edges = own + torch.arange(-REACH, REACH + 2, device=values.device)[:, None]
    return edges[:-1] + REACH, -torch.sigmoid(SHARPNESS * (positions - edges)).diff(dim=0)
