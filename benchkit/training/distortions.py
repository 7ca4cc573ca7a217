"""Distort-and-Recover's way to make inputs from good photos. Images are sRGB, (B, 3, H, W)."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchkit.imaging.encodings import to_lab

TRIES = 50
LEAST_ERROR, MOST_ERROR = 10, 20  # Mean ΔE76.

Field = Callable[[Tensor], Tensor | float]  # Of a picture: a value for each pixel, or one for all.


def colour_error(first: Tensor, second: Tensor) -> Tensor:
    """Two in CIELAB -> the mean ΔE76, (B,)."""
    return (first - second).square().sum(1).sqrt().mean((1, 2))


def _ramp(values: Tensor, middle: float) -> Tensor:
    return (30 * (values - middle)).sigmoid()


def _toned(centre: Field, weight: Field, image: Tensor, factor: float) -> Tensor:
    return (image + (factor - 1) * weight(image) * (image - centre(image))).clamp(0, 1)


def _of_channel(channel: int, image: Tensor, factor: float) -> Tensor:
    """Red decides for all three, as in the authors' code."""
    result = image.clone()
    result[:, channel] *= 1 + (factor - 1) * _ramp(image[:, 0], 0.7)
    return result.clamp(0, 1)


def _of_ink(channel: int, image: Tensor, factor: float) -> Tensor:
    result, top = image.clone(), image.amax(1).clamp(min=1e-6)
    ink = 1 - image[:, channel] / top
    result[:, channel] = top * (1 - (ink * (1 + (factor - 1) * _ramp(ink, 0.5))).clamp(0, 1))
    return result


_CENTRES: dict[str, Field] = {"brightness": lambda image: 0, "saturation": lambda image: image.mean(1, keepdim=True)}
_WEIGHTS: dict[str, Field] = {
    "": lambda image: 1,
    "highlight_": lambda image: _ramp(to_lab(image)[:, :1] / 100, 0.7),
    "shadow_": lambda image: 1 - _ramp(to_lab(image)[:, :1] / 100, 0.3),
}
DISTORTIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    **{where + what: partial(_toned, _CENTRES[what], _WEIGHTS[where]) for where in _WEIGHTS for what in _CENTRES},
    "contrast": partial(_toned, lambda image: image.mean((1, 2, 3), keepdim=True), _WEIGHTS[""]),
    **{name: partial(_of_channel, channel) for channel, name in enumerate(("red", "green", "blue"))},
    **{name: partial(_of_ink, channel) for channel, name in enumerate(("cyan", "magenta", "yellow"))},
}


def distorted(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Of one picture: the first try that is far enough from it and not too far, or else the nearest to that."""
    lab, distortions, best = to_lab(image), [*DISTORTIONS.values()], (torch.inf, image)
    for _ in range(TRIES):
        result = image
        for index in rng.permutation(np.flatnonzero(rng.random(len(distortions)) < 0.5)):
            result = distortions[index](result, 1 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.2))
        error = colour_error(to_lab(result), lab).item()
        if (miss := max(LEAST_ERROR - error, error - MOST_ERROR)) <= 0:
            return result
        best = (miss, result) if miss < best[0] else best
    return best[1]
