import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from benchkit.errors import BenchkitError
from benchkit.imaging.files import decode, profile_of
from tests.imaging.specimens import GREY, RGB, Tag, error, exif, png, read, rewritten, saved, tiff
from tests.profiles import PROFILES

D65, ADOBE, P3 = (0.3127, 0.329), (0.64, 0.33, 0.21, 0.71, 0.15, 0.06), (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
SRGB = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
R03 = exif({Tag.ColorSpace: 65535, ExifTags.IFD.Interop: {1: "R03"}})


def in_space(name):
    profile = ImageCms.ImageCmsProfile(io.BytesIO(PROFILES[name]))
    return np.asarray(ImageCms.profileToProfile(Image.fromarray(RGB), ImageCms.createProfile("sRGB"), profile))


IN_ADOBE, IN_P3 = in_space("adobe"), in_space("p3")
LINEAR = (((RGB / 255 + 0.055) / 1.055) ** 2.4 * 255).round().astype(np.uint8)


def fixed(*values):
    return struct.pack(f">{len(values)}I", *(round(value * 1e5) for value in values))


def ratios(tag, values):
    return tag, "2I", len(values), [part for value in values for part in (round(value * 1e4), 10_000)]


def heic(samples, primaries, transfer):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
    return saved("HEIF", samples, save_nclx_profile=True, full_range_flag=1, **codes)


def avif(samples, primaries, transfer):
    return imagecodecs.avif_encode(samples, 100, primaries=primaries, transfer=transfer, speed=10)


def bmp(samples, kind, primaries=(0,) * 6, gamma=0, profile=b""):
    points = [round(part * 2**30) for x, y in np.reshape(primaries, (3, 2)) for part in (x, y, 1 - x - y)]
    pixels = samples[::-1, :, ::-1].tobytes()
    header = struct.pack("<IiiHH40x4s9i3I", 124, 48, 32, 1, 24, kind, *points, *[round(gamma * 65536)] * 3)
    header += struct.pack("<4I", 0, 124 + len(pixels), len(profile), 0)
    return struct.pack("<2sI4xI", b"BM", 138 + len(pixels) + len(profile), 138) + header + pixels + profile


STATED = {
    **{f"{kind} R03": lambda kind=kind: saved(kind, IN_ADOBE, exif=R03) for kind in ("JPEG", "PNG", "WEBP", "HEIF")},
    "TIFF R03": lambda: tiff_with_r03(),
    "EXIF space 2": lambda: saved("JPEG", IN_ADOBE, exif=exif({Tag.ColorSpace: 2})),
    "EXIF numbers": lambda: saved(
        "JPEG",
        IN_ADOBE,
        exif=exif({Tag.ColorSpace: 65535, Tag.Gamma: 2.2}, WhitePoint=D65, PrimaryChromaticities=ADOBE),
    ),
    "EXIF uncalibrated": lambda: saved("JPEG", exif=exif({Tag.ColorSpace: 65535})),
    "profile over EXIF": lambda: saved("JPEG", IN_P3, exif=R03, icc_profile=PROFILES["p3"]),
    "TIFF numbers": lambda: tiff(IN_ADOBE, extratags=[ratios(318, D65), ratios(319, ADOBE)]),
    "TIFF curve": lambda: tiff(LINEAR, extratags=[(301, "H", 768, [*range(0, 65536, 257)] * 3)]),
    "gAMA": lambda: png(LINEAR, gAMA=fixed(1)),
    "cHRM and gAMA": lambda: png(IN_ADOBE, cHRM=fixed(*D65, *ADOBE), gAMA=fixed(1 / 2.2)),
    "cHRM": lambda: png(IN_P3, cHRM=fixed(*D65, *P3)),
    "sRGB over gAMA": lambda: png(sRGB=b"\0", gAMA=fixed(1)),
    "cICP": lambda: png(IN_P3, cICP=bytes([12, 13, 0, 1]), sRGB=b"\0"),
    "cICP linear": lambda: png(LINEAR, cICP=bytes([1, 8, 0, 1])),
    "cICP narrow": lambda: png((RGB * (219 / 255) + 16).round().astype(np.uint8), cICP=bytes([1, 13, 0, 0])),
    "HEIC codes": lambda: heic(IN_P3, 12, 13),
    "AVIF codes": lambda: avif(IN_P3, 12, 13),
    "BMP numbers": lambda: bmp(IN_ADOBE, bytes(4), ADOBE, 2.2),
    "BMP profile": lambda: bmp(IN_P3, b"DEBM", profile=PROFILES["p3"]),
    **{
        f"{kind} profile": lambda kind=kind: saved(kind, IN_P3, icc_profile=PROFILES["p3"])
        for kind in ("PNG", "WEBP", "AVIF", "HEIF", "TIFF")
    },
    "JPEG 2000 profile": lambda: jp2_with_profile(),
}


def tiff_with_r03():
    """No library writes that directory in a TIFF, so it takes the place of a string that is as long."""
    directory = struct.pack("<HHHI4sI", 1, 1, 2, 4, b"R03", 0)
    options = {"exif": exif({Tag.ColorSpace: 65535, Tag.RelatedSoundFile: "a"}, Artist="x" * len(directory))}
    data = saved("TIFF", IN_ADOBE, **options).replace(b"x" * len(directory), directory)
    at = data.index(struct.pack("<H", Tag.RelatedSoundFile))
    return data[:at] + struct.pack("<HHII", ExifTags.IFD.Interop, 4, 1, data.index(directory)) + data[at + 12 :]


def jp2_with_profile():
    data = saved("JPEG2000", IN_P3)
    header, colour = data.index(b"jp2h") - 4, data.index(b"colr") - 4
    box = struct.pack(">I4s3B", 11 + len(PROFILES["p3"]), b"colr", 2, 0, 0) + PROFILES["p3"]
    length = int.from_bytes(data[header : header + 4]) + len(box) - 15
    return data[:header] + length.to_bytes(4) + data[header + 4 : colour] + box + data[colour + 15 :]


@pytest.mark.parametrize("way", STATED)
def test_colour_is_converted_however_it_is_stated(way, capsys):
    data = STATED[way]()
    assert error(data) < 1
    result = rewritten(data, "jpg")
    assert error(result) < 1.1
    assert capsys.readouterr().err == ""
    # A program that drops the profile must not find the old statement.
    assert error(saved("PNG", np.asarray(image := Image.open(io.BytesIO(result))), exif=image.getexif())) < 1.1
    assert ExifTags.IFD.Interop not in image.getexif().get_ifd(ExifTags.IFD.Exif)


def test_these_spaces_differ_by_more_than_the_tolerance():
    assert min(error(saved("PNG", samples)) for samples in (IN_ADOBE, IN_P3, LINEAR)) > 2.5


def test_a_grey_png_has_a_gamma_too():
    assert error(png(LINEAR[..., 0], gAMA=fixed(1)), GREY) < 0.6


@pytest.mark.parametrize(
    "chunks", [{"gAMA": fixed(0.45455)}, {"gAMA": fixed(0.45455), "cHRM": fixed(*D65, *SRGB)}, {"gAMA": bytes(4)}]
)
def test_the_usual_stand_ins_for_srgb_change_nothing(chunks):
    assert decode(png(**chunks), Path("photo")).verbatim


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
@pytest.mark.parametrize("write", [heic, avif, lambda samples, *codes: png(samples, cICP=bytes([*codes, 0, 1]))])
def test_hdr_is_refused(write, transfer):
    with pytest.raises(BenchkitError, match="photo is HDR; export it as sRGB"):
        read(write(RGB, 9, transfer))


def test_a_profile_can_say_hdr_too():
    with pytest.raises(BenchkitError, match="is HDR"):
        read(saved("JPEG", icc_profile=PROFILES["p3"] + b"cicp" + bytes([0, 0, 0, 0, 9, 16, 0, 1])))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("profile", [PROFILES["p3"][:200], PROFILES["grey"], b"junk"], ids=["cut", "grey", "junk"])
def test_a_profile_that_cannot_be_used_is_named(kind, profile, capsys):
    assert error(saved(kind, icc_profile=profile)) < 0.8
    assert "photo has a colour profile that is damaged" in capsys.readouterr().err


def test_a_declared_encoding_overrides_what_the_file_states():
    picture = decode(saved("PNG", exif=R03), Path("photo"), declared="prophoto")
    assert picture.encoding == "prophoto" and np.array_equal(picture.pixels.permute(1, 2, 0), RGB)


def test_files_that_state_one_space_have_one_name_for_it():
    first, second, plain = (
        profile_of(data, Path()) for data in (saved("PNG", exif=R03), saved("JPEG", exif=R03), png())
    )
    assert first == second != plain == "srgb"


def test_a_real_cameras_adobe_rgb_and_a_real_hdr_png(shared):
    patches = read((shared / "data/faults/camera-adobe-rgb.jpg").read_bytes())[16, 16::32]
    assert np.abs(patches - [(200, 30, 30), (20, 180, 60), (230, 160, 120), (60, 60, 60)]).max() < 2.5
    with pytest.raises(BenchkitError, match="is HDR"):
        read((shared / "data/faults/pq-cicp.png").read_bytes())
