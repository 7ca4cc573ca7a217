import shutil
from pathlib import Path

import pytest
import torch

from benchkit.data.cards import Inputs
from benchkit.data.dataset import open_dataset
from benchkit.data.operators import open_operator_data, write_images
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.data.prepare.operators import import_export, prepare_scenes
from benchkit.errors import BenchkitError
from benchkit.imaging.files import read_image
from benchkit.imaging.sliders import SLIDERS, adjust
from benchkit.ops import from_float, to_float
from tests.data.files import as_format_1, read, write
from tests.pictures import write_png

PREPARE = "prepare operators --dataset tiny"


@pytest.fixture
def export(tiny):
    write_images(prepare_scenes(tiny, "test", 2, 4), Path("export"))
    return Path("export")


@pytest.mark.slow
def test_the_default_is_500_distinct_scenes_at_20_levels(cli, tiny):
    result = cli.json(PREPARE)
    assert (result["splits"], result["levels"], len(result["operators"])) == ({"train": 500}, 20, 4)
    assert len({path.read_bytes() for path in Path(result["path"]).glob("scenes/*")}) > 490
    assert read_image(Path(result["contact_sheet"])).shape[2] > 1000


@pytest.mark.parametrize("split", ["test", "val"])
def test_scenes_come_only_from_what_is_trained_on(tiny, split):
    shutil.rmtree(tiny.folder / "test")
    scenes = prepare_scenes(tiny, split, 30, 20).manifest.scenes
    assert {scene.name[:3] for scene in scenes} == {pair.name for pair in tiny.divide(split)[0]}


def test_the_seed_fixes_the_scenes(tiny):
    first = prepare_scenes(tiny, "test", 12, 20)
    shutil.rmtree(first.folder)
    assert prepare_scenes(tiny, "test", 12, 20) == first
    assert prepare_scenes(tiny, "test", 12, 20, seed=1).manifest.fingerprint != first.manifest.fingerprint


def test_levels_are_rendered_in_the_datasets_encoding(folders):
    data = prepare_scenes(prepare_pairs("wide", *folders, inputs=Inputs(encoding="prophoto")), "test", 1, 20)
    [scene] = data.manifest.scenes
    original = to_float(read_image(folders[0] / f"{scene.name}.png"))
    assert torch.equal(data.render(scene, "vibrance", 10), original)
    assert torch.equal(data.render(scene, "exposure", 15), adjust(original, "exposure", 0.5, "prophoto"))


def test_a_large_photo_is_stored_small_at_its_own_depth():
    for folder in ("a", "b"):
        write_png(Path(folder, "big.png"), from_float(torch.rand(3, 600, 1024), torch.uint16))
    data = prepare_scenes(prepare_pairs("big", Path("a"), Path("b"), test_fraction=0), "test", 1, 20)
    pixels = read_image(data.folder / "scenes/big.png")
    assert (pixels.shape, pixels.dtype) == ((3, 300, 512), torch.uint16)


def test_written_images_read_back_as_an_export(cli, tiny, export):
    rendered = prepare_scenes(tiny, "test", 2, 4)
    assert {str(path.relative_to(export)) for path in export.glob("*/*")} == {
        f"{folder}/{scene.name}-{level}.png"
        for folder in ("BC", "EX", "WB", "VB")
        for scene in rendered.manifest.scenes
        for level in range(4)
    }
    cli("prepare operators --from export")
    imported = open_operator_data("lightroom")
    for scene in imported.manifest.scenes:
        [original] = [each for each in rendered.manifest.scenes if each.name == scene.name]
        for operator in SLIDERS:
            assert (
                imported.render(scene, operator, 3) - rendered.render(original, operator, 3)
            ).abs().max() < 0.51 / 255


def test_an_export_reads_the_same_however_it_was_numbered(cli, export):
    expected = cli.json("prepare operators --from export")["fingerprint"]
    for path in list(export.glob("*/*")):
        scene, level = path.stem.split("-")
        path.rename(path.with_name(f"{scene.upper()}-{int(level) + 1:03}.PNG"))
    (export / "EX").rename(export / "ex")
    (export / "BC/.DS_Store").touch()
    assert cli.json("prepare operators --from export")["fingerprint"] == expected


