import io
import struct
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageOps, IptcImagePlugin
from PIL.ExifTags import GPS, IFD
from PIL.PngImagePlugin import PngInfo

from benchkit.imaging.captions import xmp_orientation
from benchkit.imaging.opened import from_array
from benchkit.imaging.photos import decode_photo, encode_photo
from tests.imaging.specimens import RGB, Tag, error, exif, field, png, rewritten, saved, segment, tiff, xmp

CAPTION = b"\x1c\x02\x78\x00\x09A caption"
RESOURCE = b"Photoshop 3.0\08BIM\x04\x04\0\0" + struct.pack(">I", len(CAPTION)) + CAPTION
YCC = np.asarray(Image.fromarray(RGB).convert("YCbCr"))
RIGHTS = "<dc:rights>Mine</dc:rights>"


def turned(number):
    return xmp(f'tiff:Orientation="{number}"')


def hexadecimal(name, data):
    return f"Raw profile type {name}\0\0".encode() + zlib.compress(f"\n{name}\n{len(data):8}\n{data.hex()}\n".encode())


def only_in_exif(kind, number):
    """Pillow would move the orientation to boxes of the container."""
    data = saved(kind, exif=exif(ResolutionUnit=number))
    return data.replace(struct.pack(">HHI", Tag.ResolutionUnit, 3, 1), struct.pack(">HHI", Tag.Orientation, 3, 1))


ORIENTED = {
    **{
        f"{kind} EXIF": lambda n, kind=kind: saved(kind, exif=exif(Orientation=n))
        for kind in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF")
    },
    **{f"{kind} XMP": lambda n, kind=kind: saved(kind, xmp=turned(n)) for kind in ("JPEG", "WEBP", "AVIF", "HEIF")},
    **{f"{kind} EXIF alone": lambda n, kind=kind: only_in_exif(kind, n) for kind in ("AVIF", "HEIF")},
    "both": lambda n: saved("JPEG", exif=exif(Orientation=n), xmp=turned(n)),
    "XMP element": lambda n: saved(
        "JPEG", exif=exif(Make="A"), xmp=xmp("", f"<tiff:Orientation>{n}</tiff:Orientation>")
    ),
    "XMP prefix": lambda n: saved("JPEG", xmp=turned(n).replace(b"tiff:", b"t:").replace(b":tiff", b":t")),
    "PNG late": lambda n: png(eXIf=exif(Orientation=n)[6:], late=True),
    "PNG text": lambda n: png(zTXt=hexadecimal("exif", exif(Orientation=n)), late=True),
    "PNG orNT": lambda n: png(orNT=bytes([n])),
    "PNG XMP": lambda n: png(iTXt=b"XML:com.adobe.xmp" + bytes(5) + turned(n)),
    "TIFF XMP": lambda n: tiff(extratags=[(700, "B", len(turned(n)), turned(n))]),
    "TIFF YCbCr": lambda n: tiff(YCC, "ycbcr", subsampling=(1, 1), extratags=[(274, "H", 1, n)]),
    "TIFF zstd": lambda n: tiff(compression="zstd", bigtiff=True, extratags=[(274, "H", 1, n)]),
}


@pytest.mark.parametrize(
    ("way", "number"),
    [*((way, 6) for way in ORIENTED), *((way, n) for way in ("both", "AVIF EXIF") for n in (2, 3, 4, 5, 7, 8))],
)
def test_an_orientation_is_applied_once_wherever_it_is_stated(way, number):
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(saved("PNG", exif=exif(Orientation=number))))))
    data = ORIENTED[way](number)
    result = rewritten(data)
    assert error(data, upright) < 1
    assert error(result, upright) < 1
    assert field(result, "orientation") == 1 and xmp_orientation(field(result, "xmp-data") or b"") <= 1


def test_an_orientation_that_was_not_applied_is_not_erased(capsys):
    result = rewritten(saved("JPEG", exif=exif(Orientation=1), xmp=turned(6)))
    assert error(result) < 0.8 and field(result, "xmp-data") == turned(6)
    assert "EXIF is followed" in capsys.readouterr().err


def captions(data):
    image = Image.open(io.BytesIO(data))
    return IptcImagePlugin.getiptcinfo(image)[2, 120], image.info["xmp"]


CAPTIONED = {
    "jpg": lambda packet: saved("JPEG", xmp=packet, extra=segment(0xED, RESOURCE)),
    "tif": lambda packet: tiff(extratags=[(700, "B", len(packet), packet), (33723, "B", len(CAPTION), CAPTION)]),
    "png": lambda packet: png(iTXt=b"XML:com.adobe.xmp" + bytes(5) + packet, zTXt=hexadecimal("iptc", RESOURCE)),
}


@pytest.mark.parametrize("source", CAPTIONED)
@pytest.mark.parametrize("kind", ["jpg", "tif"])
def test_captions_move_between_formats(source, kind):
    assert captions(rewritten(CAPTIONED[source](xmp("", RIGHTS)), kind)) == (b"A caption", xmp("", RIGHTS))


