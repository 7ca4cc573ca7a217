"""Users' own masks and groups, as they come."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchkit.data.dataset import fingerprint
from benchkit.data.groups import listed_groups
from benchkit.data.masks import match_masks, read_mask, resized
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.errors import BenchkitError
from benchkit.metrics.batches import as_masks
from benchkit.storage import digest
from tests.data.files import write
from tests.data.test_ppr10k import mask_png, prepared

NAMES = {name: name for name in ("a 1", "b", "c", "d", "e")}
NUMBERS = {name: name for name in "12345"}


def together(text, names):
    groups = [*listed_groups(text.encode(), "list", names).values()]
    return [groups.index(group) for group in groups]


@pytest.mark.parametrize(
    "text",
    [
        "a 1,x\nb,x\nc,X\nd,y\ne,y",
        "\ufeffMay;;\r\nFile;Rating;Group ID\r\nA 1.JPG;5;01\r\nb.jpg;4;1\r\n;;\r\nc.jpg;5;1\r\nd;3;2\r\ne;3;2",
        "scene\tphoto\nx\tX:\\in\\a 1.png\nx\tb\nx\tc\ny\td\ny\te\ny\te",
        "Gruppe,Datei\nx,a 1\nx,b\nx,c\ny,d\ny,e",
        '# One a line\n"a 1" b c\nd  e',
        "a 1.png, b.png, c.png\nd.png, e.png,",
        "the wedding: a 1, b, c\nbeach: d, e",
        "group,photos\nx,a 1,b,c\ny,d,e",
        "a 1: x y\nb: x y\nc: x y\nd: x z\ne: x z",
        '{"x": ["a 1", "b", "c"],\n "y": ["d", "e"]}',
        '{"a 1": 0, "b": 0, "c": 0, "d": 1, "e": 1}',
    ],
)
def test_lists_of_groups(text):
    assert together(text, NAMES) == [0, 0, 0, 3, 3]


@pytest.mark.parametrize(
    "text",
    [
        "1,1\n2,1\n3,1\n4,2\n5,2",
        "1 1\n1 2\n1 3\n2 4\n2 5",
        "1 2 3\n4 5",
        "1: 1 2 3\n2: 4 5",
        "id,shot,group\n1,5.png,y\n2,4.png,y\n3,3.png,x\n4,2.png,x\n5,1.png,x",
        "id,name,set,scene\n1,5,test,y\n2,4,train,y\n3,3,train,x\n4,2,train,x\n5,1,train,x",
    ],
)
def test_groups_that_are_numbered_as_the_photos_are(text):
    assert together(text, NUMBERS) == [0, 0, 0, 3, 3]


def test_a_target_stands_for_its_pairs_and_an_unlisted_pair_is_alone(capsys):
    assert together("a,x\nb,x", {"a_1": "a", "a_2": "a", "b_1": "b", "c_1": "c", "d_1": "d"}) == [0, 0, 0, 3, 4]
    assert "leaves out 2 of the pairs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("b,x\nc,x\ndd,y", "line 3: no pair is named 'dd'"),
        ("name,group\nbb,x\nc,x\nd,y", "line 2: no pair is named 'bb'"),
        ("b,x\nc,\nd,y", "line 2: 'c' has no group"),
        ("b,x\nc,x\nb,y", "line 3: 'b' is in a second group"),
        ("b\nc", "does not show which column"),
        ("b,5,x\nc,4,x", "does not show which column"),
        ("bb,x\nc,x\nd,y", "line 1: no pair is named 'bb'"),
        ("name,scene,session\nb,x,1\nc,x,2", "only one is `group`"),
        ("q,x", "names none of the pairs"),
    ],
)
def test_lists_that_are_refused(text, said):
    with pytest.raises(BenchkitError, match=said):
        together(text, NAMES)


def test_masks_are_named_after_inputs_or_targets():
    assert match_masks({"a": "a", "b": "b"}, ["a_mask", "b_mask"]) == {"a": "a_mask", "b": "b_mask"}
    assert match_masks({"a_1": "a", "a_2": "a"}, ["A"]) == {"a_1": "A", "a_2": "A"}
    assert match_masks({"a": "a", "a_2": "a_2"}, ["a"]) == {"a": "a"}


@pytest.mark.parametrize("kind", ["1", "P", "ones", "deep", "red", "cut-out", "labels", "JPEG", "WEBP"])
def test_masks_as_they_are_saved(kind):
    people = np.tile(np.arange(24) < 11, (16, 1)) & (np.arange(16) > 4)[:, None]
    white, black = people.astype(np.uint8) * 255, np.zeros((16, 24), np.uint8)
    bands = {"red": [white, black, black], "cut-out": [black, black, black, white]}
    levels = {"ones": people.astype(np.uint8), "deep": people.astype(np.uint16)}.get(kind, white)
    image = Image.fromarray(np.dstack(bands[kind]) if kind in bands else levels)
    if kind == "labels":
        (image := Image.fromarray(white // 255)).putpalette([68, 1, 84, 253, 231, 37])
    (image.convert(kind) if len(kind) == 1 else image).save(
        file := BytesIO(), kind if kind in ("JPEG", "WEBP") else "PNG"
    )
    assert np.array_equal(read_mask(file.getvalue(), Path("m"), (16, 24))[0][0], white)
    assert np.array_equal(as_masks(Image.open(file), (1, 3, 16, 24))[0, 0], people)


@pytest.mark.parametrize("size", [(12, 17), (90, 100)])
def test_resizing_is_an_antialiased_cubic(size):
    """Pillow's has the same kernel, but does not mirror at the edges or round."""
    levels = np.random.default_rng(0).integers(80, 170, (40, 50), np.uint8)
    expected = np.asarray(Image.fromarray(levels.astype(np.float32)).resize(size[::-1], Image.Resampling.BICUBIC))
    assert np.abs(resized(levels, size) - expected)[4:-4, 4:-4].max() < 1.2


