from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

import benchkit
from benchkit.imaging.files import read_image
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.photos import read_photo
from benchkit.models.catalog import methods
from benchkit.models.weights import save_weights
from benchkit.ops import from_float, resize, to_float
from benchkit.records.runs import Lesson, Provenance
from tests.models.perturbed import with_own_weights
from tests.pictures import sample_photo, smooth_picture, write_png

PICTURE = from_float(smooth_picture(40, 60) / 2, torch.uint8)
ARRAY = PICTURE.permute(1, 2, 0).numpy()
RELEASES = [
    (method.name, name)
    for method in methods().values()
    for name, release in method.weights.items()
    if release.input.encoding != "xyz"
]


def levels_apart(image, expected):
    """A PIL image or (H, W, C) array, and a (C, H, W) tensor."""
    found = to_float(torch.from_numpy(np.atleast_3d(np.array(image)))).permute(2, 0, 1)
    return 255 * (found - to_float(expected)).abs().max().item() - 1e-4


@pytest.fixture
def auto():
    return benchkit.enhancer("auto")


@pytest.mark.parametrize(("method", "weights"), RELEASES)
def test_every_kind_of_picture_is_within_a_level_of_the_command(shared, cli, method, weights):
    pixels = from_float(resize(sample_photo()[None], (64, 96))[0], torch.uint8)
    write_png(Path("a.png"), pixels)
    terms = cli.json(f"enhance a.png --out out --method {method} --weights {weights}")["terms"]
    expected, enhance = read_image(Path("out/a.png")), benchkit.enhancer(method, weights)
    floats = enhance(to_float(pixels)).permute(1, 2, 0).numpy()
    for result in (enhance("a.png"), enhance(np.asarray(Image.open("a.png"))), floats):
        assert levels_apart(result, expected) <= 1
    assert enhance.terms == terms and "research only" in terms


def test_paths_and_pil_images_are_converted_as_the_command_does(shared, cli, auto):
    folders = shared / "data/formats", shared / "data/faults"
    names = ["exif/*_[26].jpg", "icc/*", "jpeg/[hp]*", "png/*", "*.jpg", "lab.tif"]
    sources = [path for folder in folders for name in names for path in folder.glob(name)]
    done = cli.json("enhance --out out --method auto --format png", *sources)["photos"]
    assert len(done) == 14
    for each in done:
        written, source = read_photo(Path(each["output"])), Path(each["source"])
        loses_bits = source.stem in ("basn2c16", "basn6a16")  # Pillow reads these in 8.
        for picture in [source] if loses_bits else [source, Image.open(source)]:
            result = auto(picture)
            bands = np.atleast_3d(np.array(result))
            assert ("A" in result.mode) == written.original.hasalpha(), source
            assert levels_apart(bands[..., : 1 if bands.shape[2] < 3 else 3], written.pixels) <= 1, (source, picture)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_a_pil_image_is_turned_upright_once(suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(ARRAY)).save(f"a.{suffix}", exif=exif, lossless=True)
    same = benchkit.enhancer("identity")
    for picture in (Image.open(f"a.{suffix}"), ImageOps.exif_transpose(Image.open(f"a.{suffix}"))):
        assert np.array_equal(same(same(picture)), ARRAY)


@pytest.mark.parametrize(
    ("given", "returned"),
    [("1", "L"), ("L", "L"), ("LA", "LA"), ("P", "RGBA"), ("PA", "RGBA"), ("YCbCr", "RGB"), ("RGBA", "RGBA")],
)
@pytest.mark.parametrize("size", [(60, 40), (1, 5), (1, 1)])
def test_a_pil_image_keeps_its_greyness_and_its_alpha(given, returned, size):
    picture = Image.fromarray(np.dstack([ARRAY, ARRAY[..., 0]])).resize(size).convert(given)
    result = benchkit.enhance(picture, "identity")
    assert result.mode == returned and np.array_equal(result, picture.convert(returned))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("channels", [[0], [0, 1], [0, 1, 2], [0, 1, 2, 1]])
def test_arrays_and_tensors_come_back_as_they_were_given(auto, dtype, channels):
    picture = from_float(to_float(PICTURE[channels]), dtype)
    expected = torch.tensor(np.atleast_3d(auto(Image.fromarray(ARRAY[..., channels].squeeze())))).permute(2, 0, 1)
    assert not torch.equal(expected, PICTURE[channels])
    for arrange in (
        lambda each: each,
        lambda each: each.squeeze(),
        lambda each: each.permute(1, 2, 0),
        lambda each: torch.stack([each, each]),
        lambda each: each.permute(1, 2, 0)[None],
    ):
        given = arrange(picture)
        result, array = auto(given), auto(given.numpy())
        assert (result.shape, result.dtype) == (given.shape, dtype) and np.array_equal(array, result.numpy())
        assert (to_float(result) - to_float(arrange(expected))).abs().max() < 1.1 / 255