def test_a_png_keeps_its_captions():
    result = rewritten(png(tEXt=b"Author\0Jos\xe9", zTXt=hexadecimal("iptc", RESOURCE)))
    assert Image.open(io.BytesIO(result)).text["Author"] == "José"
    assert CAPTION in rewritten(result, "jpg")


def test_a_caption_is_found_after_more_resources_than_one_segment_holds():
    resources = b"8BIM\x04\x0c\0\0" + struct.pack(">I", 70_000) + bytes(70_000) + RESOURCE[14:]
    extra = b"".join(segment(0xED, RESOURCE[:14] + part) for part in (resources[:60_000], resources[60_000:]))
    assert captions(rewritten(saved("JPEG", xmp=xmp(), extra=extra), "jpg"))[0] == b"A caption"


@pytest.mark.parametrize(
    ("attributes", "elements"),
    [
        ('xmlns:g="http://ns.adobe.com/hdr-gain-map/1.0/" g:Version="1.0"', ""),
        ("xmlns:GCamera='http://ns.google.com/photos/1.0/camera/' GCamera:MotionPhoto='1'", ""),
        (
            'xmlns:C="http://ns.google.com/photos/1.0/container/"',
            '<C:Directory><rdf:Seq><rdf:li><C:Item Length="9"/></rdf:li></rdf:Seq></C:Directory>',
        ),
    ],
)
def test_parts_that_were_dropped_are_not_announced(attributes, elements):
    result = rewritten(saved("JPEG", xmp=xmp(attributes, elements + RIGHTS)) + b"A video", "jpg")
    [[description]] = ElementTree.fromstring(field(result, "xmp-data"))
    assert description.attrib == {} and [each.text for each in description] == ["Mine"]


@pytest.mark.parametrize("kind", ["jpg", "tif"])
def test_a_real_gain_map_jpeg_keeps_its_captions(shared, kind, capsys):
    data = (shared / "data/faults/gain-map.jpg").read_bytes()
    result = rewritten(data, kind)
    (caption, packet), (original, _) = captions(result), captions(data)
    assert caption == original and b"dc:" in packet and ElementTree.fromstring(packet.strip(b"\0")) is not None
    assert not any(mark in result for mark in (b"hdr-gain-map", b"GainMap", b"MPF\0", b"21496"))
    assert capsys.readouterr().err == ""


def test_a_photo_with_alpha_passes_on_no_more_than_one_without():
    clear = np.dstack([RGB, RGB[..., 0]])
    tags = [(700, "B", len(xmp()), xmp()), (33723, "B", len(CAPTION), CAPTION)]
    assert captions(rewritten(tiff(clear, extratags=tags), "tif"))[0] == b"A caption"
    result = rewritten(png(clear, zTXt=hexadecimal("exif", exif(Orientation=6)), tEXt=b"Author\0Me"))
    assert Image.open(io.BytesIO(result)).text == {"Author": "Me"} and result.count(b"Author") == 1


def _personal(kind):
    """A sideways photo that says "Secret" wherever its format can, and is otherwise silent."""
    tags = Image.Exif()
    tags.update({Tag.Artist: "Secret", Tag.Make: "Secret", Tag.Orientation: 6})
    tags[IFD.Exif] = {Tag.BodySerialNumber: "Secret", Tag.MakerNote: b"Secret"}
    tags[IFD.GPSInfo] = {GPS.GPSLatitude: (48.0, 8.0, 1.0), GPS.GPSMapDatum: "Secret"}
    packet, text = xmp("", "<dc:rights>Secret</dc:rights>"), PngInfo()
    text.add_text("Author", "Secret")
    text.add_text("Place", "Secret")
    text.add_itxt("XML:com.adobe.xmp", packet.decode())
    iptc = RESOURCE.replace(b"caption", b"Secret.")
    extra = segment(0xED, iptc) + segment(0xE0, b"JFXX\0\x10" + saved("JPEG", comment="Secret"))
    options = {
        "JPEG": {"comment": "Secret", "extra": extra},
        "PNG": {"pnginfo": text},
        "TIFF": {"tiffinfo": {**tags, 700: packet, 33723: iptc}},
    }
    samples = RGB if kind == "JPEG" else np.dstack([RGB, np.full_like(RGB[..., 0], 255)])
    return saved(kind, samples, exif=tags.tobytes(), xmp=packet, **options.get(kind, {}))


@pytest.mark.parametrize("source", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
@pytest.mark.parametrize("kind", ["jpg", "png", "tif", "webp"])
def test_a_stripped_result_is_the_file_of_its_pixels_alone(source, kind):
    kept, stripped = (decode_photo(_personal(source), Path("a"), strip) for strip in (False, True))
    assert b"Secret" in encode_photo(kept.pixels, kept, kind, 95)
    assert stripped.pixels.equal(kept.pixels) and error(_personal(source), np.rot90(RGB, -1)) < 1
    result = encode_photo(stripped.pixels, stripped, kind, 95)
    silent = stripped._replace(
        original=from_array(kept.original.numpy()).copy(xres=kept.original.xres, yres=kept.original.yres)
    )
    assert result == encode_photo(silent.pixels, silent, kind, 95) and b"Secret" not in result
    assert field(result, "icc-profile-data") and field(result, "orientation") == 1
