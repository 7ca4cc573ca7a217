"""White-Box's eight filters. Each takes float (B, 3, H, W) and its parameters, (B, size, 1, 1)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops import apply_curves

SEGMENTS = 8  # Of a curve.


class Filter(NamedTuple):
    size: int  # The number of its parameters.
    bound: Callable[[Tensor], Tensor]  # From a network's raw outputs to the parameters.
    apply: Callable[[Tensor, Tensor], Tensor]


def luminance(image: Tensor) -> Tensor:
    red, green, blue = image.split(1, 1)
    return (0.27 * red).add_(green, alpha=0.67).add_(blue, alpha=0.06)


def _balance(raw: Tensor) -> Tensor:
    """Red's gain is fixed before all are scaled to keep a grey's luminance."""
    gains = (torch.cat([0 * raw[:, :1], raw[:, 1:]], 1).tanh() / 2).exp()
    return gains / (luminance(gains) + 1e-5)


def _saturate(image: Tensor, share: Tensor) -> Tensor:
    """Toward a more vivid colour of the same hue and value. A grey's hue is red."""
    image = image.clamp(max=1)
    value = image.amax(1, keepdim=True)
    spread = value - image.amin(1, keepdim=True)
    saturation = spread / value.clamp(min=1e-30)
    saturation = saturation + 0.8 * (1 - saturation) * torch.minimum(value, 1 - value)
    of_red = torch.arange(3, device=image.device).clamp(max=1)[:, None, None]
    hue = torch.where(spread > 0, (value - image) / spread.clamp(min=1e-30), of_red)
    return image.lerp(value.addcmul(value * saturation, hue, value=-1), share)


def _curve(image: Tensor, slopes: Tensor) -> Tensor:
    heights = F.pad(slopes.reshape(slopes.shape[0], -1, SEGMENTS).cumsum(2), (1, 0))
    return apply_curves(image, (heights / heights[..., -1:]).expand(-1, 3, -1))


def _contrast(image: Tensor, share: Tensor) -> Tensor:
    level = luminance(image).clamp(0, 1)
    gain = (level * (math.pi / 2)).sin().square() / (level + 1e-6)  # As a cosine, it would lose the shadows' digits.
    return image * (1 + share * (gain - 1))


FILTERS = {
    "exposure": Filter(1, lambda raw: 3.5 * raw.tanh(), lambda image, stops: image * 2**stops),
    "gamma": Filter(1, lambda raw: 3 ** raw.tanh(), lambda image, power: (image.clamp(min=0.001).log() * power).exp()),
    "white_balance": Filter(3, _balance, torch.mul),
    "saturation": Filter(1, torch.sigmoid, _saturate),
    "tone": Filter(SEGMENTS, lambda raw: 1.25 + 0.75 * raw.tanh(), _curve),
    "contrast": Filter(1, torch.tanh, _contrast),
    "monochrome": Filter(1, torch.sigmoid, lambda image, share: image.lerp(luminance(image), share)),
    "colour": Filter(3 * SEGMENTS, lambda raw: 1 + 0.1 * raw.tanh(), _curve),
}
