import io
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from PIL import Image
from skimage.color import rgb2xyz, xyz2lab

from benchkit.data.stored_pictures import convert_file
from benchkit.errors import BenchkitError
from benchkit.imaging.files import decode, decode_verbatim, read_image
from benchkit.imaging.formats import is_picture
from benchkit.ops import to_float
from tests.imaging.specimens import DEEP, GREY, RGB, error, read, rewritten, saved, tiff

FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF", "HEIF", "PPM", "TGA", "QOI", "JPEG2000"]
ALPHA = np.linspace(100, 255, 48).astype(np.uint8)[None, :, None].repeat(32, axis=0)
MASK = 255 - ALPHA


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("name", ["photo", "photo.png", "photo.nef", "caf\udce9.jpg"])
def test_the_content_decides_how_a_file_is_read(kind, name, capsys):
    assert error(saved(kind), name=name) < (0.8 if kind in ("JPEG", "AVIF", "HEIF") else 1e-4)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("kind", FORMATS)
def test_a_dataset_stores_what_any_library_reads_alike(kind):
    Path("photo").write_bytes(data := saved(kind))
    stored = convert_file(data, Path("photo"))
    assert is_picture(Path("photo")) and stored.suffix in (".jpg", ".png", ".tif", ".webp")
    assert decode_verbatim(stored.data, Path("photo")).equal(stored.picture.pixels)
    assert (np.asarray(Image.open(io.BytesIO(stored.data))) == read(data).round()).all()


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "GIF", "PPM", "TGA", "JPEG2000", "JPEG", "AVIF", "HEIF"])
def test_grey_is_read(kind):
    assert error(saved(kind, RGB[..., 0]), GREY) < 0.5


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "GIF", "TGA"])
@pytest.mark.parametrize("mode", ["P", "1"])
def test_palettes_and_single_bits_are_read(kind, mode):
    assert error(saved(kind, mode=mode), np.asarray(Image.fromarray(RGB).convert(mode).convert("RGB"))) < 1e-4


def heic(bits):
    file = pillow_heif.from_bytes("RGB;16", (48, 32), DEEP.tobytes())
    file.save(data := io.BytesIO(), quality=100, chroma=444, bit_depth=bits, enc_params={"preset": "ultrafast"})
    return data.getvalue()


DEEP_FILES = {
    "avif 10": lambda: imagecodecs.avif_encode(DEEP >> 6, 100, bitspersample=10, speed=10),
    "avif 12": lambda: imagecodecs.avif_encode(DEEP >> 4, 100, bitspersample=12, speed=10),
    "heic 10": lambda: heic(10),
    "jpeg 12": lambda: imagecodecs.jpeg8_encode(DEEP >> 4, 100, bitspersample=12, subsampling="444"),
    "jpeg lossless": lambda: imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=16),
    "jpeg 2000": lambda: imagecodecs.jpeg2k_encode(DEEP),
    "ppm": lambda: b"P6 # A comment\n48 32\n65535\n" + DEEP.astype(">u2").tobytes(),
    "ppm as text": lambda: b"P3 48 32 4095\n" + " ".join(map(str, DEEP.ravel() >> 4)).encode(),
    "tiff 32": lambda: tiff(DEEP.astype(np.uint32) * 65537),
    "tiff 12": lambda: tiff(DEEP >> 4, bitspersample=12),
}


