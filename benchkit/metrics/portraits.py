"""PPR10K's measures (Liang et al., 2021). Images are sRGB, (3, H, W) in [0, 1], and masks (1, H, W)."""

import math
import statistics
from collections.abc import Sequence

from torch import Tensor

from benchkit.imaging.encodings import to_lab
from benchkit.metrics.pixelwise import colour_distances
from benchkit.metrics.strips import mean_over_strips, reads_in_parts

BACKGROUND = 0.5  # Its weight, where people have 1. Means are over the pixels, not over the weights.


def _weights(mask: Tensor) -> Tensor:
    return (mask > 0) * (1 - BACKGROUND) + BACKGROUND


@reads_in_parts
def psnr_hc(output: Tensor, target: Tensor, mask: Tensor) -> float:
    error = mean_over_strips(lambda x, y, people: ((x - y) * _weights(people)).square(), output, target, mask)
    return -10 * math.log10(error) if error else math.inf


@reads_in_parts
def delta_e_hc(output: Tensor, target: Tensor, mask: Tensor) -> float:
    return mean_over_strips(lambda x, y, people: colour_distances(x, y) * _weights(people), output, target, mask)


@reads_in_parts
def mean_chroma(output: Tensor) -> tuple[float, ...]:
    """The mean a* and the mean b*."""
    return tuple(mean_over_strips(lambda x: to_lab(x)[axis], output) for axis in (1, 2))  # noqa: B023 (used at once)


def inconsistency(chromas: Sequence[Sequence[float]]) -> float:
    """Of one group: the mean of the two sample variances."""
    return statistics.fmean(map(statistics.variance, zip(*chromas, strict=True))) if chromas[1:] else 0.0
