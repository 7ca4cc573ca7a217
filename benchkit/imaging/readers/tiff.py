"""TIFF, through tifffile, which knows every compression and layout. Many raw files are TIFFs too."""

import io
import logging
import math
import struct
import weakref
from itertools import islice
from pathlib import Path

import imagecodecs
import numpy as np
import pyvips
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE, PHOTOMETRIC, SAMPLEFORMAT, TiffPage

from benchkit.imaging.exif import IPTC, PHOTOSHOP, XMP, content, parse_exif
from benchkit.imaging.formats import RAW_SUFFIXES
from benchkit.imaging.opened import (
    MAX_PIXELS,
    Opened,
    Space,
    check_pixels,
    from_array,
    lab_to_srgb,
    straightened,
    unsupported,
)
from benchkit.imaging.raw import sensor_of
from benchkit.imaging.readers.camera import open_raw
from benchkit.imaging.readers.common import STREAMED

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # Or it would print beside our one line.

_MOSAICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_LABS = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
# Each one's space, and the channels that hold its colour.
_SPACES: dict[int, tuple[Space, int]] = {
    PHOTOMETRIC.MINISWHITE: ("grey", 1),
    PHOTOMETRIC.MINISBLACK: ("grey", 1),
    PHOTOMETRIC.RGB: ("rgb", 3),
    PHOTOMETRIC.YCBCR: ("rgb", 3),
    PHOTOMETRIC.PALETTE: ("rgb", 1),
    PHOTOMETRIC.SEPARATED: ("cmyk", 4),
    PHOTOMETRIC.CIELAB: ("lab", 3),
    PHOTOMETRIC.ICCLAB: ("lab", 3),
}
_PLAIN = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.PACKBITS)
_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)
_LARGEST_PLAIN_STRIP = 1 << 24  # Bytes. libvips refuses those that are much larger.
_MOST_PAGES, _MOST_CHANNELS = 10_000, 64
_MOST_BYTES = 10 * MAX_PIXELS  # As many as 16-bit CMYK with alpha may have.


def open_tiff(data: bytes, source: Path) -> Opened:
    tiff = tifffile.TiffFile(stream := io.BytesIO(data), name="picture", is_ome=False)
    first = tiff.pages.first
    pages = [page.aspage() for page in islice(tiff.pages, _MOST_PAGES)]
    below = [page.aspage() for page in islice(first.pages or (), _MOST_PAGES)]
    whole = [page for page in (*pages, *below) if not page.subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK)]
    if _is_raw(data, source, [*pages, *below], whole):
        return open_raw(data, source)
    if first in whole and any(page.size > first.size for page in below):
        whole.remove(first)  # A thumbnail that does not say so.
    page = whole[0] if whole else first
    _check(page, len(data), source)
    space, colours = _SPACES[page.photometric]
    extras = [*page.extrasamples][: page.samplesperpixel - colours]
    if not extras and page.samplesperpixel == colours + 1:  # OpenCV does not say what its alpha is.
        extras = [EXTRASAMPLE.UNASSALPHA]
    alpha = [colours + index for index, kind in enumerate(extras) if kind != EXTRASAMPLE.UNSPECIFIED][:1]
    unused = page.samplesperpixel - colours - len(alpha)
    is_plain = page is first and _is_plain(page)

    def load() -> pyvips.Image:
        if is_plain:  # libvips needs less memory.
            return pyvips.Image.tiffload_buffer(data, **STREAMED)
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _DECODED_TO_RGB:
            return from_array(_from_luma_and_chroma(data, page))
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (separate channels, H, W, interleaved ones)
        samples = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
        image = _as_image(samples[..., [*range(colours), *alpha]] if unused else samples, page)
        return straightened(image) if alpha and extras[alpha[0] - colours] == EXTRASAMPLE.ASSOCALPHA else image

    weakref.finalize(load, stream.close)  # Or a cycle among tifffile's objects would keep the whole file in memory.
    exif = parse_exif(data)
    return Opened(
        load,
        space,
        page.iccprofile or first.iccprofile or None,
        exif,
        xmp=content(exif.main, XMP),
        iptc=content(exif.main, IPTC) or content(exif.main, PHOTOSHOP),
        pictures=max(1, sum(each.imagedepth for each in whole)),
        is_plain=is_plain,
        remarks=(f"has {unused} channel{'s' * (unused > 1)} besides colour and alpha, left out",) if unused else (),
    )


