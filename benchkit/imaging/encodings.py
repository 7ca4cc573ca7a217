"""Conversions between the meanings that code values can have, in torch, with the matrices of colour-science."""

import threading
from functools import cache
from types import ModuleType
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import Encoding, InputKind

# All linear. `xyz` is under sRGB's white, D65, and `xyz-d50` under ProPhoto's; in `relative-xyz`, D65 is (1, 1, 1).
Space = Literal["srgb", "prophoto", "xyz", "xyz-d50", "relative-xyz"]

PROPHOTO_GAMMA = 1.8  # As in its ICC profiles, without the straight foot that the ROMM standard has.
_LUMA = torch.tensor([[0.299, 0.587, 0.114]])
_importing = threading.Lock()


def import_colour() -> ModuleType:
    """colour-science. It takes over a second to import, and would change how NumPy prints for everyone."""
    with _importing, np.printoptions():
        import colour
    return colour


@cache
def _matrix(source: Space, target: Space) -> list[list[float]]:
    colour = import_colour()
    srgb, prophoto = (colour.RGB_COLOURSPACES[name] for name in ("sRGB", "ProPhoto RGB"))
    d65, d50 = (colour.xy_to_XYZ(space.whitepoint) for space in (srgb, prophoto))
    adapted = colour.adaptation.matrix_chromatic_adaptation_VonKries(d50, d65, "Bradford")
    # From the primaries, since the matrices that the standards print are rounded to four places.
    to_xyz = {
        "srgb": colour.normalised_primary_matrix(srgb.primaries, srgb.whitepoint),
        "prophoto": adapted @ colour.normalised_primary_matrix(prophoto.primaries, prophoto.whitepoint),
        "xyz": np.eye(3),
        "xyz-d50": adapted,
        "relative-xyz": np.diag(d65 / d65[1]),
    }
    return np.linalg.solve(to_xyz[target], to_xyz[source]).tolist()


def _constant_matrix(source: Space, target: Space) -> list[list[float]]:
    return _matrix(source, target)


# What `torch.compiler.assume_constant_result` does, without its seconds of importing the compiler.
vars(_constant_matrix)["_dynamo_marked_constant"] = True


def matrix(source: Space, target: Space) -> Tensor:
    """(3, 3) float64. Only its numbers are kept, for a tensor made while a model is traced is no real one."""
    return torch.tensor(_constant_matrix(source, target), dtype=torch.float64)


def mix_channels(weights: Tensor, image: Tensor) -> Tensor:
    """weights (N, 3), image (..., 3, H, W) -> (..., N, H, W). Not a matmul, which a GPU may do in TF32."""
    columns = weights.to(image.dtype).to(image.device).T[..., None, None]
    red, green, blue = image.split(1, dim=-3)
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
