import shutil
from pathlib import Path

import pytest
import torch

from benchkit.data.operators import open_operator_data
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.data.prepare.operators import prepare_scenes
from benchkit.imaging.files import read_image, write_png
from benchkit.imaging.sliders import SLIDERS, adjust
from benchkit.ops import from_float, to_float

PREPARE = "prepare operators --dataset tiny"


@pytest.fixture
def export(cli, tiny):
    cli(f"{PREPARE} --scenes 2 --levels 4 --write-images export")
    return Path("export")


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
    data = prepare_scenes(prepare_pairs("wide", *folders, encoding="prophoto"), "test", 1, 20)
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
