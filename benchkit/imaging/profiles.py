"""What a file's colours mean, through its ICC profile or one made of what it states."""

import io
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyvips
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.colours import SRGB, Colours, Unconvertible, as_profile
from benchkit.imaging.encodings import PROPHOTO_GAMMA, convert, from_linear
from benchkit.imaging.exif import stated_colours
from benchkit.imaging.input_kind import Encoding, InputKind
from benchkit.imaging.opened import Opened, Space
from benchkit.ops import from_float, identity_lut
from benchkit.storage import digest

_FIELD = "icc-profile-data"
_SPACE = slice(16, 20)  # Of a profile's header.
_HDR_TAG = re.compile(rb"cicp\0{4}.[\x10\x12]\0[\0\x01]", re.DOTALL)  # The codes of PQ and HLG.


def _profile(opened: Opened) -> bytes | Unconvertible:
    """Empty for sRGB, and for CMYK that names no press."""
    stated = SRGB if opened.space in ("lab", "raw") else opened.colours or stated_colours(opened.exif)
    if isinstance(stated, Colours):
        return b"" if stated == SRGB or opened.space == "cmyk" else as_profile(stated)
    return "HDR" if isinstance(stated, bytes) and _HDR_TAG.search(stated) else stated


def _encoding(opened: Opened, profile: bytes) -> Encoding | None:
    if opened.space == "cmyk" or (opened.space == "grey" and profile[_SPACE] == b"GRAY"):
        return None
    return _recognise(profile) if profile else "srgb"


@lru_cache(maxsize=64)
def _suits(profile: bytes, space: Space) -> bool:
    from PIL import ImageCms

    mode = "CMYK" if space == "cmyk" else "L" if (space, profile[_SPACE]) == ("grey", b"GRAY") else "RGB"
    with suppress(OSError, ImageCms.PyCMSError):
        ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
        return True
    return False


def has_unusable_profile(opened: Opened) -> bool:
    """libvips, like any viewer, then goes on as if there were none."""
    return isinstance(opened.colours, bytes) and opened.space != "lab" and not _suits(opened.colours, opened.space)


def encoding_of(opened: Opened, source: Path) -> Encoding | None:
    """Ours that the file describes, sRGB if it says nothing, and None for any other that can be converted."""
    if isinstance(profile := _profile(opened), str):
        raise BenchkitError(f"{source} is {profile}; export it as sRGB or Display P3")
    return _encoding(opened, profile)


def profile_name(opened: Opened) -> str:
    """Equal for files whose values mean the same: one of our encodings, or else a digest of the profile."""
    if isinstance(profile := _profile(opened), str):
        return profile
    return _encoding(opened, profile) or (digest(profile) if profile else "cmyk")


def to_srgb(image: pyvips.Image, opened: Opened) -> pyvips.Image:
    """The file's colour bands, at 16 bits so that no levels merge."""
    profile = _profile(opened)
    if image.bands == 1 and profile[_SPACE] != b"GRAY":
        image = image.bandjoin([image, image]).copy(interpretation="srgb" if image.format == "uchar" else "rgb16")
    return _through(image, profile)


def _through(image: pyvips.Image, profile: bytes | str) -> pyvips.Image:
    tagged = image.copy()
    if profile:
        tagged.set_type(pyvips.GValue.blob_type, _FIELD, profile)
    return tagged.icc_transform("srgb", embedded=True, intent="relative", depth=16)


@lru_cache(maxsize=64)
def _recognise(profile: bytes) -> Encoding | None:
    """Profiles go by many names, so judge one by what it does to some mid-tones."""
    probe = identity_lut(3).flatten(2) * 0.2 + 0.4
    probe = torch.cat([probe, probe / 2, probe * 1.4], dim=1)
    image = pyvips.Image.new_from_array(
        from_float(probe, torch.uint16).permute(1, 2, 0).numpy(), interpretation="rgb16"
    )
    seen = torch.from_numpy(_through(image, profile).numpy() / 65535).permute(2, 0, 1)

    def agrees(expected: Tensor, actual: Tensor, levels: float = 0.5) -> bool:
        return bool((expected - actual).abs().mean() < levels / 255)

    if agrees(probe, seen):
        return "srgb"
    # Greys need no matrix, so they spare a phone's photo the wait for colour-science.
    is_grey = (probe == probe[0]).all(0)
    if not agrees(from_linear(probe[:, is_grey] ** PROPHOTO_GAMMA, "srgb"), seen[:, is_grey], levels=4):
        return None
    return "prophoto" if agrees(convert(probe, InputKind(encoding="prophoto"), InputKind()), seen) else None
