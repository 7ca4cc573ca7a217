"""A PIL image, with what it still knows of its file's colours and orientation."""

from pathlib import Path

import numpy as np
from PIL import Image

from benchkit.errors import BenchkitError
from benchkit.imaging.colours import SRGB, Stated, from_codes, from_numbers
from benchkit.imaging.exif import ORIENTATION, Entry, parse_exif
from benchkit.imaging.opened import Opened, Space, from_array, lab_to_srgb

_SPACES: dict[str, Space] = {"CMYK": "cmyk", "LAB": "lab"}


def open_pillow(image: Image.Image, source: Path) -> Opened:
    if image.mode in ("I", "F"):
        raise BenchkitError(
            f"{source} has mode {image.mode}, which does not say where white is; "
            "pass its file's path, or an array of uint8, uint16 or floats in [0, 1]"
        )
    was_closed = (file := getattr(image, "fp", True)) is None or getattr(file, "closed", False)
    try:
        image.load()  # Pillow turns a TIFF upright only now, and finds what follows a PNG's pixels.
    except Exception as error:  # Of a kind that depends on the format.
        if was_closed:
            raise BenchkitError(f"{source} was closed before Pillow read it; use it inside its `with` block") from error
        raise
    space = _SPACES.get(image.mode, "grey" if Image.getmodebase(image.mode) == "L" else "rgb")
    mode = ("L" if space == "grey" else "RGB") + "A" * image.has_transparency_data
    is_ready = image.mode in (mode, *_SPACES) or image.mode.startswith("I;16")
    pixels = from_array(np.asarray(image if is_ready else image.convert(mode)), space)
    pixels = lab_to_srgb(pixels, is_signed=True) if space == "lab" else pixels

    tags = image.getexif()  # Its orientation is XMP's where EXIF has none, and may have been changed since.
    exif = parse_exif(image.info.get("exif") or tags.tobytes())
    turn = turn if (turn := tags.get(ORIENTATION)) in range(1, 9) else 1
    exif = exif._replace(main=exif.main | {ORIENTATION: Entry(1, np.array([turn], np.uint8))})
    return Opened(lambda: pixels, space, _colours(image), exif)


def _colours(image: Image.Image) -> Stated | None:
    """As a PNG or a HEIC states them. Like their readers, it leaves a mere sRGB to EXIF."""
    info = image.info
    if info.get("icc_profile") or "srgb" in info:
        return info.get("icc_profile") or SRGB
    if codes := info.get("nclx_profile"):
        stated = from_codes(codes["color_primaries"], codes["transfer_characteristics"])
    else:
        stated = from_numbers(info.get("chromaticity", ()), 1 / info["gamma"] if info.get("gamma") else None)
    return None if stated == SRGB else stated
