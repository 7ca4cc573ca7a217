import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
import torch
from PIL import ExifTags, Image
from torch.testing import assert_close

import benchkit
from benchkit.imaging.files import read_image, to_vips
from benchkit.imaging.photos import read_photo
from benchkit.imaging.readers import camera
from benchkit.imaging.sliders import adjust
from benchkit.metrics.pixelwise import psnr
from benchkit.models.parts.sequential import Sequential
from benchkit.ops import from_float, to_float
from tests.models.perturbed import with_own_weights
from tests.pictures import smooth_picture, write_png

PICTURE = from_float(smooth_picture(40, 60), torch.uint8)
SAME = "enhance --out out --method identity"
Tag = ExifTags.Base


def written():
    return sorted(path.relative_to("out").as_posix() for path in Path("out").rglob("[!.]*") if path.is_file())


def result(name):
    return to_float(read_image(Path("out", name)))


def save(name, pixels=PICTURE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    to_vips(pixels).write_to_file(name)


def test_every_format_gives_a_picture_of_its_depth_tagged_srgb(shared, cli):
    photos = cli.json("enhance --out out", shared / "data/formats", shared / "data/photos")["photos"]
    assert len(photos) == 24
    for each in photos:
        before, after = (read_photo(Path(each[key])) for key in ("source", "output"))
        assert (after.pixels.shape, after.dtype, after.encoding) == (before.pixels.shape, before.dtype, "srgb"), each
        assert after.original.get_typeof("icc-profile-data") and after.original.hasalpha() == before.original.hasalpha()
    upright, *others = (result(f"exif/Portrait_{number}.jpg") for number in (1, 2, 6))
    assert all(psnr(other, upright) > 24 for other in others)  # Each has its own number printed on it.
    assert torch.equal(result("tiff/tiff_tiled_planar_16bit_RGB.tif"), result("tiff/tiff_strip_planar_16bit_RGB.tif"))


@pytest.mark.parametrize("method", ["lut3d", "bilateralops"])
def test_a_prophoto_file_comes_out_like_its_srgb_twin(shared, cli, method):
    prophoto = shared / "data/photos/prophoto16.tif"
    write_png(Path("twin.png"), read_image(prophoto))
    cli(f"enhance twin.png --out out --method {method}", prophoto)
    assert psnr(result("twin.png"), result("prophoto16.tif")) > 40


@pytest.mark.parametrize(
    ("options", "method", "weights", "licence"),
    [
        ("", "neurop", "fivek-lite", "MIT"),
        ("--method lut3d", "lut3d", "fivek", "Apache-2.0"),
        ("--weights fivek", "lut3d", "fivek", "Apache-2.0"),
        ("--method neurop", "neurop", "fivek-dark", "MIT"),
    ],
)
def test_the_weights_that_are_meant_are_used_and_their_terms_named(shared, cli, options, method, weights, licence):
    save("a.png")
    terms = cli.attempt(f"enhance a.png --out out {options}").err
    assert f"licence {licence}. Trained on {weights}: research only" in terms
    assert torch.equal(read_image(Path("out/a.png")), benchkit.enhance(PICTURE, method, weights))


def test_the_dark_weights_suit_a_normal_photo_and_one_declared_under(shared, cli):
    source = sorted((shared / "data/fivek-dpe-sample/input").iterdir())[0]
    write_png(Path("under.png"), from_float(adjust(to_float(read_image(source)), "exposure", -0.75), torch.uint16))
    cli("enhance --out out --method bilateralops", source)
    cli("enhance under.png --out out --method bilateralops --input-exposure -1.5")
    scored = f"--input {source.parent} --target {source.parents[1] / 'target'}"
    cli(f"prepare pairs --name normal --test-fraction 1 {scored}")
    outputs = cli.json("run --method bilateralops --weights fivek-dark --dataset normal --save-outputs")["outputs"]
    for name in (source.name, "under.png"):
        assert psnr(result(name), to_float(read_image(Path(outputs, source.name)))) > 50


def test_strip_leaves_no_metadata_and_takes_no_earlier_result_for_its_own(cli):
    exif = Image.Exif()
    exif.update({Tag.Artist: "Secret", ExifTags.IFD.GPSInfo: {ExifTags.GPS.GPSMapDatum: "Secret"}})
    Image.fromarray(PICTURE.permute(1, 2, 0).numpy()).save("a.jpg", exif=exif)
    cli(f"{SAME} a.jpg --compare")
    assert b"Secret" in Path("out/a.jpg").read_bytes()
    assert "is an earlier result" in cli.attempt(f"{SAME} a.jpg --compare --strip").err
    cli(f"{SAME} a.jpg --compare --strip --overwrite")
    assert not any(b"Secret" in path.read_bytes() for path in Path("out").iterdir())


@pytest.mark.parametrize("strength", [0, 0.4])
def test_strength_scales_the_edit(cli, strength):
    save("a.png", PICTURE // 2)
    cli("enhance a.png --out whole --method auto")
    cli(f"enhance a.png --out out --method auto --strength {strength}")
    expected = to_float(PICTURE // 2).lerp(to_float(read_image(Path("whole/a.png"))), strength)
    assert_close(result("a.png"), expected, atol=0.51 / 255, rtol=0)


def test_strengths_are_printed_and_can_be_set(cli):
    neurop = with_own_weights("neurop")
    save("a.png", PICTURE // 2)
    brightness = []
    for value in (-0.2, 0.2):
        printed = cli(f"enhance a.png --out out --overwrite --compare {neurop} --adjust Exposure={value}")
        assert f"exposure={value:+.2f}" in printed and "vibrance=" in printed
        brightness.append(result("a.png").mean())
    assert brightness[0] != brightness[1] and result("a-compare.jpg").shape == (3, 40, 128)


@pytest.mark.parametrize("source", ["a.jpg", "a.png", "a.webp", "a.tif", "a.heic"])
@pytest.mark.parametrize("kind", ["jpg", "png", "tif"])
def test_exif_is_kept_and_the_orientation_applied_once(cli, source, kind):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif.update({Tag.Make: "A maker", Tag.Orientation: 6, ExifTags.IFD.Exif: {Tag.LensModel: "A lens"}})
    sideways = Image.fromarray(PICTURE.rot90(1, (1, 2)).permute(1, 2, 0).numpy())
    sideways.save(source, exif=exif.tobytes(), **{} if source == "a.tif" else {"quality": 100})
    cli(f"{SAME} {source} --format {kind}")
    assert psnr(result(f"a.{kind}"), to_float(PICTURE)) > 32
    with Image.open(f"out/a.{kind}") as image:
        kept = image.getexif()
        assert (kept[Tag.Make], kept.get_ifd(ExifTags.IFD.Exif)[Tag.LensModel]) == ("A maker", "A lens")
        assert kept.get(Tag.Orientation, 1) == 1


@pytest.mark.parametrize("kind", ["png", "tif"])
def test_16_bits_and_alpha_come_through_exactly(cli, kind):
    samples = np.random.default_rng(0).integers(65536, size=(20, 30, 4), dtype=np.uint16)
    tifffile.imwrite("a.tif", samples, photometric="rgb", extrasamples=["unassalpha"])
    cli(f"{SAME} a.tif --format {kind}")
    assert (pyvips.Image.new_from_file(f"out/a.{kind}").numpy() == samples).all()


def test_jpeg_shows_transparency_as_white_and_16_bits_as_8(cli):
    to_vips(from_float(torch.full((3, 16, 32), 0.5), torch.uint16)).bandjoin(
        pyvips.Image.new_from_array(np.repeat([[0, 65535]], 16, 0).repeat(16, 1).astype(np.uint16))
    ).write_to_file("a.png")
    cli(f"{SAME} a.png --format JPG")
    assert read_image(Path("out/a.jpg"))[:, 8, [0, 31]].tolist() == [[255, 128]] * 3


def test_a_grey_photo_stays_grey(cli):
    Image.fromarray(PICTURE[0].numpy()).save("grey.jpg")
    cli(f"enhance grey.jpg --out out --format png {with_own_weights('hdrnet')}")
    assert result("grey.png").std() > 0.01 and not result("grey.png").diff(dim=0).any()


def test_namesakes_do_not_collide(cli):
    names = ["x/a.jpg", "x/A.png", "x/a-jpg.png", "x/b.png", "y/b.png", "y/deep/é [1] (2).png"]
    for level, name in enumerate(names):
        save(name, torch.full((3, 8, 8), 40 * level, dtype=torch.uint8))
    photos = cli.json(f"{SAME} x y x/b.png --format png")["photos"]
    assert written() == ["A-png.png", "a-jpg-2.png", "a-jpg.png", "deep/é [1] (2).png", "x/b.png", "y/b.png"]
    assert all(torch.equal(read_image(Path(each["source"])), read_image(Path(each["output"]))) for each in photos)


def test_an_original_is_never_overwritten_and_a_result_only_on_request(cli):
    save("photos/a.png")
    before = Path("photos/a.png").read_bytes()
    Path("link").symlink_to("photos")
    for out in ("photos", "link"):
        assert "is an original" in cli.attempt(f"enhance photos --method auto --overwrite --out {out}").err
    assert Path("photos/a.png").read_bytes() == before

    command = "enhance photos --method auto --out photos/out"
    cli(command)
    assert "1 already done" in cli(command)
    outcome = cli.attempt(f"{command} --strength 0.5")
    assert outcome.status == 1 and "--overwrite" in outcome.err
    assert len(cli.json(f"{command} --overwrite")["photos"]) == 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".heic", ".dng"])
def test_an_unreadable_file_is_reported_and_the_others_done(cli, suffix):
    save("in/good.png")
    pillow_heif.register_heif_opener()
    Image.fromarray(PICTURE.permute(1, 2, 0).numpy()).save(whole := f"whole{suffix.replace('dng', 'tif')}")
    for name, length in {"empty": 0, "short": 6, "half": Path(whole).stat().st_size // 2}.items():
        Path(f"in/{name}{suffix}").write_bytes(Path(whole).read_bytes()[:length])
    outcome = cli.attempt(f"{SAME} in absent.jpg")
    assert (outcome.status, written()) == (1, ["good.png"])
    assert [line.split()[1] for line in outcome.err.splitlines()] == [
        *(f"in/{name}{suffix}" for name in ("empty", "half", "short")),
        "absent.jpg:",
        "4",
    ]


def test_too_many_pixels_are_refused_from_the_header(cli):
    save("a.png")
    data = bytearray(Path("a.png").read_bytes())
    data[16:24] = struct.pack(">II", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("a.png").write_bytes(data)
    assert "250 megapixels" in cli.attempt(f"{SAME} a.png").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method hdrnet", "no released weights"),
        ("--method auto --adjust exposure=0.2", "no operators"),
        ("--method neurop --adjust exposure", "OPERATOR=NUMBER"),
        ("--method neurop --adjust exposure=2", "from -1 to 1"),
        ("--method neurop --adjust exposur=0", "did you mean 'exposure'"),
        ("--strength nan", "--strength"),
    ],
)
def test_a_mistake_gets_one_line(cli, options, message):
    save("a.png")
    options = options.replace("--method neurop", with_own_weights("neurop"))
    assert message in cli.error(f"enhance a.png --out out {options}", status=2)


@pytest.mark.parametrize("kind", ["jpg", "png", "tif"])
def test_among_originals_only_earlier_results_are_overwritten(cli, kind):
    save("photos/a.webp")
    command = f"enhance photos/a.webp --method auto --out photos --format {kind} --overwrite --compare"
    cli(command)
    cli(command)
    save(f"photos/a.{kind}")
    error = cli.attempt(command).err
    assert "is in the way" in error and "--overwrite" not in error


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_not_utf_8_and_files_that_are_no_photos(cli):
    save("in/a.png")
    Path("in/a.png").rename("in/caf\udce9.png")
    Path("in/notes.txt").touch()
    outcome = cli.attempt(f"{SAME} in --json")
    assert (outcome.status, written()) == (0, ["caf\udce9.png"]) and "1 other file in in: .txt" in outcome.err


def test_an_interrupted_command_goes_on_where_it_was(cli):
    for name in "abc":
        save(f"in/{name}.png")
    cli(f"{SAME} in/a.png --compare")
    Path("out/a-compare.jpg").unlink()
    cli(f"{SAME} in/b.png --compare")
    assert [each["already_done"] for each in cli.json(f"{SAME} in --compare")["photos"]] == [False, True, False]


@pytest.mark.parametrize("out", ["photos/out", "photos --format jpg"])
def test_results_are_not_enhanced_again(cli, out):
    save("photos/a.png")
    for each in (out, out, "elsewhere"):
        assert [photo["source"] for photo in cli.json(f"enhance photos --method auto --out {each}")["photos"]] == [
            str(Path("photos/a.png"))
        ]


def test_an_unreadable_folder_is_reported_and_the_others_done(cli, monkeypatch):
    def refusing(path, scan=Path.iterdir):
        if path.name == "locked":
            raise PermissionError(13, "Permission denied", str(path))
        return scan(path)

    for name in ("in/locked/a.png", "in/open/b.png"):
        save(name)
    monkeypatch.setattr(Path, "iterdir", refusing)
    outcome = cli.attempt(f"{SAME} in")
    assert (outcome.status, written()) == (1, ["open/b.png"]) and "locked" in outcome.err


def test_a_raw_file_is_read_developed_and_planned_once(shared, cli, monkeypatch):
    source, calls = shared / "data/photos/sample_1mp.dng", []

    def count(owner, name, counts=lambda *_: True):
        real = getattr(owner, name)

        def counted(*given, **named):
            result = real(*given, **named)
            calls.extend([name] * counts(*given))
            return result

        monkeypatch.setattr(owner, name, counted)

    # Looking for a signature in its first bytes is not reading it.
    monkeypatch.setattr("benchkit.imaging.photos.format_at", lambda _: "raw")
    monkeypatch.setattr("benchkit.imaging.containers.head_of", lambda *_: b"")
    count(Path, "open", lambda path, *_: path == source)
    count(camera, "develop")
    count(Sequential, "plan_for")
    [done] = cli.json("enhance --out out --method neurop --compare --strength 0.8", source)["photos"]
    assert calls == ["open", "develop", "plan_for"] and len(done["strengths"]) == 3
