"""Cards find pairs in the folders that people have, and say what they leave out."""

from itertools import count
from pathlib import Path

import pytest
import torch

from benchkit.data.dataset import open_dataset
from tests.data.files import encoded, lol, under, write, zipped
from tests.pictures import smooth_picture

CARD = """
lists = [{ file = "test.txt", split = "test" }]

[[layouts]]
all = { input = "input", target = "target" }
"""
THEIRS = {
    "lol": "LOLv1/{}/{}|Train Test|input target",
    "velol": "VE-LOL-L-Cap-Full/{}/{}|Train Test|Low Normal",
    "fivek-dark": "FiveK_Dark/{}{}|train test|A B",
}
SIDES = "input/low", "target/high"
LOOKALIKES = {"lol": "FiveK", "velol": "Real_captured", "fivek-dark": "FiveK_Lite"}


def picture(seed):
    return encoded(smooth_picture(16, 24, seed), ".png")


def given(inputs, targets, test, card=CARD):
    names = [f"input/{name}" for name in inputs.split()] + [f"target/{name}" for name in targets.split()]
    flat = (encoded(torch.full((3, 16, 24), index / 20), ".png") for index in count())  # None looks unlike its partner.
    write({f"{name}.png": next(flat) for name in names} | {"test.txt": test.encode()}, "given")
    Path("mine.toml").write_text(card)


def pairs(name="mine"):
    """For each split, each pair's name and the name of the given file that is its target."""
    folder, manifest, _ = open_dataset(name)
    origin = {path.read_bytes(): path.stem for path in Path("given/target").rglob("*.png")}
    return [
        {pair.name: origin[(folder / pair.target.path).read_bytes()] for pair in split}
        for split in manifest.splits.values()
    ]


@pytest.mark.parametrize("name", THEIRS)
def test_a_repack_is_known_by_its_parent_folder(cli, name):
    form, splits, sides = THEIRS[name].split("|")
    folders = [form.format(split, side) for split in splits.split() for side in sides.split()]
    files = {f"{folder}/{index // 2:04}.png": picture(index) for index, folder in enumerate(folders)}
    write(files, "theirs")
    assert cli.json(f"prepare {name} --from theirs")["splits"] == {"train": 1, "test": 1}
    write({path.partition("/")[2]: content for path, content in files.items()}, LOOKALIKES[name])
    assert "holds no pairs" in cli.error(f"prepare {name} --name other --from", LOOKALIKES[name])


@pytest.mark.parametrize("listed", ["low00007", "normal7", "low7", "in/LOW007.png"])
def test_numbers_are_compared_as_numbers(cli, listed):
    given("low00007 low00070", "normal7 normal70", listed, "pair_by = '\\d+$'" + CARD)
    cli("prepare mine.toml --from given")
    assert pairs() == [{"00070": "normal70"}, {"00007": "normal7"}]


@pytest.mark.parametrize("pair_by", ["", "pair_by = '^\\d+_\\d+'"])
def test_variants_share_their_target_and_follow_it_into_the_test_split(cli, pair_by):
    given("0_0 0_0_1 0_0_2 0_1 0_1_1 0_1_2", "0_0 0_1", "0_1", pair_by + CARD)
    result = cli.json("prepare mine.toml --from given")
    assert pairs() == [{name + tail: name for tail in ("", "_1", "_2")} for name in ("0_0", "0_1")]
    assert not result["partial"] and len([*Path(result["path"]).glob("*/target/*")]) == 2


def test_an_exposure_set_may_be_a_subfolder(cli):
    given("sea/1 sea/2 sky/1 sky/2", "sea sky", "sky")
    cli("prepare mine.toml --from given")
    assert pairs() == [{f"{name}/1": name, f"{name}/2": name} for name in ("sea", "sky")]


def test_subfolders_and_links_are_followed_and_other_files_are_told_of(cli):
    given("a trip/a", "a trip/a", "input/trip/a.png")
    write({"elsewhere/b.png": picture(8), "given/target/more/b.png": picture(9), "given/input/a.xmp": b"<"})
    write({"given/input/.c.png": picture(7), "given/input/._a.png": b"x"})
    for link, to in (("more", "../../elsewhere"), ("loop", ".."), ("gone.png", "nothing")):
        Path("given/input", link).symlink_to(to)
    err = cli.attempt("prepare mine.toml --from given").err
    assert pairs() == [{"a": "a", "more/b": "b"}, {"trip/a": "a"}]
    assert "1 hidden, such as given/input/.c.png" in err
    assert "1 not named as pictures, such as given/input/a.xmp" in err and "gone.png, which cannot be read" in err


def test_a_nas_s_thumbnails_are_no_pictures_of_the_dataset(cli):
    given("a b @eaDir/a.jpg/thumb", "a b @eaDir/a.jpg/thumb", "a")
    cli("prepare mine.toml --from given")
    assert pairs() == [{"b": "b"}, {"a": "a"}]


@pytest.mark.parametrize("shift", [0, 1])
def test_names_that_merely_fit_are_held_against_the_pictures(cli, photos, shift):
    given("", "", "low0")
    for n in range(4):
        both = photos(n, (96, 128))[0], photos(n + shift, (96, 128))[1]
        write({f"given/{name}{n}.png": encoded(each, ".png") for name, each in zip(SIDES, both, strict=True)})
    status, _, err = cli.attempt("prepare mine.toml --from given")
    assert (status, "target/high0.png have like names but show different things" in err) == (shift, bool(shift))


def test_a_split_without_its_folders_is_told_of(cli):
    write(lol(3, 0), "given")
    assert "no pictures in eval15/low and eval15/high" in cli.attempt("prepare lol --from given").err


def test_a_folder_above_the_given_one_is_not_the_card_s(cli):
    given("a b", "a b", "a")
    write({"masks/a.png": picture(9)}, "given")
    Path("input").mkdir()
    assert not cli.json("prepare mine.toml --from", Path("given").rename("input/given"))["partial"]


def test_strays_never_join_a_published_dataset(cli, expecting):
    expecting(train=3, test=2)
    copies = {path.replace(".png", " (1).png"): content for path, content in lol().items() if "low" in path}
    write({"a.zip": zipped(lol() | copies | under("our485/low/old", {"9.png": b""}))})
    _, out, err = cli.attempt("prepare lol --from a.zip")
    assert "lol: 3 training and 2 test" in out
    assert "5 without a partner" in err and "1 in subfolders" in err and "low/old/9.png" in err


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ("sea sky", "no names pair up: given/input/cat.png and given/target/sea.png are examples"),
        ("", "no pictures in a folder target, to go with those in given/input"),
    ],
)
def test_folders_in_which_nothing_pairs_are_not_called_missing(cli, targets, message):
    given("cat dog", targets, "cat")
    assert message in cli.error("prepare mine.toml --from given")
