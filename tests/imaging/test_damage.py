"""Whatever is cut or changed, the result is a picture or one clear line, soon and in little memory."""

import random
import time
import tracemalloc
import zlib
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from PIL import Image

from benchkit.errors import BenchkitError
from benchkit.imaging import captions, opened
from benchkit.imaging.exif import parse_exif, portable, stated_colours
from benchkit.imaging.opcodes import apply_gain_map, read_opcodes
from benchkit.imaging.readers.camera import raw_exif
from tests.imaging.specimens import DEEP, EXIF, RAW_HEADERS, RGB, error, png, read, rewritten, saved, tiff, xmp
from tests.imaging.test_colours import ADOBE, D65, STATED, fixed
from tests.imaging.test_metadata import CAPTIONED, ORIENTED, RESOURCE, hexadecimal
from tests.pictures import smooth_picture
from tests.raws import dng, gain_map, opcode_list

OPCODES = opcode_list(gain_map(np.ones((3, 4)), (0, 0, 32, 48)), gain_map(np.ones((2, 2)), (1, 1, 32, 48)))
XMP = xmp('tiff:Orientation="6" xmlns:g="http://ns.adobe.com/hdr-gain-map/1.0/" g:Version="1"', "<g:A><g:B/></g:A>")
PNG_CHUNKS = {
    "cHRM": fixed(*D65, *ADOBE),
    "gAMA": fixed(1),
    "cICP": bytes([12, 13, 0, 1]),
    "eXIf": EXIF[6:],
    "iTXt": b"XML:com.adobe.xmp" + bytes(5) + XMP,
    "zTXt": hexadecimal("exif", EXIF),
}


def damaged(data, count, seed=0):
    """Cut short, or with a few bytes changed, mostly near the ends where headers are."""
    generator = random.Random(seed)
    for index in range(count):
        copy = bytearray(data if index % 4 else data[: generator.randrange(len(data))])
        for _ in range(generator.randint(1, 4) if index % 4 else 0):
            at = generator.choice([generator.randrange(len(data)), generator.randrange(-100, 400)]) % len(data)
            new = generator.choice(
                [b"\0", b"\xff", b"\xff\xff\xff\x7f", generator.randbytes(1), generator.randbytes(2)]
            )
            copy[at : at + len(new)] = new
        yield bytes(copy)


@contextmanager
def within(seconds, megabytes):
    tracemalloc.start()
    try:
        start = time.process_time()
        yield
        assert time.process_time() - start < seconds and tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def assert_read_or_named(data):
    try:
        result = rewritten(data, "tif")
    except BenchkitError as refusal:
        assert str(refusal).startswith("photo ")
    else:
        assert read(result).shape[2] == 3


def use_exif(data):
    exif = raw_exif(data)
    stated_colours(exif)
    assert parse_exif(portable(exif)).main.keys() <= exif.main.keys() | {34665, 34853}


def use_opcodes(data):
    samples = np.full((32, 48, 1), 500, np.uint16)
    with suppress(ValueError):  # `develop` turns it into a line that names the file.
        for _, body in read_opcodes(data):
            apply_gain_map(body, samples, np.full_like(samples, 100), 1023)
    assert samples.max() <= 1023


def use_xmp(data):
    kept = captions.upright_xmp(captions.without(data, captions.APPENDED_PARTS))
    assert len(kept) <= len(data) and captions.xmp_orientation(kept) <= 1


def use_iptc(data):
    assert captions.iptc_records(captions.iptc_resources(data)) in data


@pytest.mark.parametrize(
    ("use", "data"),
    [
        *((use_exif, each) for each in (EXIF, tiff(bigtiff=True), *RAW_HEADERS.values())),
        (use_opcodes, OPCODES),
        (use_xmp, XMP),
        (use_iptc, RESOURCE),
    ],
    ids=["EXIF", "BigTIFF", *RAW_HEADERS, "opcodes", "XMP", "IPTC"],
)
def test_our_parsers_survive(use, data):
    with within(seconds=5, megabytes=20):
        for each in damaged(data, 200):
            use(each)


@pytest.mark.parametrize("piece", [b"<", b'<a "', b"<a b", b" ", b"xmlns:", b"<tiff:Orientation ", b"<g:A>"])
def test_no_xmp_takes_long(piece):
    with within(seconds=5, megabytes=100):
        use_xmp(XMP[:-40] + b"<a " + piece * 50_000 + b">")


def test_a_png_text_that_inflates_without_end_is_passed_over():
    data = png(zTXt=b"Raw profile type xmp\0\0" + zlib.compress(bytes(1 << 26), 1), late=True)
    with within(seconds=5, megabytes=50):
        assert error(data) < 1e-4


@pytest.mark.parametrize("kind", PNG_CHUNKS)
def test_a_png_chunk_may_be_nonsense_and_have_the_right_checksum(kind):
    with within(seconds=5, megabytes=20):
        for body in damaged(PNG_CHUNKS[kind], 30):
            assert_read_or_named(png(**{kind: body}))


FILES = {
    **{kind: lambda kind=kind: saved(kind) for kind in ("GIF", "PPM", "TGA", "QOI", "JPEG2000")},
    **{way: STATED[way] for way in ("JPEG R03", "WEBP R03", "HEIF R03", "AVIF codes", "BMP profile", "cHRM and gAMA")},
    **{way: lambda way=way: ORIENTED[way](6) for way in ("PNG text", "TIFF YCbCr", "TIFF zstd")},
    **{f"captioned {kind}": lambda make=make: make(XMP) for kind, make in CAPTIONED.items()},
    "MPO": lambda: saved("MPO", save_all=True, append_images=[Image.fromarray(RGB)]),
    "Lab": lambda: tiff(DEEP, "cielab", tile=(16, 16)),
    "DNG": lambda: dng(smooth_picture(32, 48), more_tags=[(51009, 7, len(OPCODES), OPCODES)], thumbnail=True),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_is_read_or_named(kind, monkeypatch):
    monkeypatch.setattr(opened, "MAX_PIXELS", 10**5)  # A header may ask for as much memory as the limit allows.
    data = FILES[kind]()
    with within(seconds=10, megabytes=50):
        for each in damaged(data, 12):
            assert_read_or_named(each)


@pytest.mark.parametrize("kind", FILES)
def test_half_a_file_is_refused(kind):
    data = FILES[kind]()
    with pytest.raises(BenchkitError, match=r"^photo is truncated"):
        read(data[: len(data) * 2 // 5])
