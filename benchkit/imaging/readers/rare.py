"""The formats that libvips' wheel lacks. Pillow's plugins are called directly, as `Image.open` has a lower limit."""

import io
import re
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pyvips
from PIL import BmpImagePlugin, ImageFile, Jpeg2KImagePlugin, PpmImagePlugin, TgaImagePlugin

from benchkit.imaging.colours import Colours, Stated, from_numbers
from benchkit.imaging.opened import Opened, Space, check_pixels, from_array, unsupported

_BMP_INFO, _BMP_V4, _BMP_V5 = 14, 108, 124  # Where that header starts, and its sizes.
_BMP_HOLDS_ANOTHER_FORMAT = (4, 5)
_PPM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,9})" * 3 + rb"\s")


def _from_pillow(file: ImageFile.ImageFile, source: Path) -> Opened:
    check_pixels(file.width, file.height, source)
    is_grey = file.mode in ("1", "L", "LA")

    def load() -> pyvips.Image:
        return from_array(np.asarray(file.convert(("L" if is_grey else "RGB") + "A" * file.has_transparency_data)))

    return Opened(load, "grey" if is_grey else "rgb")


def open_tga(data: bytes, source: Path) -> Opened:
    return _from_pillow(TgaImagePlugin.TgaImageFile(io.BytesIO(data)), source)


def open_bmp(data: bytes, source: Path) -> Opened:
    size, compression = struct.unpack_from("<I12xI", data, _BMP_INFO)
    if size >= 40 and compression in _BMP_HOLDS_ANOTHER_FORMAT:
        raise unsupported(source, "is a printer's BMP")
    opened = _from_pillow(BmpImagePlugin.BmpImageFile(io.BytesIO(data)), source)
    return opened._replace(colours=_bmp_colours(data, size, source)) if size >= _BMP_V4 else opened


def _bmp_colours(data: bytes, size: int, source: Path) -> Stated | None:
    kind, *numbers, gamma = struct.unpack_from("<56x4s9iI", data, _BMP_INFO)
    if kind == b"KNIL":
        raise unsupported(source, "keeps its colour profile in another file")
    if kind == b"DEBM" and size >= _BMP_V5:
        start, length = struct.unpack_from("<112x2I", data, _BMP_INFO)
        return struct.unpack_from(f"{length}s", data, _BMP_INFO + start)[0]
    if any(kind):  # It names sRGB.
        return None
    primaries = [part / (sum(xyz) or 1) for xyz in np.reshape(numbers, (3, 3)).tolist() for part in xyz[:2]]
    return from_numbers([*Colours().chromaticities[:2], *primaries], gamma / 65536)


def open_qoi(data: bytes, source: Path) -> Opened:
    """Its flag for linear light is not believed, as Pillow sets it on every file."""
    width, height = struct.unpack_from(">II", data, 4)
    check_pixels(width, height, source)
    if not data.endswith(bytes(7) + b"\x01"):  # The decoder would repeat the last pixel.
        raise EOFError
    return Opened(lambda: from_array(imagecodecs.qoi_decode(data)), "rgb")


def open_ppm(data: bytes, source: Path) -> Opened:
    """Pillow would cut colour to 8 bits, so it gets only the black-and-white kinds."""
    if not (header := _PPM_HEADER.match(data)):
        return _from_pillow(PpmImagePlugin.PpmImageFile(io.BytesIO(data)), source)
    kind, width, height, white = map(int, header.groups())
    check_pixels(width, height, source)
    bands, dtype = 1 if kind in (2, 5) else 3, np.dtype("u1" if white < 256 else "u2")
    count = width * height * bands

    def load() -> pyvips.Image:
        if kind > 3:
            samples = np.frombuffer(data, dtype.newbyteorder(">"), count, header.end())
        else:
            samples = np.fromstring(re.sub(rb"#.*", b"", data[header.end() :]), np.uint32, sep=" ")
        levels = np.linspace(0, np.iinfo(dtype).max, min(white, 65535) + 1).round().astype(dtype)
        return from_array(levels[samples].reshape(height, width, bands))

    pictures = 1 + data.count(header[0], header.end() + count * dtype.itemsize)
    return Opened(load, "grey" if bands == 1 else "rgb", pictures=pictures)


def open_jpeg_2000(data: bytes, source: Path) -> Opened:
    """imagecodecs keeps all the bits, and converts to sRGB through any profile."""
    mode = Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(data)).mode
    width, height, bands, depth = struct.unpack_from(">8xII24xHB", data, data.index(b"\xff\x4f\xff\x51"))
    check_pixels(width, height, source)
    if depth > 127 or bands > 4:
        raise unsupported(source, "holds signed samples or more than four channels")
    space: Space = "cmyk" if mode == "CMYK" else "grey" if mode[0] in "LI" else "rgb"
    return Opened(lambda: from_array(imagecodecs.jpeg2k_decode(data), space, depth + 1), space)
