"""Colour that a file states in numbers or codes, and the ICC profile that says the same."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

_D65 = (0.3127, 0.329)
_SRGB = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_SMPTE_C = (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
# The codes of ITU-T H.273, where 2 is "unspecified". The video curves are shown as sRGB's, so they are read as that.
_PRIMARIES = {
    1: _SRGB,
    2: _SRGB,
    4: (0.31, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: _SMPTE_C,
    7: _SMPTE_C,
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
_CURVES: dict[int, float | None] = {4: 2.2, 5: 2.8, 8: 1.0} | dict.fromkeys((1, 2, 6, 7, 13, 14, 15))
_HDR_CURVES = (16, 18)
_STEPS = 1021  # Of a curve's table, so that each 8-bit level has one.

Unconvertible = Literal["HDR", "in a video colour space"]


class Colours(NamedTuple):
    chromaticities: tuple[float, ...] = _SRGB  # x and y of white, red, green and blue.
    curve: float | tuple[float, ...] | None = None  # From code to light: a power, a table, or sRGB's.
    is_narrow: bool = False  # Whether black is at 16 of 255, and white at 235.


Stated = bytes | Colours | Unconvertible  # Bytes are an ICC profile.

SRGB = Colours()
ADOBE_RGB = Colours((*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256)


def from_codes(primaries: int, transfer: int, is_narrow: bool = False) -> Stated:
    if transfer in _HDR_CURVES:
        return "HDR"
    if primaries not in _PRIMARIES or transfer not in _CURVES:
        return "in a video colour space"
    return Colours(_PRIMARIES[primaries], _CURVES[transfer], is_narrow)


def from_numbers(chromaticities: Sequence[float], curve: float | tuple[float, ...] | None) -> Colours:
    """Programs write sRGB's primaries and a power of 2.2 to mean sRGB, and zeros to mean nothing."""
    if not _span_a_space(chromaticities) or np.allclose(chromaticities, _SRGB, rtol=0, atol=0.005):
        chromaticities = _SRGB
    if isinstance(curve, float) and (not 0.1 <= curve <= 10 or (chromaticities == _SRGB and abs(curve - 2.2) < 0.03)):
        curve = None
    return Colours(tuple(chromaticities), curve)


def _span_a_space(chromaticities: Sequence[float]) -> bool:
    """Whether white lies among the three primaries."""
    if len(chromaticities) != 8 or not all(abs(each) < 2 for each in chromaticities) or min(chromaticities[1::2]) == 0:
        return False
    points = np.c_[np.reshape(chromaticities, (4, 2)), np.ones(4)]
    return bool(abs(np.linalg.det(points[1:])) > 1e-3 and (np.linalg.solve(points[1:].T, points[0]) > 0).all())


@lru_cache(maxsize=64)
def as_profile(colours: Colours) -> bytes:
    from imagecodecs import cms_profile

    codes = np.linspace(0, 1, _STEPS)
    if colours.is_narrow:
        codes = ((codes * 255 - 16) / 219).clip(0, 1)
    if colours.curve is None:
        light = np.where(codes <= 0.04045, codes / 12.92, ((codes + 0.055) / 1.055) ** 2.4)
    elif isinstance(colours.curve, tuple):
        light = np.interp(codes, np.linspace(0, 1, len(colours.curve)), colours.curve)
    else:
        light = codes**colours.curve
    white, *primaries = np.c_[np.reshape(colours.chromaticities, (4, 2)), np.ones(4)].tolist()
    table = (light * 65535).round().astype(np.uint16)
    profile = cms_profile("rgb", whitepoint=white, primaries=np.ravel(primaries).tolist(), transferfunction=table)
    return profile[:24] + bytes(12) + profile[36:]  # Without the time of day, for datasets keep its digest.
