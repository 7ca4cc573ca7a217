"""`--from` and users' own cards: whatever people have at hand, sound or not."""

import gzip
import zipfile
from pathlib import Path

import pytest

from benchkit.data.dataset import open_dataset, prepared_names
from tests.data.files import lol, read, tarred, under, write, zipped
from tests.pictures import write_pairs

FILES = lol()
LOW, HIGH = ({path: content for path, content in FILES.items() if side in path} for side in ("low", "high"))
PARTS = {f"LOL-20240101T101500Z-1-00{n}.zip": zipped(under("LOL", part)) for n, part in ((1, LOW), (2, HIGH))}
CLUTTER = {"__MACOSX/our485/low/._0.png": b"x", "our485/low/.DS_Store": b"x", "our485/low/Thumbs.db": b"x"}
CARD = """
input = { exposure = -1 }
lists = [{ file = "test.txt", split = "test" }]

[[layouts]]
all = { input = "input", target = "target" }
"""


@pytest.mark.parametrize(
    ("files", "given"),
    [
        (under("My data (1)/LOLdataset", FILES | CLUTTER) | {"unrelated.zip": b"broken"}, ["."]),
        ({path.upper(): content for path, content in FILES.items()}, ["OUR485", "EVAL15"]),
        ({"a.zip": zipped(under("wrapper", FILES | CLUTTER))}, ["a.zip"]),
        ({"no suffix": zipped({path.replace("/", "\\"): content for path, content in FILES.items()})}, ["no suffix"]),
        ({"a.tar": tarred(under(".", FILES))}, ["a.tar"]),
        ({"a.tgz": tarred(FILES, "gz")}, ["a.tgz"]),
        ({"outer.zip": zipped({"inner.tar.xz": tarred(FILES, "xz")})}, ["outer.zip"]),
        (PARTS, [next(iter(PARTS))]),
        (PARTS, [*PARTS]),
        (PARTS, ["."]),
        (under("part 1/LOL", LOW) | under("part 2/LOL", HIGH), ["."]),
    ],
)
def test_any_packing_gives_the_same_dataset_and_is_left_untouched(cli, files, given):
    write(FILES, "plain")
    write(files, "given")
    result = cli.json("prepare lol", *(word for path in given for word in ("--from", Path("given", path))))
    assert result["fingerprint"] == cli.json("prepare lol --from plain --name plain")["fingerprint"]
    assert read("given") == files


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(FILES)[:-200], "is truncated or damaged"),
        (tarred(FILES)[:2800], "is truncated or damaged"),
        (tarred({"our485/low/1.png": b"x" * 512, "more": b"x"})[:1024], "is truncated or damaged"),
        (tarred(FILES, "gz")[:-200], "is truncated or damaged"),
        (b"Rar!\x1a\x07" + bytes(999), "is not a zip or tar archive"),
        (b"", "is not a zip or tar archive"),
        (zipped({"Train/Low/1.png": b""}), "holds no pairs in folders such as our485/low and our485/high"),
        (zipped(under("a", FILES) | under("b", FILES)), "have the same name"),
        (zipped(dict.fromkeys(FILES, b"text")), "given/our485/low/0.png is truncated, damaged or not an image"),
        (zipped({"our485/low/1.png": bytes(10**6)}), "unpacks to over 100 times its size"),
        (gzip.compress(bytes(10**7)), "unpacks to over 100 times its size"),
    ],
    ids=range(11),
)
def test_a_bad_archive_gets_one_line(cli, monkeypatch, content, message):
    monkeypatch.setattr("benchkit.data.sources.files.SPARE_BYTES", 10**5)
    Path("given").write_bytes(content)
    assert message in cli.error("prepare lol --from given")
    assert not prepared_names()


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_members_cannot_leave_their_folder(cli, tmp_path, pack):
    strays = under("../../../..", {path.replace("0.png", "9.png"): content for path, content in FILES.items()})
    Path("given").write_bytes(pack(FILES | strays | {str(tmp_path / "absolute.txt"): b"x"}))
    assert cli.json("prepare lol --from given")["splits"] == {"train": 3, "test": 2}
    assert {path.name for path in tmp_path.iterdir()} == {"given", "home"}
    assert not list(tmp_path.rglob("9.png"))


def test_bad_pairs_are_named_and_mending_them_completes_the_dataset(cli, expecting):
    expecting(train=3, test=2)
    write(FILES | {"our485/low/0.png": b"\x89PNG"}, "given")
    Path("given/our485/high/1.png").unlink()
    status, out, err = cli.attempt("prepare lol --from given")
    assert status == 0 and "lol (partial): 1 training" in out
    assert "given/our485/low/0.png is truncated" in err and "given/our485/low/1.png has no partner" in err
    assert set(open_dataset("lol").manifest.rejected) == {"0", "1"}
    write(FILES, "given")
    assert cli.json("prepare lol --from given")["published_as"] == "lol"


