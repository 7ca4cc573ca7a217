"""Lightroom-style edits in linear light. Adobe's own maths is unpublished, and these do not equal it."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from benchkit.errors import UsageError, unknown
from benchkit.imaging.encodings import from_linear, mix_channels, to_linear
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.matrices import matrix

_SKIN_HUE, _SKIN_WIDTH = math.radians(18), math.radians(20)

Strength = float | Tensor  # A tensor is (..., 1, 1, 1), with a strength for each image.


def _black_clipping(light: Tensor, strength: Strength) -> Tensor:
    black = 0.01 * strength
    return (light - black) / (1 - black)


def _exposure(light: Tensor, strength: Strength) -> Tensor:
    return light * 2 ** (2 * strength)


def _white_balance(light: Tensor, strength: Strength) -> Tensor:
    red, green, blue = light.split(1, dim=-3)
    return torch.cat(torch.broadcast_tensors(red * 2 ** (strength / 2), green, blue * 2 ** (-strength / 2)), dim=-3)


def _vibrance(light: Tensor, strength: Strength) -> Tensor:
    """Muted colours get the whole gain and the most vivid none, in such a way that two moves add up to one."""
    red, green, blue = light.split(1, dim=-3)
    grey = mix_channels(matrix("srgb", "xyz")[1:2], light)
    saturation = (1 - light.amin(-3, keepdim=True) / grey.clamp(min=1e-6)).clamp(0, 1)
    hue = torch.atan2(math.sqrt(3) * (green - blue), 2 * red - green - blue)
    gain = 3 ** (strength * (1 - 0.75 * torch.exp(-(((hue - _SKIN_HUE) / _SKIN_WIDTH) ** 2))))
    return grey + (light - grey) * gain / (1 + saturation**2 * (gain**2 - 1)).sqrt()


SLIDERS: dict[str, Callable[[Tensor, Strength], Tensor]] = {
    "black_clipping": _black_clipping,
    "exposure": _exposure,
    "white_balance": _white_balance,
    "vibrance": _vibrance,
}
ABBREVIATIONS = {"bc": "black_clipping", "ex": "exposure", "wb": "white_balance", "vb": "vibrance"}


def slider_name(name: str) -> str:
    """The name in SLIDERS that `name` spells or abbreviates."""
    spelled = name.lower().replace("-", "_")
    if (full := ABBREVIATIONS.get(spelled, spelled)) not in SLIDERS:
        raise unknown("operator", name, SLIDERS)
    return full


def adjust(image: Tensor, slider: str, strength: float, encoding: Encoding = "srgb") -> Tensor:
    """Move one slider to `strength`, from −1 to 1, on a float image (..., 3, H, W). 0 changes nothing."""
    slider = slider_name(slider)
    if not -1 <= strength <= 1:
        raise UsageError(f"{slider} strength {strength} is out of range; use a value from -1 to 1")
    _check_encoding(encoding)
    if strength == 0:
        return image
    return from_linear(SLIDERS[slider](to_linear(image, encoding), strength), encoding)


def adjust_each(images: Tensor, sliders: Sequence[str], strengths: Tensor, encoding: Encoding) -> Tensor:
    """`adjust` for (B, 3, H, W) images at (B, sliders, N) strengths -> (B, sliders, N, 3, H, W)."""
    _check_encoding(encoding)
    light, strengths = to_linear(images, encoding)[:, None], strengths[..., None, None, None]
    moved = (SLIDERS[slider](light, own) for slider, own in zip(sliders, strengths.unbind(1), strict=True))
    rendered = torch.stack([from_linear(each, encoding) for each in moved], dim=1)
    return rendered.lerp_(images[:, None, None], (strengths == 0).to(images.dtype))  # 0 changes nothing at all.


def _check_encoding(encoding: Encoding) -> None:
    if encoding == "xyz":
        raise UsageError("sliders need linear light, which xyz images do not convert to; use another encoding")
