"""Conversions between the meanings that code values can have."""

import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import Encoding, InputKind


def _xyz(x: float, y: float) -> Tensor:
    return torch.tensor([x / y, 1, (1 - x - y) / y], dtype=torch.float64)


def _rgb_to_xyz(primaries: list[tuple[float, float]], white: Tensor) -> Tensor:
    columns = torch.stack([_xyz(*primary) for primary in primaries], dim=1)
    return columns * torch.linalg.solve(columns, white)


_D65, _D50 = _xyz(0.3127, 0.3290), _xyz(0.3457, 0.3585)
_CONES = torch.tensor([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]).double()
_BRADFORD_D65_TO_D50 = _CONES.inverse() @ ((_CONES @ _D50) / (_CONES @ _D65)).diag() @ _CONES
SRGB_TO_XYZ = _rgb_to_xyz([(0.64, 0.33), (0.30, 0.60), (0.15, 0.06)], _D65)
_PROPHOTO_TO_XYZ = _rgb_to_xyz([(0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)], _D50)
_SRGB_TO_PROPHOTO = _PROPHOTO_TO_XYZ.inverse() @ _BRADFORD_D65_TO_D50 @ SRGB_TO_XYZ


def mix_channels(matrix: Tensor, image: Tensor) -> Tensor:
    """matrix (N, 3), image (..., 3, H, W) -> (..., N, H, W). Not a matmul, which a GPU may do in TF32."""
    columns = matrix.to(image.dtype).to(image.device).T[..., None, None]
    red, green, blue = image.split(1, dim=-3)
    return (columns[0] * red).addcmul_(columns[1], green).addcmul_(columns[2], blue)


def to_linear(image: Tensor, encoding: Encoding) -> Tensor:
    """Code values (..., 3, H, W) -> linear light on sRGB's primaries; wider colours leave [0, 1]."""
    if encoding == "srgb":
        return torch.where(image <= 0.04045, image / 12.92, ((image + 0.055) / 1.055) ** 2.4)
    if encoding == "fivek-xyz":
        image = mix_channels(_PROPHOTO_TO_XYZ.inverse(), image)
    return mix_channels(_SRGB_TO_PROPHOTO.inverse(), image.clamp(min=0) ** 1.8)


def from_linear(light: Tensor, encoding: Encoding) -> Tensor:
    """The inverse of `to_linear`, clipping what the encoding cannot hold."""
    if encoding == "srgb":
        light = light.clamp(0, 1)
        return torch.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    codes = mix_channels(_SRGB_TO_PROPHOTO, light).clamp(0, 1) ** (1 / 1.8)
    return mix_channels(_PROPHOTO_TO_XYZ, codes) if encoding == "fivek-xyz" else codes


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