def _is_raw(data: bytes, source: Path, pages: list[TiffPage], whole: list[TiffPage]) -> bool:
    """A camera's name proves nothing, and LibRaw would also take a scanner's finished picture for a sensor's."""
    first = pages[0]
    if any(page.photometric in _MOSAICS or "CFAPattern" in page.tags for page in pages):
        return True
    if not whole and ("SubIFDs" in first.tags or source.suffix.lower() in RAW_SUFFIXES):
        return True  # A thumbnail, of something that we cannot see.
    # Some makers call the mosaic a grey picture, and others list it only in tags of their own.
    finished = [page for page in pages if page is first or page.samplesperpixel >= 3]
    largest = max(page.imagewidth * page.imagelength for page in finished)
    return "Make" in first.tags and sensor_of(data).pixels > 1.5 * largest


def _check(page: TiffPage, file_size: int, source: Path) -> None:
    check_pixels(page.imagewidth, page.imagelength * page.imagedepth, source)
    check_pixels(page.tilewidth, page.tilelength * page.tiledepth, source)
    # Some programs overstate the length of what is not compressed.
    longest = page.nbytes if page.compression == COMPRESSION.NONE else file_size
    ends = [at + min(length, longest) for at, length in zip(page.dataoffsets, page.databytecounts, strict=False)]
    if not page.size or len(ends) < math.prod(page.chunked) or max(ends) > file_size:
        raise EOFError
    if page.sampleformat != SAMPLEFORMAT.UINT:
        raise unsupported(source, f"holds {'signed' if page.sampleformat == SAMPLEFORMAT.INT else 'float'} samples")
    if page.photometric not in _SPACES or page.tags.valueof("InkSet", 1) != 1:
        raise unsupported(source, f"has colours of TIFF's kind {getattr(page.photometric, 'name', page.photometric)}")
    if not _SPACES[page.photometric][1] <= page.samplesperpixel <= _MOST_CHANNELS or page.nbytes > _MOST_BYTES:
        raise unsupported(source, f"has {page.samplesperpixel} channels of {page.bitspersample} bits")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise unsupported(source, f"has TIFF's compression {getattr(page.compression, 'name', page.compression)}")


def _is_plain(page: TiffPage) -> bool:
    return (
        (page.photometric, page.samplesperpixel, page.imagedepth) == (PHOTOMETRIC.RGB, 3, 1)
        and page.bitspersample in (8, 16)
        and page.compression in _PLAIN
        and not (page.is_tiled and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE)
        and (page.is_contiguous or math.prod(page.chunks) * page.bitspersample // 8 <= _LARGEST_PLAIN_STRIP)
    )


def _as_image(samples: np.ndarray, page: TiffPage) -> pyvips.Image:
    """samples (H, W, colour and alpha)."""
    # tifffile widens channels of unequal depth itself.
    bits = page.bitspersample if isinstance(page.bitspersample, int) else None
    image = from_array(samples, _SPACES[page.photometric][0], bits)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour, count = image[0].invert(), 1
    elif page.photometric == PHOTOMETRIC.PALETTE:
        colour, count = from_array(_palette(page, image.format == "ushort")[samples[..., 0].astype(np.uint16)]), 1
    elif page.photometric in _LABS:
        colour, count = lab_to_srgb(image[:3], page.photometric == PHOTOMETRIC.CIELAB), 3
    else:
        return image
    return colour.bandjoin(image[count]) if image.bands > count else colour


def _from_luma_and_chroma(data: bytes, page: TiffPage) -> np.ndarray:
    """libtiff alone knows every subsampling. It gets the page as a first one, with no orientation to half apply."""
    copy, form = bytearray(data), page.parent.tiff
    struct.pack_into(form.offsetformat, copy, form.offsetsize, page.offset)
    if tag := page.tags.get("Orientation"):
        struct.pack_into(f"{form.byteorder}H", copy, tag.valueoffset, 1)
    return imagecodecs.tiff_decode(copy, asrgb=True)[..., :3]


def _palette(page: TiffPage, is_deep: bool) -> np.ndarray:
    """(N, 3). It should have 16 bits, but some programs write 8."""
    palette = np.reshape(page.tags["ColorMap"].value, (3, -1)).T.astype(np.uint16)
    return palette if is_deep else (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
