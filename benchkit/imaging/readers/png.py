"""PNG. libvips decodes it, but knows few of the chunks, and none that follow the pixels."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyvips

from benchkit.imaging.captions import png_chunk
from benchkit.imaging.colours import SRGB, Stated, from_codes, from_numbers
from benchkit.imaging.exif import ORIENTATION, Entry, parse_exif
from benchkit.imaging.opened import Opened, unsupported
from benchkit.imaging.readers.common import STREAMED, from_vips

_CHUNKS = (b"cICP", b"sRGB", b"gAMA", b"cHRM", b"eXIf", b"iCCP", b"orNT")  # The last is ImageMagick's orientation.
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
# ImageMagick, GIMP and ExifTool keep other formats' metadata as hexadecimal text.
_KEYWORD = re.compile(rb"(XML:com\.adobe\.xmp|Raw profile type (exif|APP1|xmp|iptc|8bim|icc|icm))\0")
_CAPTION = re.compile(rb"(Title|Author|Description|Copyright|Creation Time|Disclaimer|Warning|Source|Comment)\0")
_LONGEST_TEXT = 1 << 24
_COLOUR_TYPE, _RGB = 25, 2


def open_png(data: bytes, source: Path) -> Opened:
    if data.startswith(b"CgBI", 12):
        raise unsupported(source, "is in Xcode's variant of PNG")
    found: dict[bytes, bytes] = {}
    pictures, texts = 0, []
    for kind, body, checksum in _chunks(data):
        # The first frame of an animation is the ordinary picture, if it is announced before that.
        pictures += (kind == b"fcTL") if pictures else (kind == b"IDAT")
        if kind == b"IDAT":
            continue
        if kind in _TEXTS and _CAPTION.match(body):
            texts.append(png_chunk(kind, bytes(body)))
        keyword = _KEYWORD.match(body) if kind in _TEXTS else None
        name = keyword[2] or b"xmp" if keyword else kind
        if (keyword or kind in _CHUNKS) and name not in found:
            if zlib.crc32(body, zlib.crc32(kind)) != checksum:
                raise ValueError(f"the checksum of {kind!r} is wrong")
            found[name] = _text(kind, body[keyword.end() :], bool(keyword[2])) if keyword else bytes(body)

    def first(*names: bytes) -> bytes:
        return next((found[name] for name in names if name in found), b"")

    exif = parse_exif(block := first(b"eXIf", b"exif", b"APP1"))
    if turn := first(b"orNT"):
        exif = exif._replace(main={ORIENTATION: Entry(1, np.frombuffer(turn, np.uint8))} | exif.main)
    return from_vips(pyvips.Image.pngload_buffer(data, **STREAMED), source)._replace(
        colours=_colours(found),
        exif=exif,
        exif_block=block,
        xmp=first(b"xmp"),
        iptc=first(b"iptc", b"8bim"),
        texts=b"".join(texts),
        pictures=pictures,
        is_plain=data[_COLOUR_TYPE] == _RGB,
    )


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview, int]]:
    """Up to the last whole one. Whether the pixels are all there is for the decoder to say."""
    at, view = 8, memoryview(data)
    while at + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IEND" or not kind.isalpha() or (end := at + 8 + length) + 4 > len(data):
            return
        yield kind, view[at + 8 : end], int.from_bytes(data[end : end + 4])
        at = end + 4


def _text(kind: bytes, body: memoryview, is_hexadecimal: bool) -> bytes:
    """Of a chunk, from after its keyword."""
    text, is_compressed = bytes(body), kind == b"zTXt"
    if kind == b"iTXt":
        text, is_compressed = text[2:].split(b"\0", 2)[2], bool(text[0])
    elif is_compressed:
        text = text[1:]
    if is_compressed:
        inflater = zlib.decompressobj()
        text = inflater.decompress(text, _LONGEST_TEXT)
        if not inflater.eof:  # Photoshop's lists of ancestors can run to this, and are no loss.
            return b""
    # Its first two lines are a name and a length.
    return bytes.fromhex(text.lstrip().split(b"\n", 2)[-1].decode()) if is_hexadecimal else text


def _colours(found: dict[bytes, bytes]) -> Stated | None:
    """In the order that the specification gives."""
    if b"cICP" in found:
        primaries, transfer, _, is_full = found[b"cICP"]
        if (primaries, transfer) != (2, 2):  # Both "unspecified".
            return from_codes(primaries, transfer, not is_full)
    name, _, packed = found.get(b"iCCP", b"").partition(b"\0")
    if name == b"ITUR_2100_PQ_FULL":  # How it was said before there was cICP.
        return "HDR"
    # libpng would drop, without a word, a profile in which it finds any flaw.
    profile = packed or found.get(b"icc") or found.get(b"icm")
    with suppress(zlib.error):
        profile = _text(b"zTXt", memoryview(packed), is_hexadecimal=False) or profile
    if profile or b"sRGB" in found:
        return profile or SRGB
    chromaticities = [each / 1e5 for each in struct.unpack(">8i", found.get(b"cHRM", bytes(32)))]
    [gamma] = struct.unpack(">I", found.get(b"gAMA", bytes(4)))
    stated = from_numbers(chromaticities, 1e5 / gamma if gamma else None)
    return None if stated == SRGB else stated  # Programs write these by habit, so EXIF may know better.