def first(export, pattern):
    return min(export.glob(pattern))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda export: shutil.rmtree(export / "WB"), "no WB folder"),
        (lambda export: first(export, "VB/*-2.png").unlink(), "VB has no level 2"),
        (lambda export: first(export, "BC/*-3.png").unlink(), "BC has no level 3"),
        (lambda export: [path.unlink() for path in export.glob("*/*-1.png")], "has no level 1"),
        (lambda export: (export / "EX/stray.png").touch(), "stray.png is not named"),
        (lambda export: first(export, "EX/*").write_bytes(b""), "is empty"),
        (lambda export: write_png(first(export, "WB/*"), torch.zeros(3, 5, 5).byte()), "is 5×5"),
    ],
)
def test_a_faulty_export_gets_one_line(cli, export, spoil, message):
    spoil(export)
    assert message in cli.error("prepare operators --from export")


def test_a_users_export_is_never_overwritten(cli, export):
    cli(f"{PREPARE} --scenes 2 --levels 4 --write-images export")
    before = {path: path.read_bytes() for path in export.glob("*/*")}
    assert "another picture" in cli.error(f"{PREPARE} --scenes 2 --levels 6 --write-images export")
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("name", ["manifest.json", "scenes/*"])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:99])])
def test_damaged_scenes_are_drawn_again_and_other_files_stay(tiny, name, spoil):
    folder = prepare_scenes(tiny, "test", 5, 4).folder
    write({"NOTES.txt": b"mine"}, folder)
    before = read(folder)
    spoil(first(folder, name))
    prepare_scenes(tiny, "test", 5, 4)
    assert {key: value for key, value in read(folder).items() if not key.endswith(".changed")} == before


def test_scenes_that_would_now_be_drawn_otherwise_are(tiny, monkeypatch):
    prepare_scenes(tiny, "test", 2, 4)
    monkeypatch.setattr("benchkit.data.prepare.operators.LONG_SIDE", 20)
    data = prepare_scenes(tiny, "test", 2, 4)
    assert [max(data.render(scene, "exposure", 0).shape) for scene in data.manifest.scenes] == [20, 20]


@pytest.mark.slow
def test_overwrite_draws_the_scenes_again(cli, tiny):
    folder = Path(cli.json(command := f"{PREPARE} --scenes 2")["path"])
    for option, is_kept in (("", True), ("--overwrite", False)):
        before = (folder / "manifest.json").stat().st_ino
        cli(f"{command} {option}")
        assert ((folder / "manifest.json").stat().st_ino == before) == is_kept


def test_a_damaged_export_is_named_and_its_remedy_mends_it(cli, export):
    cli(command := "prepare operators --from export")
    data = open_operator_data("lightroom")
    (path := data.folder / data.manifest.scenes[0].exported["exposure"][0].path).write_bytes(b"x")
    with pytest.raises(BenchkitError, match=f"{path.name} is missing or has changed; repeat the command"):
        data.render(data.manifest.scenes[0], "exposure", 0)
    cli(command)
    assert data.render(data.manifest.scenes[0], "exposure", 0).shape[0] == 3
    (data.folder / "manifest.json").unlink()
    assert "move it" in cli.error(f"{command} --overwrite") and path.exists()


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("kind", ["drawn and shrunk", "exported"])
@pytest.mark.parametrize(("split", "left"), [("test", 9), ("val", 8)])
def test_named_data_loses_the_scored_photos_under_any_name(cli, tiny, folders, monkeypatch, kind, is_old, split, left):
    for path in [path for folder in folders for path in folder.iterdir()]:
        path.rename(path.with_stem(f"other {path.stem}"))
    if kind != "exported":
        monkeypatch.setattr("benchkit.data.prepare.operators.LONG_SIDE", 20)
    data = prepare_scenes(prepare_pairs("all", *folders, test_fraction=0), "test", 24, 2)
    if kind == "exported":
        write_images(data, Path("export"))
        data = import_export(Path("export"), "theirs", None, False)
    for folder in (data.folder, tiny.folder) if is_old else ():
        as_format_1(folder)
    kept = open_operator_data(data.folder.name).without_scored(open_dataset("tiny"), split).manifest
    assert len(kept.scenes) == 2 * left and kept.fingerprint != data.manifest.fingerprint
    assert {scene.name[6:9] for scene in kept.scenes} == {pair.name for pair in tiny.divide(split)[0]}
