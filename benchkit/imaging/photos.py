"""A user's photo in any common format, and its edit saved with all that the original carried."""

from pathlib import Path
from typing import Literal, NamedTuple

import pyvips
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging import captions
from benchkit.imaging.exif import PREFIX, parse_exif, portable, with_exif
from benchkit.imaging.files import interpret, orientation_of, to_vips
from benchkit.imaging.formats import format_at
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.opened import Opened, blob, from_array, readable
from benchkit.imaging.readers import open_picture
from benchkit.progress import note

Format = Literal["jpg", "png", "tif", "webp"]

_FORMATS: dict[str | None, Format] = {"JPEG": "jpg", "WebP": "webp", "TIFF": "tif", "raw": "tif", None: "tif"}
_LOSSLESS: dict[str, dict[str, object]] = {
    "png": {"compression": 3, "filter": "sub"},
    "tif": {"compression": "deflate"},
}
# The embedded preview, which shows the photo as it was, and each way to state the colours that it had.
_OUTDATED = (
    *("jpeg-thumbnail-data", "exif-ifd1-", "exif-ifd4-", "exif-ifd2-Gamma"),
    *("exif-ifd0-WhitePoint", "exif-ifd0-PrimaryChromaticities", "exif-ifd0-TransferFunction"),
)
_TEXTS = "png-texts"  # A field of our own, which libvips does not write.
_FINEST = 1e6  # Pixels in a millimetre. libvips reads more from EXIF than it will set.
_SOFTWARE = "benchkit"


class Photo(NamedTuple):
    pixels: Tensor  # (3, H, W), upright. After a profile conversion they have 16 bits, whatever the file had.
    encoding: Encoding
    dtype: torch.dtype  # The file's.
    is_grey: bool
    original: pyvips.Image  # Upright, for its alpha and its metadata.


def usual_format(path: Path) -> Format:
    """The file's own or, for those that cannot be written, one that keeps its depth and alpha."""
    return _FORMATS.get(format_at(path), "png")


def read_photo(path: Path) -> Photo:
    return decode_photo(path.read_bytes(), path)


def decode_photo(data: bytes, path: Path, strip: bool = False) -> Photo:
    """With `strip` it has none of the file's metadata, so none can reach a result."""
    with readable(path):
        return as_photo(open_picture(data, path), path, strip)


def as_photo(opened: Opened, source: Path, strip: bool) -> Photo:
    (pixels, encoding, _), whole = interpret(opened, source)
    dtype = torch.uint8 if whole.format == "uchar" else torch.uint16
    original = _bare(whole) if strip else _described(whole, opened, source)
    return Photo(pixels, encoding, dtype, opened.space == "grey", original)


def _bare(image: pyvips.Image) -> pyvips.Image:
    """No list of what is personal would stay complete, so only what libvips cannot do without remains."""
    image = image.copy()
    for field in image.get_fields():
        image.remove(field)
    return image


def _described(image: pyvips.Image, opened: Opened, source: Path) -> pyvips.Image:
    """As far as it is true of an upright edit that has nothing appended."""
    exif = (
        PREFIX + opened.exif_block.removeprefix(PREFIX)
        if opened.exif_block and opened.exif.main
        else portable(opened.exif)
    )
    if not exif and (opened.exif_block or opened.space == "raw"):
        note(f"{source} has no EXIF that can be read, so its result has none.")
    xmp = captions.without(opened.xmp, captions.APPENDED_PARTS, captions.FORMER_LOOK)
    if opened.is_upright or orientation_of(opened) != 1:
        xmp = captions.upright_xmp(xmp)
    elif captions.xmp_orientation(xmp) > 1:
        note(f"{source} is upright by its EXIF and not by its XMP. EXIF is followed, and both are kept.")
    image = image.copy()
    for field, value in {"exif-data": exif, "xmp-data": xmp, "iptc-data": opened.iptc, _TEXTS: opened.texts}.items():
        if value and value != blob(image, field):
            image.set_type(pyvips.GValue.blob_type, field, value)
    return image


def to_grey(image: pyvips.Image) -> pyvips.Image:
    """For the edit of a grey photo, which a model may have tinted."""
    return image.colourspace("b-w" if image.format == "uchar" else "grey16")


def with_alpha_of(photo: Photo, image: pyvips.Image) -> pyvips.Image:
    original = photo.original
    # A copy, or the original's metadata would come along unchecked.
    return image.bandjoin(from_array(original[original.bands - 1].numpy())) if original.hasalpha() else image


def in_8_bits(image: pyvips.Image) -> pyvips.Image:
    return image if image.format == "uchar" else (image / 257 + 0.5).cast("uchar").copy(interpretation="srgb")


def encode_photo(pixels: Tensor, photo: Photo, kind: Format, quality: int) -> bytes:
    """sRGB `pixels` of the photo's size and depth, with its alpha and its metadata, as far as `kind` has them."""
    image, original = to_vips(pixels), photo.original
    if photo.is_grey:
        grey = to_grey(image)
        image = grey.bandjoin([grey, grey]).copy(interpretation=image.interpretation)
    image = with_alpha_of(photo, image)
    if kind in ("jpg", "webp"):
        image = in_8_bits(image)
    if kind == "jpg" and image.hasalpha():
        image = image.flatten(background=255)
    image = marked(_with_metadata_of(original, image, kind))
    try:
        data = image.write_to_buffer(f".{kind}", profile="srgb", **_LOSSLESS.get(kind, {"Q": quality}))
    except pyvips.Error:
        raise BenchkitError(
            f"a {image.width}×{image.height} picture does not fit a .{kind}; use --format png"
        ) from None
    iptc = captions.iptc_records(blob(original, "iptc-data"))
    if kind == "tif":  # libvips makes its EXIF only when it writes a format that has it.
        carrier = pyvips.Image.new_from_buffer(image.crop(0, 0, 1, 1).pngsave_buffer(), "")
        return with_exif(data, parse_exif(carrier.get("exif-data")), iptc)
    return captions.png_with(data, blob(original, _TEXTS), iptc) if kind == "png" else data


def _with_metadata_of(original: pyvips.Image, image: pyvips.Image, kind: Format) -> pyvips.Image:
    image = image.copy()
    exif, xmp, iptc = (blob(original, f"{name}-data") for name in ("exif", "xmp", "iptc"))
    iptc = captions.iptc_resources(iptc)
    for name, value in {"exif": exif, "xmp": xmp, "iptc": iptc if kind == "jpg" else b""}.items():
        if kind == "jpg" and name != "exif" and len(value) > captions.LARGEST_IN_JPEG:
            note(f"A photo's {name.upper()} is too long for a JPEG and is left out; --format tif keeps it.")
        elif value:
            image.set_type(pyvips.GValue.blob_type, f"{name}-data", value)
    for field in image.get_fields():  # libvips has made one of each EXIF tag, and writes those that remain.
        if field.startswith(_OUTDATED):
            image.remove(field)
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    is_possible = 0 < min(original.xres, original.yres) <= max(original.xres, original.yres) <= _FINEST
    return image.copy(xres=original.xres, yres=original.yres) if is_possible else image


def marked(image: pyvips.Image) -> pyvips.Image:
    """As sRGB, and as benchkit's work."""
    image = image.copy()
    for field, value in {"exif-ifd2-ColorSpace": "1", "exif-ifd0-Software": _SOFTWARE}.items():
        image.set_type(pyvips.GValue.gstr_type, field, value)
    return image
