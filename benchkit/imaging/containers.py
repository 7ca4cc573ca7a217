"""Which files are clips, in what container, and whether they are whole. It needs no PyAV.

Only these containers are opened, each by its own demuxer. So FFmpeg never guesses that a file is a playlist.
"""

import mmap
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from benchkit.imaging.formats import format_at
from benchkit.ownership import head_of


class Container(NamedTuple):
    signature: bytes
    demuxer: str
    suffixes: str  # The first is that of a misnamed one.
    muxer: str | None = None  # Without one, results are Matroska, which holds nearly anything.


MATROSKA = Container(rb"\x1a\x45\xdf\xa3", "matroska", ".mkv", "matroska")
CONTAINERS = (
    Container(rb"....(ftypqt  |moov|mdat|wide|free|skip)", "mov", ".mov .qt", "mov"),
    Container(rb"....ftyp3g", "mov", ".3gp .3g2 .mp4", "3gp"),  # MP4's muxer refuses its AMR sound.
    Container(rb"....ftyp", "mov", ".mp4 .m4v .3gp .3g2", "mp4"),
    Container(rb"\x1a\x45\xdf\xa3.{,40}\x84webm", "matroska", ".webm", "webm"),
    MATROSKA,
    Container(rb"(G.{187}){4}", "mpegts", ".ts", "mpegts"),
    Container(rb"(....G.{187}){4}", "mpegts", ".m2ts .mts", "mpegts"),
    Container(rb"RIFF....AVI ", "avi", ".avi"),
    Container(rb"\0\0\x01\xba", "mpeg", ".mpg .mpeg .vob"),
    Container(rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11", "asf", ".wmv .asf"),
    Container(rb"FLV\x01", "flv", ".flv"),
    Container(rb"\x06\x0e\x2b\x34\x02\x05\x01\x01\x0d\x01\x02", "mxf", ".mxf"),
    Container(rb"OggS.{24}(fishead|\x80theora)", "ogg", ".ogv"),
    Container(rb"YUV4MPEG2 ", "yuv4mpegpipe", ".y4m"),
)
PLACEHOLDER = {"stereo_mode": "left_right"}  # See `state_display_size`.
_SUFFIXES = {suffix for each in CONTAINERS for suffix in each.suffixes.split()} - {".ts", ".mts"}  # Also TypeScript's.
_SOUND_AND_PREVIEWS = {".m4a", ".m4b", ".m4r", ".mka", ".weba", ".wma", ".lrv", ".lrf"}


def container_at(path: Path) -> Container | None:
    with suppress(OSError):
        if path.is_file():  # A pipe would never answer.
            head = head_of(path, 768)
            return next((each for each in CONTAINERS if re.match(each.signature, head, re.DOTALL)), None)
    return None


def is_clip(path: Path) -> bool:
    """Whether it is named as one, even if damaged, or begins as one. A HEIC begins much as an MP4 does."""
    suffix = path.suffix.lower()
    seems_one = suffix in _SUFFIXES or (suffix not in _SOUND_AND_PREVIEWS and bool(container_at(path)))
    return seems_one and not format_at(path)


def result_suffix(path: Path) -> str:
    container = container_at(path)
    suffixes = (container if container and container.muxer else MATROSKA).suffixes.split()
    return path.suffix.lower() if path.suffix.lower() in suffixes else suffixes[0]


def is_cut_short(file: BinaryIO, container: Container) -> bool:
    """By the lengths that its outermost parts state. FFmpeg mostly takes an early end for the true one."""
    size = file.seek(0, os.SEEK_END)

    def read(place: int, count: int) -> bytes:
        file.seek(place)
        return file.read(count)

    place = 0
    while place < size:
        head = read(place, 16)
        if container.demuxer == "mov" and head[4:8].isalnum():
            length = int.from_bytes(head[8:] if head[:4] == b"\0\0\0\1" else head[:4])
            if head[4:8] not in (b"mdat", b"moov", b"moof") and place + length > size:
                return False  # Some phones append data of their own.
        elif container.demuxer == "avi" and head[:4] == b"RIFF" and head[4:8] != b"\xff" * 4:
            length = 8 + int.from_bytes(head[4:8], "little")
        elif container.demuxer == "matroska" and head[:4] in (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67") and head[4:]:
            width = 9 - head[4].bit_length()
            stated = int.from_bytes(head[4 : 4 + width]) & (unknown := (1 << 7 * width) - 1)
            length = 0 if stated == unknown else 4 + width + stated
        else:
            return container.demuxer == "mpegts" and bool(size % 188 and size % 192)
        if not length:  # It was written as a stream, and runs to the end.
            return False
        place += length
    return place > size


def state_display_size(path: Path, width: int, height: int) -> None:
    """In a Matroska file that was written with PLACEHOLDER and without checksums.

    PyAV cannot give the muxer a pixel aspect. For a stereo picture, though, it writes a mode and a display size, and
    the true size takes their place, so that nothing else in the file moves.
    """
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        found = re.search(rb"\x53\xb8\x81\x01\x54\xb0(\x81.|\x82..)\x54\xba(\x81.|\x82..)", data, re.DOTALL)
        assert found
        start, end = found.span()
        room = end - start - 9  # For the width, beside two names, two lengths and the height.
        data[start:end] = b"\x54\xb0%c%b\x54\xba\x83%b" % (0x80 + room, width.to_bytes(room), height.to_bytes(3))
