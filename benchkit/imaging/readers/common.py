"""JPEG, WebP and GIF, through libvips."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import pyvips

from benchkit.imaging.captions import PHOTOSHOP
from benchkit.imaging.exif import content, parse_exif
from benchkit.imaging.opened import Opened, Space, blob, check_pixels, from_array, unsupported

STREAMED = {"fail_on": "error", "access": "sequential"}  # The pixels can be read once, from the top down.

_FRAMES, _PLAIN_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}, (0xC0, 0xC1, 0xC2)
_HIERARCHICAL_FRAMES, _JPEG_LS = (0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF), 0xF7
_SCAN, _APP2, _APP13 = 0xDA, 0xE2, 0xED
_MARKER = re.compile(rb"\xff++([\xc0-\xfe])(..)", re.DOTALL)
_MOST_SEGMENTS = 10_000
_MP_ENTRIES, _MP_THUMBNAIL, _MP_GAIN_MAP = 0xB002, 1, 5
_AUXILIARY = re.compile(rb"hdr-gain-map|iso:ts:21496|HDRGainMap|AuxiliaryImageType|/depthmap/")

_Part = Literal["photo", "thumbnail", "auxiliary"]  # The last is a gain map, a depth map or a matte.


def from_vips(image: pyvips.Image, source: Path) -> Opened:
    check_pixels(image.width, image.height, source)
    space: Space = "cmyk" if image.interpretation == "cmyk" else "grey" if image.bands < 3 else "rgb"
    profile, exif, xmp, iptc = (blob(image, f"{name}-data") for name in ("icc-profile", "exif", "xmp", "iptc"))
    pictures = image.get_n_pages()
    return Opened(lambda: image, space, profile or None, parse_exif(exif), exif, xmp, iptc, pictures=pictures)


def open_webp(data: bytes, source: Path) -> Opened:
    return from_vips(pyvips.Image.webpload_buffer(data, **STREAMED), source)._replace(is_plain=True)


def open_gif(data: bytes, source: Path) -> Opened:
    return from_vips(pyvips.Image.gifload_buffer(data, **STREAMED), source)


def open_jpeg(data: bytes, source: Path) -> Opened:
    """Left to choose, libvips would take one with a gain map to another decoder, which drops its metadata."""
    coding, bits, resources = _PLAIN_FRAMES[0], 8, []
    others: list[_Part] | None = None
    for marker, start, end in _segments(data):
        if marker in (*_HIERARCHICAL_FRAMES, _JPEG_LS):
            raise unsupported(source, "is hierarchical JPEG or JPEG-LS")
        if marker in _FRAMES:
            coding, bits = marker, data[start]
        elif marker == _APP2 and data.startswith(b"MPF\0", start) and others is None:
            others = _other_pictures(data, start + 4)
        elif marker == _APP13 and data.startswith(PHOTOSHOP, start):  # libvips keeps only one of these.
            resources.append(data[start + len(PHOTOSHOP) : end])
    others = others or []
    opened = from_vips(pyvips.Image.jpegload_buffer(data, **STREAMED), source)
    opened = opened._replace(pictures=1 + others.count("photo"), iptc=b"".join(resources))
    if bits == 8:
        return opened._replace(is_plain=coding in _PLAIN_FRAMES and "auxiliary" not in others)

    def load() -> pyvips.Image:
        from imagecodecs import jpeg8_decode

        if not data.rstrip(b"\0").endswith(b"\xff\xd9"):  # The decoder would fill the rest with grey.
            raise EOFError
        return from_array(jpeg8_decode(data), opened.space, bits)

    return opened._replace(load=load)


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker of each before the pixels, and where its content starts and ends."""
    at = 2
    for _ in range(_MOST_SEGMENTS):
        if not (match := _MARKER.match(data, at)) or match[1][0] == _SCAN:
            return
        at = match.start(2) + int.from_bytes(match[2])
        yield match[1][0], match.end(), at


def _other_pictures(data: bytes, start: int) -> list[_Part]:
    """Those that a multi-picture index at `start` lists after the first, and that are there."""

    def part(kind: int, at: int, size: int) -> _Part:
        if kind == _MP_GAIN_MAP or _AUXILIARY.search(data, at, at + min(size, 4096)):
            return "auxiliary"
        return "thumbnail" if kind == _MP_THUMBNAIL else "photo"

    entries = content(parse_exif(memoryview(data)[start : start + 65535]).main, _MP_ENTRIES)
    layout = "<3I4x" if data.startswith(b"II", start) else ">3I4x"
    return [
        part(attributes >> 16 & 0xFF, start + offset, size)
        for attributes, size, offset in struct.iter_unpack(layout, entries[16 : len(entries) // 16 * 16])
        if data.startswith(b"\xff\xd8", start + offset)
    ]
