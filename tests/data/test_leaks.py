"""Pictures are known by their pixels, in new datasets and in those of format 1."""

import shutil
from pathlib import Path

import pytest
import pyvips
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchkit.data import stored_pictures
from benchkit.data.dataset import open_dataset
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.data.prepare.operators import prepare_scenes
from benchkit.data.splits import draw, link
from benchkit.data.stored_pictures import pixel_digest
from benchkit.data.synthetic import prepare_demo
from benchkit.errors import BenchkitError
from benchkit.imaging.files import read_image
from benchkit.storage import digest
from tests.data.files import as_format_1, encoded, lol, read, write

STORED = Path(__file__).parents[1] / "format_1/stored/home"
PREPARE = "prepare pairs --name data --input input --target target"
COPIES = {
    "16 bits": (".png", lambda path: encoded(read_image(path), ".png", 16)),
    "container": (".tif", lambda path: encoded(read_image(path), ".tif")),
    "compression": (".png", lambda path: pyvips.Image.new_from_file(path).pngsave_buffer(compression=0)),
    "metadata": (".png", lambda path: pyvips.Image.new_from_file(path).pngsave_buffer(profile="srgb")),
    "alpha": (".png", lambda path: pyvips.Image.new_from_file(path).bandjoin(255).pngsave_buffer()),
}


def names(pairs):
    return [pair.name for pair in pairs]


@pytest.fixture
def linked():
    """Pairs 0 and 1 share a target, 1 and 2 an input, and so on in threes. Both test pairs have 0's target."""
    files = lol(12, 2)
    for start in range(0, 12, 3):
        for side, index in (("high", start), ("low", start + 1)):
            files[f"our485/{side}/{index + 1}.png"] = files[f"our485/{side}/{index}.png"] + b"more bytes"
    write(files | {f"eval15/high/{n}.png": files["our485/high/0.png"] + bytes(n) for n in (12, 13)}, "given")


@pytest.fixture
def old(cli, linked):
    folder = Path(cli.json("prepare lol --from given --name old")["path"])
    as_format_1(folder)
    path = folder / "manifest.json"  # It named a card by its digest.
    path.write_text(path.read_text().replace('"card": "lol"', '"card": "6cba28e0a356"'))
    return open_dataset("old")


def test_a_digest_tells_values_and_shapes_apart_but_not_depths():
    narrow = torch.randint(256, (3, 4, 6), dtype=torch.uint8)
    wide = narrow.int() * 257
    assert pixel_digest(wide.to(torch.uint16)) == pixel_digest(narrow)
    wide[2, 3, 5] ^= 1
    reshaped = narrow.permute(1, 2, 0).reshape(6, 4, 3).permute(2, 0, 1)
    assert len({*map(pixel_digest, (narrow, wide.to(torch.uint16), reshaped, narrow.flip(0)))}) == 4


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize(("source", "role"), [("input", "input"), ("target", "target"), ("target", "input")])
def test_a_copy_of_a_training_picture_is_refused(cli, folders, copy, source, role):
    suffix, make = COPIES[copy]
    other = "target" if role == "input" else "input"
    write({f"{role}/new{suffix}": make(Path(source, "p00.png")), "test.txt": b"new"})
    write({f"{other}/new.png": encoded(torch.rand(3, 48, 36), ".png")})
    assert "'new' shares a picture with training pair 'p00'" in cli.error(f"{PREPARE} --test-list test.txt")
    Path("test.txt").write_text("new\np00")
    cli(f"{PREPARE} --test-list test.txt")
    assert open_dataset("data").groups("test") == [0, 0]


@given(st.lists(st.sets(st.integers(0, 12), max_size=3), max_size=12))
def test_links_are_the_transitive_closure(traits):
    numbers = link(traits)
    for start in range(len(traits)):
        reached = {start}
        for _ in traits:
            reached |= {n for n, own in enumerate(traits) if any(own & traits[each] for each in reached)}
        assert reached == {n for n, number in enumerate(numbers) if number == numbers[start]}


