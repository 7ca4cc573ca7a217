"""Telling a picture in another range from one that overshoots [0, 1]. Clamping mends only the second."""

import math

from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.ops import to_float

SLACK = 0.02  # Whatever the range, clamping this much changes little.
FAR_BELOW, FAR_ABOVE, FAR_SHARE = -0.5, 2, 0.03
MAX_GAIN = 16  # A model that only multiplies a dark photo leaves its lights far above 1.
SAMPLED_SIDE = 128
# Black, white and the way back to [0, 1].
OTHER_RANGES = ((-1, 1, "(x + 1) / 2"), (0, 255, "x / 255"), (0, 65535, "x / 65535"))


def finite_extremes(image: Tensor, what: str) -> tuple[float, float]:
    low, high = image.amin().item(), image.amax().item()
    if not math.isfinite(low + high):
        raise BenchkitError(f"{what} holds NaN or infinite values; check the weights and the code that made it")
    return low, high


def check_range(image: Tensor, what: str, like: Tensor | None = None) -> None:
    """Refuse a (..., 3, H, W) picture that holds NaN, or is not meant to lie in [0, 1]. It waits for a GPU.

    An untrained network overshoots widely too. But it is seldom far outside in every channel, and no other range
    makes it resemble `like`, which is its target or its input.
    """
    if not image.is_floating_point():
        return
    low, high = finite_extremes(image, what)
    if low >= -SLACK and high <= 1 + SLACK:
        return
    values, found = _sampled(image), f"{what} has values from {low:.3g} to {high:.5g} rather than 0 to 1"
    below, above = (far.float().mean(1).min() > FAR_SHARE for far in (values < FAR_BELOW, values > FAR_ABOVE))
    is_far = below or (above and high > MAX_GAIN)
    for black, white, formula in OTHER_RANGES:
        fits, scaled = black - (high - low) / 4 <= low and high <= 1.25 * white, (values - black) / (white - black)
        if fits and (is_far or (like is not None and _resembles(scaled, values.clamp(0, 1), _sampled(like)))):
            raise BenchkitError(f"{found}, and seems to be in {black} to {white}; scale it as {formula} does")
    if is_far:
        raise BenchkitError(f"{found}; undo its scaling or normalisation")


def _sampled(image: Tensor) -> Tensor:
    """(3, N) floats, from a grid of its pixels."""
    down, across = (max(1, side // SAMPLED_SIDE) for side in image.shape[-2:])
    return to_float(image[..., ::down, ::across]).movedim(-3, 0).flatten(1)


def _resembles(scaled: Tensor, clamped: Tensor, like: Tensor) -> bool:
    """Far more than it does when clamped, and more than flat grey would."""
    error, clamped_error = ((each - like).square().mean().item() for each in (scaled, clamped))
    return error < min(clamped_error / 2, like.var().item() / 2 + 1e-5)
