"""Whether a difference between two methods is more than the luck of the test images."""

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000
MIN_IMAGES = 6  # With fewer, one method may win on every image by chance more than one time in twenty.


def intervals(differences: NDArray[np.float64]) -> NDArray[np.float64]:
    """(methods, images) of paired differences -> (methods, 2): the 95% interval of each mean, NaN if it has none."""
    count = differences.shape[1]
    usable = np.isfinite(differences).all(1, keepdims=True) & (count >= MIN_IMAGES)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES) / count
    means = np.where(usable, differences, 0) @ draws.T
    return np.where(usable, np.percentile(means, [2.5, 97.5], axis=1).T, np.nan)
