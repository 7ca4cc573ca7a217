"""Embedded colour profiles."""

from functools import lru_cache

import pyvips
import torch

from benchkit.imaging.encodings import convert
from benchkit.imaging.input_kind import Encoding, InputKind
from benchkit.ops import from_float, identity_lut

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
    encodings: list[Encoding] = ["srgb", "prophoto"]
    for encoding in encodings:
        if (convert(probe, InputKind(encoding=encoding), InputKind()) - seen).abs().mean() < 0.5 / 255:
            return encoding
    return None
