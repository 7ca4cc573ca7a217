"""EXIF: a TIFF structure, which may be a block inside a file or the file itself.

libvips neither reads nor writes it in TIFF and raw files, and Pillow copies and converts every value, however large.
"""

import struct
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from benchkit.imaging.colours import ADOBE_RGB, Colours, from_numbers

ORIENTATION, XMP, IPTC, PHOTOSHOP = 274, 700, 33723, 34377
_CURVE, _WHITE, _PRIMARIES, _COLOUR_SPACE, _GAMMA, _INTEROP_INDEX = 301, 318, 319, 40961, 42240, 1
_PHOTO, _GPS, _INTEROP, _MAKER_NOTE = 34665, 34853, 40965, 37500  # These hold offsets into the structure.
_NOT_PORTABLE = (_INTEROP, _MAKER_NOTE, 40962, 40963)  # The last two are the width and height.
# Description, make, model, resolution, software, date, artist, rating, copyright, and Windows' five.
# The rest of a first directory describes how its own pixels are stored.
_ABOUT_THE_PHOTO = {270, 271, 272, 282, 283, 296, 305, 306, 315, 18246, 33432, *range(40091, 40096)}
PREFIX = b"Exif\0\0"
# By number, from 1. A ratio is two values.
_TYPES = dict(enumerate(["u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4", "f4", "f8", "u4"], 1))
_BIG_TYPES = {16: "u8", 17: "i8", 18: "u8"}
_LONG, _BYTES, _RATIOS = 4, 7, (5, 10)
_MOST_ENTRIES, _LARGEST_KEPT = 1000, 1 << 14  # The second in bytes.


class Entry(NamedTuple):
    type: int
    values: np.ndarray  # A view of the file's bytes, so that no count can cost memory.


Directory = dict[int, Entry]


class Exif(NamedTuple):
    main: Directory = {}
    photo: Directory = {}
    gps: Directory = {}
    interop: Directory = {}


def parse_exif(data: bytes | memoryview) -> Exif:
    """All that lies within `data`, so nothing if that is no TIFF structure. ORF and RW2 differ only in its number."""
    view = memoryview(data)
    while view[:6] == PREFIX:
        view = view[6:]
    head = bytes(view[:16])
    if len(head) < 16 or head[:2] not in (b"II", b"MM"):
        return Exif()
    order, is_big = "<" if head[:2] == b"II" else ">", head[2:4] in (b"+\0", b"\0+")
    count, offset = (struct.Struct(order + code) for code in ("QQ" if is_big else "HI"))
    layout = struct.Struct(f"{order}HH{offset.format[1] * 2}")

    def directory(start: int) -> Directory:
        found: Directory = {}
        with suppress(struct.error, OverflowError):  # It ends where the data does.
            for index in range(min(*count.unpack_from(view, start), _MOST_ENTRIES) if start > 0 else 0):
                place = start + count.size + index * layout.size
                tag, kind, number, at = layout.unpack_from(view, place)
                if code := _TYPES.get(kind) or _BIG_TYPES.get(kind):
                    size = number * int(code[1]) * (2 if kind in _RATIOS else 1)
                    at = at if size > offset.size else place + layout.size - offset.size
                    if size and at + size <= len(view):
                        found[tag] = Entry(kind, np.frombuffer(view[at : at + size], order + code))
        return found

    main = directory(*offset.unpack_from(view, offset.size))
    photo = directory(integer(main, _PHOTO))
    return Exif(main, photo, directory(integer(main, _GPS)), directory(integer(photo, _INTEROP)))


def integer(directory: Directory, tag: int) -> int:
    """0 if there is none."""
    return int(directory[tag].values[0]) if tag in directory and directory[tag].values.dtype.kind != "f" else 0


def content(directory: Directory, tag: int) -> bytes:
    return directory[tag].values.tobytes() if tag in directory else b""


def _ratios(directory: Directory, tag: int) -> list[float]:
    if tag not in directory or directory[tag].type not in _RATIOS:
        return []
    return [above / (below or 1) for above, below in directory[tag].values[:12].reshape(-1, 2).tolist()]