@pytest.mark.parametrize("kind", DEEP_FILES)
def test_more_than_8_bits_are_kept(kind):
    data = DEEP_FILES[kind]()
    assert error(data, DEEP) < (0.4 if kind == "heic 10" else 0.15)
    assert decode(data, Path()).pixels.element_size() == 2


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP", "MPO", "AVIF", "HEIF"])
def test_further_pages_and_frames_are_named_and_not_stored(kind, capsys):
    data = saved(kind, save_all=True, append_images=[Image.fromarray(255 - RGB), Image.fromarray(RGB // 2)])
    assert not decode(data, Path("photo")).verbatim
    assert "photo has 3 pages or frames" in capsys.readouterr().err
    assert error(data) < (5 if kind == "GIF" else 0.8)


def test_a_thumbnail_is_no_page_even_when_it_comes_first(capsys):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(RGB[::4, ::4], subfiletype=1)
        writer.write(RGB)
    assert error(file.getvalue()) < 1e-4 and capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "compression",
    [None, "lzw", "zlib", "packbits", "zstd", "lzma", "webp", "jpeg", "jpeg2000", "jpegxl", "lerc", "png"],
)
@pytest.mark.parametrize("layout", [{}, {"tile": (16, 16)}, {"bigtiff": True, "byteorder": ">", "rowsperstrip": 16}])
def test_tiff_compressions_are_read(compression, layout):
    assert error(tiff(compression=compression, **layout)) < (2.5 if compression == "jpeg" else 1e-4)


@pytest.mark.parametrize("samples", [RGB, DEEP], ids=[8, 16])
@pytest.mark.parametrize("options", [{}, {"tile": (16, 16)}, {"compression": "zstd", "predictor": True}])
def test_a_tiff_may_keep_its_channels_apart(samples, options):
    assert error(tiff(samples.transpose(2, 0, 1), planarconfig="separate", **options), samples) < 1e-4


@pytest.mark.parametrize("compression", ["group3", "group4", "tiff_ccitt", "packbits"])
def test_a_fax_is_read(compression):
    expected = np.asarray(Image.fromarray(RGB).convert("1").convert("RGB"))
    assert error(saved("TIFF", mode="1", compression=compression), expected) < 1e-4


def test_tiffs_other_spaces_are_read():
    assert error(tiff(255 - RGB[..., 0], "miniswhite"), GREY) < 1e-4
    assert error(saved("TIFF", mode="YCbCr", compression="tiff_lzw")) < 1.5
    assert error(saved("TIFF", mode="YCbCr")) < 1.5
    assert error(saved("TIFF", compression="jpeg")) < 1
    assert error(saved("TIFF", mode="CMYK", compression="zstd"), read(saved("JPEG", mode="CMYK"))) < 0.5


@pytest.mark.parametrize("photometric", ["cielab", "icclab"])
@pytest.mark.parametrize("bits", [8, 16])
def test_lab_is_read_with_its_white_at_d50(photometric, bits):
    bradford = np.array(
        [[1.0478112, 0.0228866, -0.050127], [0.0295424, 0.9904844, -0.0170491], [-0.0092345, 0.0150436, 0.7521316]]
    )
    lab = xyz2lab(rgb2xyz(RGB) @ bradford.T, illuminant="D50") * [(2**bits - 1) / 100, *[2 ** (bits - 8)] * 2]
    lab[..., 1:] += 2 ** (bits - 1) * (photometric == "icclab")
    assert error(tiff(lab.round().astype(int).astype(f"uint{bits}"), photometric)) < (0.6 if bits == 8 else 0.1)


def alpha_of(data):
    return pyvips.Image.new_from_buffer(rewritten(data), "").numpy()[..., 3:]


@pytest.mark.parametrize(
    ("extras", "kinds"),
    [
        ([MASK], ["unspecified"]),
        ([ALPHA, MASK], ["unassalpha", "unspecified"]),
        ([MASK, MASK, ALPHA], ["unspecified", "unspecified", "unassalpha"]),
    ],
)
@pytest.mark.parametrize(("colours", "photometric"), [(RGB, "rgb"), (RGB[..., :1], "minisblack")], ids=["rgb", "grey"])
def test_only_a_channel_that_is_called_alpha_is_alpha(extras, kinds, colours, photometric, capsys):
    data = tiff(np.dstack([colours, *extras]), photometric, extrasamples=kinds, planarconfig="contig")
    assert error(data, RGB if photometric == "rgb" else GREY) < 1e-4
    assert f"has {kinds.count('unspecified')} channel" in capsys.readouterr().err
    assert np.array_equal(alpha_of(data), ALPHA if "unassalpha" in kinds else ALPHA[..., :0])


def test_colours_that_were_multiplied_by_alpha_are_divided():
    samples = np.dstack([(RGB * (ALPHA / 255)).round().astype(np.uint8), ALPHA])
    data = tiff(samples, extrasamples=["assocalpha"])
    assert error(data) < 0.5 and np.array_equal(alpha_of(data), ALPHA)
    assert error(saved("AVIF", np.dstack([RGB, ALPHA]), alpha_premultiplied=True)) < 1.2
    pillow_heif.from_bytes("RGBa", (48, 32), samples.tobytes()).save(file := io.BytesIO(), quality=100, chroma=444)
    assert error(file.getvalue()) < 1.2


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "AVIF", "HEIF", "TGA", "QOI", "JPEG2000"])
def test_straight_alpha_is_kept_and_leaves_the_colours_alone(kind):
    data = saved(kind, np.dstack([RGB, ALPHA]))
    assert error(data) < 0.8 and np.abs(alpha_of(data) - ALPHA.astype(int)).max() <= 1


def test_cmyk_has_no_alpha_unless_it_has_a_fifth_channel():
    inks = np.asarray(Image.fromarray(RGB).convert("CMYK"))
    opaque, clear = tiff(inks, "separated"), tiff(np.dstack([inks, ALPHA]), "separated", extrasamples=["unassalpha"])
    assert error(clear, read(opaque)) == 0
    assert alpha_of(opaque).size == 0 and np.array_equal(alpha_of(clear), ALPHA)


def with_tag(data, name, value):
    with tifffile.TiffFile(file := io.BytesIO(data)) as opened:
        opened.pages.first.tags[name].overwrite(value)
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: tiff(RGB.astype(np.float32)), "float samples"),
        (lambda: tiff(RGB.astype(np.int16)), "signed samples"),
        (lambda: with_tag(tiff(), "Compression", 34661), "compression JBIG"),
        (lambda: with_tag(tiff(), "PhotometricInterpretation", 32845), "LOGLUV"),
        (lambda: imagecodecs.jpegxl_encode(RGB), "JPEG XL"),
        (lambda: imagecodecs.jpegls_encode(RGB), "JPEG-LS"),
        (lambda: b"v/1\x01" + bytes(99), "OpenEXR"),
    ],
)
def test_a_sound_file_that_cannot_be_read_gets_the_true_reason(make, reason):
    with pytest.raises(BenchkitError, match=f"{reason}, which benchkit does not read; save a copy"):
        read(make())


@pytest.mark.parametrize(
    ("name", "levels"), [("alpha-then-mask.tif", 0), ("zstd.tif", 0), ("lab.tif", 0.5), ("gain-map.jpg", 3.5)]
)
def test_real_files_give_the_picture_that_they_were_made_from(shared, name, levels):
    seen, right = (to_float(read_image(shared / "data/faults" / each)) for each in (name, "right.png"))
    assert (seen - right).abs().mean() * 255 <= levels


def test_a_tiff_may_overstate_the_length_of_its_pixels():
    assert error(with_tag(tiff(), "StripByteCounts", 1 << 30)) < 1e-4


def test_a_lossless_jpeg_of_8_bits_is_read():
    assert error(imagecodecs.jpeg8_encode(RGB, lossless=True)) < 1e-4
