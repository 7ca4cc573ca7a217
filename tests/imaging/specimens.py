"""One picture as files of every kind, most of them written by a library other than the one that reads them."""

import io
import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pyvips
import tifffile
import torch
from PIL import ExifTags, Image

from benchkit.imaging.captions import png_chunk
from benchkit.imaging.exif import parse_exif, portable
from benchkit.imaging.files import decode
from benchkit.imaging.photos import encode_photo, read_photo
from benchkit.ops import from_float, to_float
from tests.pictures import smooth_picture

pillow_heif.register_heif_opener()

RGB = from_float(smooth_picture(32, 48) * 0.6 + 0.2, torch.uint8).permute(1, 2, 0).contiguous().numpy()
DEEP = RGB.astype(np.uint16) * 256 + 77
GREY = RGB[..., :1].repeat(3, axis=2)
Tag = ExifTags.Base
_BEST = {
    "JPEG": {"quality": 100, "subsampling": 0},
    "MPO": {"quality": 100, "subsampling": 0},
    "WEBP": {"lossless": True},
    "AVIF": {"quality": 100, "subsampling": "4:4:4", "speed": 10, "max_threads": 1},
    "HEIF": {"quality": 100, "chroma": 444, "enc_params": {"preset": "ultrafast"}},
}


def saved(kind, samples=RGB, mode=None, **options):
    image = Image.fromarray(samples)
    image.convert(mode or image.mode).save(file := io.BytesIO(), kind, **_BEST.get(kind, {}) | options)
    return file.getvalue()


def tiff(samples=RGB, photometric="rgb", **options):
    tifffile.imwrite(file := io.BytesIO(), samples, photometric=photometric, metadata=None, **options)
    return file.getvalue()


def png(samples=RGB, late=False, **chunks):
    """With these chunks before the pixels or, if `late`, after them."""
    data, at = saved("PNG", samples), -12 if late else 33
    return data[:at] + b"".join(png_chunk(kind.encode(), body) for kind, body in chunks.items()) + data[at:]


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def exif(photo=None, gps=None, **main):
    block = Image.Exif()
    block.update({Tag[name]: value for name, value in main.items()})
    block.update(
        {tag: values for tag, values in {ExifTags.IFD.Exif: photo, ExifTags.IFD.GPSInfo: gps}.items() if values}
    )
    return block.tobytes()


def _box(kind, body):
    return struct.pack(">I4s", 8 + len(body), kind) + body


def _directory(values):
    block = Image.Exif()
    block.update(values)
    return block.tobytes()[6:]


LENS, NORTH = {Tag.LensModel: "A lens"}, {ExifTags.GPS.GPSLatitudeRef: "N"}
EXIF = exif(LENS, NORTH, Make="A maker")
_CANON = {b"CMT1": {Tag.Make: "A maker"}, b"CMT2": LENS, b"CMT4": NORTH}
# How these raw files begin. None has a sensor's data.
RAW_HEADERS = {
    "ORF": b"MMOR" + EXIF[10:],
    "RW2": b"IIU\0" + portable(parse_exif(EXIF))[10:],
    "RAF": b"FUJIFILMCCD-RAW ".ljust(84) + struct.pack(">II", 92, 2000) + saved("JPEG", exif=EXIF),
    "CR3": _box(b"ftyp", b"crx " + bytes(12))
    + _box(b"moov", _box(b"uuid", bytes(16) + b"".join(_box(kind, _directory(each)) for kind, each in _CANON.items()))),
}


def xmp(attributes="", elements=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/" '
        f"{attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def read(data, name="photo"):
    """(H, W, 3) sRGB from 0 to 255."""
    return to_float(decode(data, Path(name), only_srgb=True).pixels).permute(1, 2, 0).numpy() * 255


def error(data, expected=RGB, name="photo"):
    """The mean, in 8-bit levels."""
    seen = read(data, name)
    assert seen.shape == expected.shape
    return np.abs(seen - expected / (257 if expected.dtype == np.uint16 else 1)).mean()


def rewritten(data, kind="png", name="photo"):
    """The file that an edit which changes nothing gives."""
    Path(name).write_bytes(data)
    photo = read_photo(Path(name))
    return encode_photo(from_float(to_float(photo.pixels), photo.dtype), photo, kind, 100)


def field(data, name):
    image = pyvips.Image.new_from_buffer(data, "")
    return image.get(name) if image.get_typeof(name) else None