def test_the_fingerprint_of_plain_pairs_is_as_it_was(tiny):
    pairs = tiny.manifest.splits["test"]
    contents = [[(pair.name, pair.input.sha256, pair.target.sha256) for pair in pairs]]
    assert fingerprint(tiny.manifest.input, pairs) == digest(["srgb", 0.0, contents])


@pytest.fixture
def annotated(folders):
    write({f"p{n:02}.png": mask_png(32, 32) for n in range(12)}, "masks")
    Path("groups.csv").write_text("".join(f"p{n:02}.png,{n // 2}\n" for n in range(12)))


def test_own_pairs_are_split_by_group_and_need_every_mask(folders, annotated):
    given = {"mask_folder": Path("masks"), "group_list": Path("groups.csv")}
    data = prepare_pairs("own", *folders, test_fraction=0.25, **given)
    assert sorted(data.groups("test")) == [0, 0, 1, 1]
    assert all(data.read_mask(p).shape[1:] == data.read(p.target).shape[1:] for p in data.manifest.splits["test"])
    Path("test.txt").write_text("p00\np01\np02")
    with pytest.raises(BenchkitError, match="group '1' has the test pair 'p02' and the training pair 'p03'"):
        prepare_pairs("split", *folders, test_list=Path("test.txt"), **given)
    Path("masks/p05.png").unlink()
    with pytest.raises(BenchkitError, match="masks has no mask for 'p05'"):
        prepare_pairs("bare", *folders, **given)


def test_a_card_has_masks_and_groups_too(folders, annotated):
    Path("test.txt").write_text("p00\np01")
    layout = '[[layouts]]\nall = { input = "input", target = "target", mask = "masks" }'
    Path("own.toml").write_text(f'groups = "groups.csv"\nlists = [{{ file = "test.txt", split = "test" }}]\n{layout}')
    by_card = prepared(".", card="own.toml")
    by_options = prepare_pairs(
        "o", *folders, Path("test.txt"), mask_folder=Path("masks"), group_list=Path("groups.csv")
    )
    assert by_card.manifest.fingerprint == by_options.manifest.fingerprint


def test_every_command_gives_the_same_measures(cli, annotated):
    given = "--mask masks --groups groups.csv"
    cli(f"prepare pairs --name own --input input --target target --test-fraction 1 {given}")
    mean = cli.json("run --method identity --dataset own --name nothing")["mean"]
    assert [*mean][-3:] == ["psnr_hc", "delta_e_hc", "glc"]
    assert cli.json("score input --dataset own --name same --trained-on none")["mean"] == pytest.approx(mean)
    folders = cli.json(f"score input target {given}")
    assert folders["mean"] == pytest.approx(mean) and "glc" not in folders["per_image"]
    assert "psnr_hc needs masks" in cli.error("score input target --metric psnr_hc", status=2)
    assert "uses masks" in cli.error("score input target --mask masks --metric psnr", status=2)
    cli("score target --dataset own --name best --trained-on none --metric glc")
    best = cli.json("score target --dataset own --name best --trained-on none --metric psnr_hc")
    assert "GLC" in cli("report leaderboard --no-photos")
    cli("report table --row nothing --row best --column glc --against nothing --out t.csv")
    row = dict(zip(*(line.split(",") for line in Path("t.csv").read_text().splitlines()[::2]), strict=True))
    gaps = np.subtract(*([*each["per_group"]["glc"].values()] for each in (best, folders)))
    assert float(row["glc_gap_mean"]) == pytest.approx(gaps.mean())
    # The jackknife over six groups, with Student's t for five degrees of freedom.
    assert float(row["glc_gap_high"]) - gaps.mean() == pytest.approx(2.571 * gaps.std(ddof=1) / 5**0.5, rel=0.01)
    Path("gate.toml").write_text('cost = {}\n[[runs]]\nmethod = "identity"\ndataset = "own"')
    cli("check --baseline gate.toml --update")
    assert {"psnr_hc", "glc"} < {each["metric"] for each in cli.json("check --baseline gate.toml")["findings"]}
