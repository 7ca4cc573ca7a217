"""EXIF in TIFF files and the raw files built on TIFF, where libvips neither reads nor writes it."""

import struct
import warnings

from PIL import ExifTags, Image

_Tag, _Directory = ExifTags.Base, ExifTags.IFD
# The rest of a TIFF's first directory describes how its own pixels are stored.
_ABOUT_THE_PHOTO = (
    _Tag.ImageDescription,
    _Tag.Make,
    _Tag.Model,
    _Tag.DateTime,
    _Tag.Artist,
    _Tag.Copyright,
    _Tag.Software,
)
_PREFIX = b"Exif\0\0"
_ENTRY = 12  # Bytes.


def _portable(data: bytes, offset: int = 8, endian: str | None = None) -> bytes | None:
    """What a TIFF structure says of the photo, as another whose directory will lie at `offset`."""
    source, kept = Image.Exif(), Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            source.load(data)
            kept.update({tag: source[tag] for tag in _ABOUT_THE_PHOTO if tag in source})
            for directory in (_Directory.Exif, _Directory.GPSInfo):
                # These two hold offsets into the old file.
                tags = source.get_ifd(directory).items()
                if movable := {tag: value for tag, value in tags if tag not in (_Tag.MakerNote, _Directory.Interop)}:
                    kept[directory] = movable
            kept.endian = endian
            return kept.tobytes(offset) if kept else None
    except (SyntaxError, ValueError, TypeError, struct.error):  # No TIFF structure, or a damaged one.
        return None


def read_exif(file: bytes) -> bytes | None:
    return _portable(file)


def with_exif(tiff: bytes, exif: bytes) -> bytes:
    """Append the tags, and then a first directory that lists both the file's own and those."""
    order = "<" if tiff.startswith(b"II") else ">"
    end = len(tiff) + len(tiff) % 2
    if not (block := _portable(exif, end, order)):
        return tiff

    def entries(data: bytes, start: int) -> dict[int, bytes]:
        places = (start + 2 + _ENTRY * n for n in range(*struct.unpack_from(f"{order}H", data, start)))
        return {struct.unpack_from(f"{order}H", data, at)[0]: data[at : at + _ENTRY] for at in places}

    added = block[len(_PREFIX) + 8 :]
    added += bytes(len(added) % 2)
    merged = entries(added, 0) | entries(tiff, *struct.unpack_from(f"{order}I", tiff, 4))
    directory = struct.pack(f"{order}H", len(merged)) + b"".join(merged[tag] for tag in sorted(merged)) + bytes(4)
    return b"".join(
        [tiff[:4], struct.pack(f"{order}I", end + len(added)), tiff[8:], bytes(end - len(tiff)), added, directory]
    )