def test_each_picture_of_a_batch_gets_its_own_edit(auto):
    batch = torch.stack([PICTURE, PICTURE // 2 + 60])
    assert torch.equal(auto(batch), torch.stack([auto(each) for each in batch]))


def test_views_are_read_and_never_returned():
    same = benchkit.enhancer("identity")
    for array in (ARRAY, ARRAY[::-1, :, ::-1], np.broadcast_to(ARRAY[0], ARRAY.shape), ARRAY.astype(">u2")):
        assert np.array_equal(result := same(array), array) and not np.shares_memory(result, array)
    assert not same(torch.rand(3, 8, 8, requires_grad=True)).requires_grad


def test_the_options_are_the_commands(cli):
    write_png(Path("a.png"), PICTURE)
    options = with_own_weights("neurop", encoding="prophoto")
    cli(f"enhance a.png --out out {options} --strength 1.5 --adjust exposure=0.2 --input-exposure -1")
    for picture in (ARRAY, ARRAY / 255):
        result = benchkit.enhance(
            picture, weights=Path("own.safetensors"), strength=1.5, adjust={"exposure": 0.2}, input_exposure=-1
        )
        assert levels_apart(result, read_image(Path("out/a.png"))) <= 1.5


@pytest.mark.parametrize(
    ("picture", "options", "message"),
    [
        (np.zeros((3, 40, 3), np.uint8), {}, "first or last"),
        (np.zeros((40, 60, 5), np.uint8), {}, "has the shape"),
        (np.zeros((0, 60, 3), np.uint8), {}, "has the shape"),
        (ARRAY.astype(np.float32), {}, "not 0 to 1"),
        (to_float(PICTURE) * 2 - 1, {}, "not 0 to 1"),
        (ARRAY * np.nan, {}, "NaN"),
        (ARRAY.astype(int), {}, "int64, which does not say where white is"),
        (ARRAY.astype(object), {}, "holds object"),
        (Image.new("F", (9, 9)), {}, "mode F"),
        (Image.new("RGB", (0, 9)), {}, "has pixels"),
        ([ARRAY], {}, "is a list"),
        ("missing.jpg", {}, "is not a file"),
        (ARRAY, {"strength": 3}, "from 0 to 2"),
        (ARRAY, {"input_exposure": float("nan")}, "from -10 to 10"),
        (ARRAY, {"adjust": "exposure=1"}, "write it like"),
        (ARRAY, {"adjust": {"exposure": "1"}}, "write it like"),
        (ARRAY, {"adjust": {"exposure": 1}}, "no exposure operator"),
        (ARRAY, {"strenght": 1}, "strenght"),
        (ARRAY, {"method": torch.nn.Identity()}, "name it"),
    ],
)
def test_what_is_in_doubt_is_refused(picture, options, message):
    with pytest.raises(benchkit.BenchkitError, match=message):
        benchkit.enhance(picture, **{"method": "auto"} | options)


def test_an_unknown_setting_is_named_after_the_compiler_has_wrapped_modules(monkeypatch):
    """As `torch.compile` and ONNX export do, for the rest of the process."""
    real = torch.nn.Module.__init__
    monkeypatch.setattr(torch.nn.Module, "__init__", lambda *given, **named: real(*given, **named))
    with pytest.raises(benchkit.BenchkitError, match="strenght"):
        benchkit.enhance(ARRAY, "auto", strenght=1)


def test_a_clip_and_a_closed_image_are_not_called_damaged():
    Path("a.mp4").write_bytes(b"\0\0\0\x10ftypisom\0\0\0\0")
    write_png(Path("a.png"), PICTURE)
    with Image.open("a.png") as closed, Image.open("a.png") as read:
        assert benchkit.enhance(read, "identity").size == read.size
    assert benchkit.enhance(read, "identity").size == read.size
    for picture, message in (("a.mp4", "is a video"), (closed, "was closed")):
        with pytest.raises(benchkit.BenchkitError, match=message):
            benchkit.enhance(picture, "identity")


@pytest.mark.parametrize(("settings", "method"), [({"tone_mapping": 0.5}, "lut3d"), ({"thumbnail": 128}, "neurop")])
def test_settings_alone_choose_a_method_that_has_them(shared, settings, method):
    assert benchkit.enhancer(**settings).terms.startswith(method)


def test_the_default_mends_tungsten_light_and_keeps_the_shadows(shared):
    enhance, data = benchkit.enhancer(), shared / "data"
    portrait = enhance(data / "fivek-dpe-sample/input/a3203.png")
    assert (
        benchkit.score(portrait, Image.open(data / "fivek-dpe-sample/target/a3203.png"), metrics=["delta_e"])["delta_e"]
        < 15
    )
    room = np.asarray(enhance(data / "lol-sample/eval15/low/1.png"))
    assert (room.max(2) <= 2).mean() < 0.02


def test_the_terms_are_those_of_each_dataset_that_the_weights_learned_from():
    tuned = Provenance(
        method="lut3d", input=InputKind(), trained_on="hdrplus", earlier=[Lesson(trained_on="fivek-lite")]
    )
    save_weights(Path("tuned.safetensors"), benchkit.load("lut3d"), tuned)
    terms = benchkit.enhancer(weights="tuned.safetensors").terms
    assert "fivek-lite: research only" in terms and "hdrplus: CC BY-SA 4.0" in terms
