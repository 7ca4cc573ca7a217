"""Conversions between the meanings that code values can have."""

import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import Encoding, InputKind
from benchkit.imaging.matrices import matrix
from benchkit.ops.pieces import in_pieces

CONVERTED_AT_A_TIME = 1 << 16
PROPHOTO_GAMMA = 1.8  # As in its ICC profiles, without the straight foot that the ROMM standard has.
LUMA = (0.299, 0.587, 0.114)
_LUMA = torch.tensor([LUMA])


def mix_channels(weights: Tensor, image: Tensor) -> Tensor:
    """weights (N, 3), image (..., 3, H, W) -> (..., N, H, W). Not a matmul, which a GPU may do in TF32."""
    red, green, blue = image.split(1, dim=-3)
    if weights.device != image.device:  # As numbers they need no copy, which would wait for the device.
        return torch.cat([(red * r).add_(green, alpha=g).add_(blue, alpha=b) for r, g, b in weights.tolist()], dim=-3)
    columns = weights.to(image.dtype).T[..., None, None]
    return (columns[0] * red).addcmul_(columns[1], green).addcmul_(columns[2], blue)


def luma(image: Tensor) -> Tensor:
    """BT.601's. Code values (..., 3, H, W) -> (..., 1, H, W)."""
    return mix_channels(_LUMA, image)


def to_linear(image: Tensor, encoding: Encoding) -> Tensor:
    """Code values (..., 3, H, W) -> linear light on sRGB's primaries; wider colours leave [0, 1]."""
    if encoding == "srgb":
        return torch.where(image <= 0.04045, image / 12.92, ((image + 0.055) / 1.055) ** 2.4)
    if encoding == "fivek-xyz":
        image = mix_channels(matrix("xyz-d50", "prophoto"), image)
    return mix_channels(matrix("prophoto", "srgb"), image.clamp(min=0) ** PROPHOTO_GAMMA)


def from_linear(light: Tensor, encoding: Encoding) -> Tensor:
    """The inverse of `to_linear`, clipping what the encoding cannot hold."""
    if encoding == "srgb":
        light = light.clamp(0, 1)
        return torch.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    codes = mix_channels(matrix("srgb", "prophoto"), light).clamp(0, 1) ** (1 / PROPHOTO_GAMMA)
    return mix_channels(matrix("prophoto", "xyz-d50"), codes) if encoding == "fivek-xyz" else codes


def to_lab(image: Tensor) -> Tensor:
    """sRGB (..., 3, H, W) -> CIELAB under D65."""
    xyz = mix_channels(matrix("srgb", "relative-xyz"), to_linear(image, "srgb"))
    x, y, z = torch.where(xyz > (6 / 29) ** 3, xyz ** (1 / 3), xyz * (29 / 6) ** 2 / 3 + 4 / 29).unbind(-3)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -3)


def convertible(source: InputKind, target: InputKind) -> bool:
    """`xyz` comes from unknown raw-development settings, so nothing converts to or from it."""
    return source == target or "xyz" not in (source.encoding, target.encoding)


def convert(image: Tensor, source: InputKind, target: InputKind) -> Tensor:
    """Re-encode and re-expose a float image (..., 3, H, W)."""
    if source == target:
        return image
    if not convertible(source, target):
        raise BenchkitError(f"no conversion from {source} to {target} exists; use weights trained on {source}")
    gain = 2 ** (target.exposure - source.exposure)
    return from_linear(to_linear(image, source.encoding) * gain, target.encoding)


def convert_pixels(image: Tensor, source: InputKind, target: InputKind) -> Tensor:
    """`convert` for (B, 3, H, W) of any sample type and size. Integers become 16 bits, so that no levels merge."""
    dtype = image.dtype if image.is_floating_point() else torch.uint16
    return in_pieces(lambda piece, _: convert(piece, source, target), image, CONVERTED_AT_A_TIME, dtype=dtype)
