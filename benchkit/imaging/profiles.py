"""Embedded colour profiles."""

from functools import lru_cache

import pyvips
import torch
from torch import Tensor

from benchkit.imaging.encodings import PROPHOTO_GAMMA, convert, from_linear
from benchkit.imaging.input_kind import Encoding, InputKind
from benchkit.ops import from_float, identity_lut
from benchkit.storage import digest

_FIELD = "icc-profile-data"


def to_srgb(image: pyvips.Image) -> pyvips.Image:
    """Through the embedded profile, at 16 bits so that no levels merge."""
    return image.icc_transform("srgb", embedded=True, intent="relative", depth=16)


def embedded_encoding(image: pyvips.Image) -> Encoding | None:
    """Ours that the profile describes, sRGB when there is no profile, and None for any other."""
    if image.interpretation == "cmyk":
        return None
    if not image.get_typeof(_FIELD):
        return "srgb"
    return _recognise(image.get(_FIELD)) if image.bands >= 3 else None


def profile_name(image: pyvips.Image) -> str:
    """Equal for images whose values mean the same: one of our encodings, or else a digest of the profile."""
    return embedded_encoding(image) or (digest(image.get(_FIELD)) if image.get_typeof(_FIELD) else "cmyk")


@lru_cache(maxsize=64)
def _recognise(profile: bytes) -> Encoding | None:
    """Profiles go by many names, so judge one by what it does to some mid-tones."""
    probe = identity_lut(3).flatten(2) * 0.2 + 0.4
    probe = torch.cat([probe, probe / 2, probe * 1.4], dim=1)
    tagged = pyvips.Image.new_from_array(
        from_float(probe, torch.uint16).permute(1, 2, 0).numpy(), interpretation="rgb16"
    ).copy()
    tagged.set_type(pyvips.GValue.blob_type, _FIELD, profile)
    seen = torch.from_numpy(to_srgb(tagged).numpy() / 65535).permute(2, 0, 1)

    def agrees(expected: Tensor, actual: Tensor, levels: float = 0.5) -> bool:
        return bool((expected - actual).abs().mean() < levels / 255)

    if agrees(probe, seen):
        return "srgb"
    # Greys need no matrix, so they spare a phone's photo the wait for colour-science.
    is_grey = (probe == probe[0]).all(0)
    if not agrees(from_linear(probe[:, is_grey] ** PROPHOTO_GAMMA, "srgb"), seen[:, is_grey], levels=4):
        return None
    return "prophoto" if agrees(convert(probe, InputKind(encoding="prophoto"), InputKind()), seen) else None