@pytest.mark.parametrize("fraction", [0.1, 0.3, 0.5])
def test_drawn_splits_keep_chains_of_shared_pictures_whole(linked, fraction):
    dataset = prepare_pairs("data", Path("given/our485/low"), Path("given/our485/high"), test_fraction=fraction)
    for split in ("test", "val"):
        trained, scored = ({int(name) // 3 for name in names(pairs)} for pairs in dataset.divide(split))
        assert trained and scored and not trained & scored
        assert (dataset.overlap(split), len(set(dataset.groups(split)))) == (0, len(scored))


def test_a_group_of_most_pairs_is_never_the_held_out_tenth(cli, folders):
    for purpose in "abcdefgh":
        assert draw([*"0123456789"], [*"xxxxxxxxyz"], 0.1, purpose) in ({"8"}, {"9"})
    for index in range(12):
        write({f"{role}/p{index:02}.png": Path(role, "p00.png").read_bytes() for role in ("input", "target")})
    assert "none can be held out" in cli.error(PREPARE)


def test_format_1_gets_the_same_answers_and_stays_as_it_is(cli, old):
    before = read(old.folder)
    cli("prepare lol --from given")
    new = open_dataset("lol")
    for dataset in (old, new):
        assert (dataset.manifest.published_split, dataset.overlap("test"), dataset.groups("test")) == (True, 2, [0, 0])
        assert (dataset.overlap("val"), dataset.groups("val")) == (0, [0, 0, 0])
    assert old.unpaired_fingerprint("val") == new.unpaired_fingerprint("val")
    assert read(old.folder) == before


def test_format_1_is_decoded_once_and_only_as_far_as_needed(old, monkeypatch):
    shutil.rmtree(old.folder / "test")
    val = old.divide("val")
    [cache] = Path("home/pixel-digests").iterdir()
    cache.write_text(cache.read_text()[:-20])
    for _ in ("from a damaged cache", "from the cache alone"):
        monkeypatch.setattr(stored_pictures, "_computed", {})
        assert old.divide("val") == val
        shutil.rmtree(old.folder / "train", ignore_errors=True)


def test_format_1_needs_no_cache(old):
    Path("home/pixel-digests").touch()  # Permissions would not stop root.
    assert old.overlap("test") == 2


def test_what_the_released_code_made_is_made_the_same(tmp_path):
    shutil.copytree(STORED, tmp_path / "home")
    old, before = open_dataset("crops"), read("home/operators")
    for path in old.folder.glob("*/*/*.png"):
        write({f"{path.parent.name}/{path.name}": path.read_bytes()})
    new = prepare_pairs("new", Path("input"), Path("target"), test_fraction=0.4)
    assert (new.manifest.fingerprint, old.manifest.published_split) == (old.manifest.fingerprint, False)
    stored = prepare_scenes(old, "test", 4, 20).manifest
    assert stored.format_version == 1 and read("home/operators") == before
    assert prepare_scenes(new, "test", 4, 20).manifest.fingerprint == stored.fingerprint


def test_an_altered_manifest_of_format_1_is_damaged(old):
    path = old.folder / "manifest.json"
    path.write_text(path.read_text().replace('"name": "12"', '"name": "14"'))
    with pytest.raises(BenchkitError, match=r"manifest\.json is damaged"):
        open_dataset("old")


def test_crops_of_one_photo_are_one_group_in_either_format(monkeypatch):
    monkeypatch.setattr("benchkit.data.synthetic.CROPS", {"astronaut": 3, "coffee": 2, "rocket": 2})
    new = prepare_demo()
    as_format_1(new.folder)
    for demo in (new, open_dataset(new.manifest.name)):
        assert demo.groups("test") == [0, 0, 1, 1]


def test_unrelated_pairs_are_drawn_as_ever():
    crops = [f"{photo}-{index:02}" for photo in ("astronaut", "chelsea", "rocket") for index in range(64)]
    drawn = draw(crops, crops, 0.1, "val"), draw(crops, crops, 0.5, "half", cap=False)
    assert digest([*map(sorted, drawn)]).startswith("64801c9db9aa")
