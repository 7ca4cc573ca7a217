"""Camera raw files, and where each maker keeps their EXIF."""

import struct
from pathlib import Path

import pyvips

from benchkit.errors import BenchkitError
from benchkit.imaging.captions import RAW_SETTINGS, without
from benchkit.imaging.containers import container_at, is_clip
from benchkit.imaging.exif import IPTC, XMP, Exif, content, parse_exif
from benchkit.imaging.formats import RAW_SUFFIXES
from benchkit.imaging.opened import Opened, from_array
from benchkit.imaging.raw import develop, sensor_of

_RAF_PREVIEW = 84  # Where the offset and length of its JPEG are.
_HEADERS = 1 << 20  # Bytes, within which CR3 and MRW have their metadata.


def open_raw(data: bytes, source: Path) -> Opened:
    def load() -> pyvips.Image:
        return from_array(develop(data, source).permute(1, 2, 0).numpy())

    exif = raw_exif(data)
    xmp = without(content(exif.main, XMP), RAW_SETTINGS)  # An editor would apply them to the finished picture.
    return Opened(load, "raw", exif=exif, xmp=xmp, iptc=content(exif.main, IPTC), is_upright=sensor_of(data).is_turned)


def open_unknown(data: bytes, source: Path) -> Opened:
    """LibRaw knows some cameras whose files have no signature."""
    if source.suffix.lower() in RAW_SUFFIXES or sensor_of(data).pixels:
        return open_raw(data, source)
    if container_at(source) and is_clip(source):
        raise BenchkitError(f"{source} is a video, which only the command `benchkit enhance` takes; give a photo")
    raise BenchkitError(
        f"{source} is truncated, damaged or not an image in a format that benchkit reads; "
        "save it again as JPEG, PNG or TIFF"
    )


def raw_exif(data: bytes) -> Exif:
    def after(mark: bytes, skip: int = 0, start: int = 0, length: int = _HEADERS) -> Exif:
        at = data.find(mark, start, start + length)
        return parse_exif(memoryview(data)[at + len(mark) + skip :]) if at >= 0 else Exif()

    if data.startswith(b"FUJIFILM") and len(data) >= _RAF_PREVIEW + 8:
        return after(b"Exif\0\0", 0, *struct.unpack_from(">II", data, _RAF_PREVIEW))
    if data.startswith(b"ftypcrx ", 4):  # Each directory is a structure of its own, in a box of that name.
        return Exif(after(b"CMT1").main, after(b"CMT2").main, after(b"CMT4").main)
    return after(b"\0TTW", skip=4) if data.startswith(b"\0MRM") else parse_exif(data)
