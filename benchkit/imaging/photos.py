"""A user's photo in any common format, and its edit saved with all that the original carried."""

import io
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pillow_heif
import pyvips
import tifffile
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import Encoding
from benchkit.imaging.exif import read_exif, with_exif
from benchkit.imaging.files import SUFFIXES, check_pixels, interpret, load, open_image, readable, to_vips
from benchkit.imaging.raw import RAW_SUFFIXES, develop_bytes

Format = Literal["jpg", "png", "tif", "webp"]

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
PHOTO_SUFFIXES = (*SUFFIXES, ".mpo", *HEIF_SUFFIXES, *RAW_SUFFIXES)
_FORMATS: dict[str, Format] = {".png": "png", ".webp": "webp"} | dict.fromkeys((".jpg", ".jpeg", ".mpo"), "jpg")
_P3_PRIMARIES, _SRGB_PRIMARIES, _HDR_CURVES = 12, (1, 2), (16, 18)  # The codes of ITU-T H.273.
_BLOB = pyvips.GValue.blob_type


class Photo(NamedTuple):
    pixels: Tensor  # (3, H, W), upright. After a profile conversion they have 16 bits, whatever the file had.
    encoding: Encoding
    dtype: torch.dtype  # The file's.
    is_grey: bool
    original: pyvips.Image  # Upright, for its alpha and its metadata.


def usual_format(path: Path) -> Format:
    """The file's own or, for those that cannot be written, one that keeps its depth and alpha."""
    return _FORMATS.get(path.suffix.lower(), "png" if path.suffix.lower() in HEIF_SUFFIXES else "tif")


def read_photo(path: Path) -> Photo:
    data, suffix = path.read_bytes(), path.suffix.lower()
    with readable(path, data):
        if suffix in RAW_SUFFIXES:
            image = to_vips(develop_bytes(data, path))
        elif pillow_heif.is_supported(data):
            image = _open_heif(data, path)
        elif data.startswith((b"II*\0", b"MM\0*")):
            image = _open_tiff(data, path)
        else:
            image = open_image(data, path)
        if not image.get_typeof("exif-data") and (exif := read_exif(data)):
            image = image.copy()
            image.set_type(_BLOB, "exif-data", exif)
        image, samples = load(image, path)
        pixels, encoding, _ = interpret(image, samples)
    dtype = torch.uint8 if image.format == "uchar" else torch.uint16
    return Photo(pixels, encoding, dtype, image.bands < 3, image.autorot())


def _from_array(samples: np.ndarray) -> pyvips.Image:
    is_grey, is_deep = samples.ndim == 2 or samples.shape[2] < 3, samples.dtype == np.uint16
    names = ("b-w", "grey16") if is_grey else ("srgb", "rgb16")
    return pyvips.Image.new_from_array(samples, interpretation=names[is_deep]).copy()


def _open_heif(data: bytes, path: Path) -> pyvips.Image:
    """The decoder turns the picture upright itself, so the orientation in its EXIF is not passed on."""
    try:
        file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
        check_pixels(*file.size, path)
        image = _from_array(np.array(file))
    except (ValueError, EOFError, RuntimeError, SyntaxError) as error:
        raise pyvips.Error(str(error)) from None
    for field, key in {"icc-profile-data": "icc_profile", "exif-data": "exif", "xmp-data": "xmp"}.items():
        if file.info.get(key):
            image.set_type(_BLOB, field, file.info[key])
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    codes = {} if file.info.get("icc_profile") else file.info.get("nclx_profile", {})
    primaries = codes.get("color_primaries", 1)
    if codes.get("transfer_characteristics") in _HDR_CURVES or primaries not in (*_SRGB_PRIMARIES, _P3_PRIMARIES):
        raise BenchkitError(f"{path} is HDR, or in a video colour space; export it as sRGB or Display P3")
    if primaries == _P3_PRIMARIES:
        image.set_type(_BLOB, "icc-profile-data", pyvips.Image.profile_load("p3"))
    return image


def _open_tiff(data: bytes, path: Path) -> pyvips.Image:
    """libvips cannot read tiles that hold one channel each."""
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            if not (page.is_tiled and page.axes == "SYX" and page.photometric == tifffile.PHOTOMETRIC.RGB):
                return open_image(data, path)
            check_pixels(page.imagewidth, page.imagelength, path)
            image = _from_array(np.ascontiguousarray(page.asarray().transpose(1, 2, 0)))
            image.set_type(pyvips.GValue.gint_type, "orientation", int(page.tags.valueof("Orientation", 1)))
            if page.iccprofile:
                image.set_type(_BLOB, "icc-profile-data", page.iccprofile)
            return image
    except (ValueError, IndexError, RuntimeError) as error:
        raise pyvips.Error(str(error)) from None


def encode_photo(pixels: Tensor, photo: Photo, kind: Format, quality: int) -> bytes:
    """sRGB `pixels` of the photo's size and depth, with its alpha and its metadata, as far as `kind` has them."""
    image, original = to_vips(pixels), photo.original
    if photo.is_grey:  # A model may tint it.
        grey = image.colourspace("b-w" if photo.dtype == torch.uint8 else "grey16")
        image = grey.bandjoin([grey, grey]).copy(interpretation=image.interpretation)
    if original.hasalpha():
        image = image.bandjoin(original[original.bands - 1])
    if kind in ("jpg", "webp") and photo.dtype == torch.uint16:
        image = (image / 257 + 0.5).cast("uchar").copy(interpretation="srgb")
    if kind == "jpg" and image.hasalpha():
        image = image.flatten(background=255)
    image = image.copy(xres=original.xres, yres=original.yres)
    # Not the embedded preview, which shows the photo as it was.
    for field in original.get_fields():
        if field.startswith(("exif-", "xmp-", "iptc-")) and not field.startswith(("exif-ifd1", "exif-ifd4")):
            image.set_type(original.get_typeof(field), field, original.get(field))
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    image.set_type(pyvips.GValue.gstr_type, "exif-ifd2-ColorSpace", "1")
    options = {"png": {"compression": 3, "filter": "sub"}, "tif": {"compression": "deflate"}}.get(kind, {"Q": quality})
    try:
        data = image.write_to_buffer(f".{kind}", profile="srgb", **options)
    except pyvips.Error:
        raise BenchkitError(
            f"a {image.width}×{image.height} picture does not fit a .{kind}; use --format png"
        ) from None
    has_exif = kind == "tif" and original.get_typeof("exif-data")
    return with_exif(data, original.get("exif-data")) if has_exif else data