def test_a_damaged_member_costs_only_its_pair(cli):
    picture = FILES["our485/low/0.png"]
    Path("a.zip").write_bytes(zipped(FILES, zipfile.ZIP_STORED).replace(picture, picture[::-1]))
    assert "a.zip/our485/low/0.png is truncated" in cli.json("prepare lol --from a.zip")["rejected"]["0"]


def test_a_published_leak_is_reported_and_kept(cli):
    write(
        FILES | {"eval15/low/3.png": FILES["our485/low/0.png"], "our485/low/1.png": FILES["our485/high/1.png"]}, "given"
    )
    result = cli.json("prepare lol --from given")
    assert result["splits"] == {"train": 3, "test": 2}
    assert [warning.split(": ")[1] for warning in result["warnings"]] == ["1, such as '3'", "1, such as '1'"]
    cli("prepare lol --from given --name renamed --limit 1")
    for name in ("lol", "renamed"):
        dataset = open_dataset(name)
        assert (dataset.manifest.published_split, dataset.overlap("test")) == (True, 1)
    write({"mine.toml": (Path(__file__).parents[2] / "datasets/lol.toml").read_bytes()})
    status, _, err = cli.attempt("prepare mine.toml --from given")
    assert status == 1 and "test pair '3' shares a picture with training pair '0'; put both in one split" in err


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("low2 low3", "names several pairs"),
        ("in/low2.png in/low9.png", "names several pairs"),
        ("low2\nlow9", "Skipped 1 listed without any file, such as '9'"),
        ("low2", "Leaving out 1 that no list names, such as '3'"),
        ("low1\nlow2\nlow3", "test pair '1' shares a picture with training pair '1'"),
    ],
)
def test_a_cards_lists_lose_no_name(cli, test, message):
    lists = '{ file = "train.txt", split = "train" }, { file'
    write({"mine.toml": ("pair_by = '\\d+$'" + CARD.replace("{ file", lists)).encode()})
    for path, content in lol(4, 0).items():
        side, name = path.split("/")[1:]
        write({f"given/{'input' if side == 'low' else 'target'}/{side}{name}": content})
    write({"train.txt": b"low0\nlow1", "test.txt": test.encode()}, "given")
    assert message in cli.attempt("prepare mine.toml --from given").err


def test_files_that_lie_where_the_dataset_would_go_are_safe(cli):
    write(FILES, "home/datasets/lol")
    assert "benchkit did not prepare" in cli.error("prepare lol --from home/datasets/lol --overwrite")
    assert read("home/datasets/lol") == FILES


def test_a_card_as_windows_saves_it_equals_prepare_pairs(cli):
    write_pairs(Path("given"), 9)
    write({"mine.toml": CARD.replace("\n", "\r\n").encode("utf-8-sig"), "given/test.txt": b"P03.png\r\np07\r\n"})
    result = cli.json(command := "prepare mine.toml --from given")
    same = cli.json(
        "prepare pairs --name same --input given/input --target given/target --test-list given/test.txt",
        "--input-exposure",
        -1,
    )
    assert (result["name"], result["partial"], result["fingerprint"]) == ("mine", False, same["fingerprint"])
    Path("given/test.txt").write_text("p03\np70")
    assert "line 2: no pair is named 'p70'" in cli.error(command)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (CARD.replace("layouts", "layout").encode(), "unknown key 'layout'; did you mean 'layouts'?"),
        (CARD.replace("-1", "-20").encode(), "input.exposure = -20"),
        (CARD.replace("all =", "train =").encode(), "and no lists"),
        (CARD.replace('"', "“").encode(), "is not valid TOML"),
        (CARD.encode("utf-16"), "UTF-8"),
        (b"", "add a [[layouts]] table"),
        (CARD.encode(), "names nothing to download"),
    ],
    ids=range(7),
)
def test_an_unclear_card_is_refused(cli, card, message):
    Path("mine.toml").write_bytes(card)
    assert message in cli.error("prepare mine.toml", status=2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fivke", "did you mean 'fivek'?"),
        ("lol --set size=full", "lol has no settings"),
        ("fivek-official --set exprt=a", "did you mean 'expert'?"),
        ("fivek-official --set expert=f", "expert = 'f': input should be 'a', 'b', 'c', 'd' or 'e'"),
    ],
)
def test_a_mistyped_command_is_refused(cli, command, message):
    assert message in cli.error(f"prepare {command}", status=2)