def stated_colours(exif: Exif) -> Colours:
    """Cameras mark Adobe RGB as "uncalibrated" and R03, and a few as 2. TIFF gives primaries and a curve."""
    space = integer(exif.photo, _COLOUR_SPACE)
    if space == 1:
        return Colours()
    if space == 2 or content(exif.interop, _INTEROP_INDEX).startswith(b"R03"):
        return ADOBE_RGB
    chromaticities = _ratios(exif.main, _WHITE) + _ratios(exif.main, _PRIMARIES)
    if (table := exif.main.get(_CURVE)) and table.values.itemsize == 2 and 256 <= len(table.values) <= 3 << 16:
        first = table.values[: len(table.values) // 3] if len(table.values) % 3 == 0 else table.values
        return from_numbers(chromaticities, tuple((first / 65535).tolist()))
    return from_numbers(chromaticities, next(iter(_ratios(exif.photo, _GAMMA)), 2.2))


def portable(exif: Exif) -> bytes:
    """What it says of the photo, as a block for another file."""
    main, values = _packed(exif, "<", 8)
    if not main:
        return b""
    return PREFIX + struct.pack("<2sHI", b"II", 42, 8 + len(values)) + values + _listing(main, "<")


def with_exif(tiff: bytes, exif: Exif, iptc: bytes) -> bytes:
    """Append the tags, and then a first directory that lists both the file's own and those.

    libvips would write only the first quarter of the IPTC.
    """
    order = "<" if tiff.startswith(b"II") else ">"
    end = len(tiff) + len(tiff) % 2
    main, values = _packed(exif, order, end)
    if len(iptc) > 4:
        main[IPTC] = struct.pack(f"{order}HHII", IPTC, _BYTES, len(iptc), end + len(values))
        values += iptc + bytes(len(iptc) % 2)
    [start] = struct.unpack_from(f"{order}I", tiff, 4)
    for index in range(*struct.unpack_from(f"{order}H", tiff, start)):
        entry = tiff[start + 2 + 12 * index : start + 14 + 12 * index]
        main[struct.unpack_from(f"{order}H", entry)[0]] = entry
    header = tiff[:4] + struct.pack(f"{order}I", end + len(values))
    return b"".join([header, memoryview(tiff)[8:], bytes(end - len(tiff)), values, _listing(main, order)])


def _packed(exif: Exif, order: str, start: int) -> tuple[dict[int, bytes], bytes]:
    """The entries of a first directory, and all that they point to if that lies at `start`."""
    values = bytearray()

    def placed(data: bytes) -> bytes:
        offset = start + len(values)
        values.extend(data + bytes(len(data) % 2))
        return struct.pack(f"{order}I", offset)

    def entries(directory: Directory, below: dict[int, dict[int, bytes]]) -> dict[int, bytes]:
        packed = {}
        for tag, (kind, array) in directory.items():
            if kind in _TYPES and array.nbytes <= _LARGEST_KEPT and tag not in _NOT_PORTABLE:
                data = array.astype(order + _TYPES[kind]).tobytes()
                head = struct.pack(f"{order}HHI", tag, kind, len(array) // (2 if kind in _RATIOS else 1))
                packed[tag] = head + (placed(data) if len(data) > 4 else data.ljust(4, b"\0"))
        for tag, listed in below.items():
            if listed:
                packed[tag] = struct.pack(f"{order}HHI", tag, _LONG, 1) + placed(_listing(listed, order))
        return packed

    main = {tag: entry for tag, entry in exif.main.items() if tag in _ABOUT_THE_PHOTO}
    return entries(main, {_PHOTO: entries(exif.photo, {}), _GPS: entries(exif.gps, {})}), bytes(values)


def _listing(entries: dict[int, bytes], order: str) -> bytes:
    return struct.pack(f"{order}H", len(entries)) + b"".join(entries[tag] for tag in sorted(entries)) + bytes(4)
