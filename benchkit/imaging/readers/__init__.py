"""One reader for each format, chosen by a file's content."""

from importlib import import_module
from pathlib import Path

from benchkit.errors import BenchkitError
from benchkit.imaging.formats import format_of
from benchkit.imaging.opened import Opened, unsupported

# Each is imported when first needed, so that reading a JPEG loads no other format's library.
_READERS = {
    "JPEG": "common:open_jpeg",
    "WebP": "common:open_webp",
    "GIF": "common:open_gif",
    "PNG": "png:open_png",
    "TIFF": "tiff:open_tiff",
    "HEIC": "heif:open_heif",
    "AVIF": "heif:open_heif",
    "BMP": "rare:open_bmp",
    "JPEG 2000": "rare:open_jpeg_2000",
    "PPM": "rare:open_ppm",
    "QOI": "rare:open_qoi",
    "TGA": "rare:open_tga",
    "raw": "camera:open_raw",
    None: "camera:open_unknown",
}


def open_picture(data: bytes, source: Path) -> Opened:
    """No pixels are decoded yet, but their number is checked. Call it, and `load`, within `readable`."""
    if not data:
        raise BenchkitError(f"{source} is empty; replace or remove it")
    if (name := format_of(data)) not in _READERS:
        raise unsupported(source, f"is in the format {name}")
    module, function = _READERS[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), function)(data, source)
