"""HEIC and AVIF, which share a container. pillow-heif reads that for both, and libvips has the decoder for AVIF."""

import re
from pathlib import Path

import numpy as np
import pillow_heif
import pyvips

from benchkit.imaging.colours import SRGB, from_codes
from benchkit.imaging.exif import parse_exif
from benchkit.imaging.formats import format_of
from benchkit.imaging.opened import Opened, check_pixels, from_array, straightened, unsupported
from benchkit.imaging.readers.common import STREAMED

_TURN = re.compile(rb"\0\0\0\x09(irot[\x01-\x03]|imir)")
_FRAME_COUNT = re.compile(rb"stsz\0{4}....(....)", re.DOTALL)
_SEQUENCE = re.compile(rb"....ftyp(....){0,10}?(msf1|avis)", re.DOTALL)


def open_heif(data: bytes, source: Path) -> Opened:
    file = pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_pixels(file.size[0], file.size[1], source)
    info, bits = file.info, file.info["bit_depth"]

    def load() -> pyvips.Image:
        if format_of(data) == "AVIF":
            decoded = pyvips.Image.heifload_buffer(data, **STREAMED)
            samples = decoded.numpy() >> (16 - bits if bits > 8 else 0)
        else:
            try:
                samples = np.asarray(file)
            except RuntimeError as error:
                if "plugin" in str(error).lower():
                    raise unsupported(source, "is HEIF with a codec other than HEVC and AV1") from None
                raise
        image = from_array(samples, bits=bits)
        return straightened(image) if file.premultiplied_alpha else image

    codes = info.get("nclx_profile")
    coded = from_codes(codes["color_primaries"], codes["transfer_characteristics"]) if codes else SRGB
    frames = _FRAME_COUNT.search(data) if _SEQUENCE.match(data) else None
    return Opened(
        load,
        "grey" if file.mode[0] in "LI" else "rgb",
        # Encoders write sRGB's codes when they were told nothing, so EXIF may know better.
        info.get("icc_profile") or (None if coded == SRGB else coded),
        parse_exif(exif := info.get("exif") or b""),
        exif,
        info.get("xmp") or b"",
        is_upright=bool(_TURN.search(data)),  # The decoder obeys these boxes, which EXIF only repeats.
        pictures=max(len(file), int.from_bytes(frames[1]) if frames else 1),
    )
