"""A source that fails, comes damaged or lacks pairs, and datasets that an earlier card prepared."""

from pathlib import Path

import pytest

from benchkit.data.cards import FORMER_DIGESTS, find_card
from benchkit.data.dataset import open_dataset
from benchkit.download.files import cache_path
from benchkit.storage import digest
from tests.data.files import as_format_1, lol, read, under, write, zipped
from tests.internet import Reply

FILES = lol()
LACKING = {path: content for path, content in FILES.items() if not path.endswith("/1.png")}
FIRST, SECOND = "one.example/lol.zip", "two.example/lol.zip"
CARD = f"""
counts = {{ train = 3, test = 2 }}
downloads = [{{ url = "https://{FIRST}" }}, {{ url = "https://{SECOND}" }}]

[[layouts]]
train = {{ input = "our485/low", target = "our485/high" }}
test = {{ input = "eval15/low", target = "eval15/high" }}
"""


@pytest.fixture
def hosts(internet):
    Path("mine.toml").write_text(CARD)
    internet.files[SECOND] = zipped(FILES)
    return internet


def source():
    return open_dataset("mine").manifest.sources["url"].removeprefix("https://")


@pytest.mark.parametrize("honours_ranges", [True, False])
@pytest.mark.parametrize(
    "content",
    [
        zipped(FILES)[:-200],
        bytes(range(256)),
        zipped(dict.fromkeys(FILES, b"text")),
        zipped(LACKING),
        zipped({"a": b""}),
    ],
    ids=["cut", "no archive", "no pictures", "lacking", "another dataset"],
)
def test_the_next_source_is_tried(cli, hosts, content, honours_ranges):
    hosts.files[FIRST], hosts.honours_ranges = content, honours_ranges
    assert not cli.json("prepare mine.toml")["partial"] and source() == SECOND


def test_a_damaged_download_does_not_stop_the_next_run(cli, hosts):
    hosts.files, hosts.honours_ranges = {FIRST: zipped(FILES)[:-200]}, False
    line = cli.attempt("prepare mine.toml").err.splitlines()[-1]
    assert "came truncated or damaged" in line and "HTTP 404" in line and not cache_path(f"https://{FIRST}").exists()
    hosts.files[FIRST] = zipped(FILES)
    assert not cli.json("prepare mine.toml")["partial"]


def test_the_fullest_is_settled_for_until_a_later_run_gets_more(cli, hosts):
    repacked = {path: content + b"\0" for path, content in FILES.items()}  # Other bytes under the same names.
    hosts.files = {FIRST: zipped(LACKING), SECOND: zipped({p: repacked[p] for p in LACKING if "/0" not in p})}
    result = cli.json("prepare mine.toml")
    assert (result["partial"], result["splits"]["train"], source()) == (True, 2, FIRST)
    assert Path(result["path"], "test/input/3.png").read_bytes() == FILES["eval15/low/3.png"]
    hosts.faults[FIRST] = [Reply(403)]
    assert "fewer pairs than 'mine', which stays as it is" in cli.attempt("prepare mine.toml").err
    hosts.files[SECOND] = zipped(repacked)
    assert not cli.json("prepare mine.toml")["partial"] and source() == SECOND


def test_a_limit_is_no_lack(cli, hosts):
    hosts.files[FIRST] = zipped(FILES)
    cli("prepare mine.toml --limit 2")
    assert not hosts.asked(SECOND)
    hosts.seen.clear()
    assert cli("prepare mine.toml --limit 2") and not hosts.seen


def test_a_damaged_picture_of_a_drive_folder_is_fetched_again(cli, internet):
    Path("mine.toml").write_text(CARD.replace(FIRST, "drive.google.com/drive/folders/some"))
    internet.add_drive_folder("some", FILES | {"our485/low/0.png": FILES["our485/low/0.png"][:200]})
    assert cli.json("prepare mine.toml")["partial"]
    internet.add_drive_folder("some", FILES)
    assert not cli.json("prepare mine.toml")["partial"]


def test_a_damaged_archive_that_somebody_put_in_the_cache_is_left_there(cli, hosts):
    path, hosts.files[FIRST] = cache_path(f"https://{FIRST}"), zipped(FILES)
    write({path: b"PK and the rest of what they saved"})
    cli("prepare mine.toml")
    cli("prepare mine.toml --overwrite")
    assert source() == FIRST and path.read_bytes() == b"PK and the rest of what they saved"


def test_a_mirror_that_is_the_cache_itself_loses_nothing(cli, hosts, monkeypatch):
    write(files := {FIRST: zipped(FILES)[:-200], SECOND: zipped(FILES)}, "home/downloads")
    monkeypatch.setenv("BENCHKIT_MIRROR", "home/downloads")
    cli("prepare mine.toml")
    assert files.items() <= read("home/downloads").items()


def test_lol_s_copy_is_taken_only_with_its_checksum(cli, internet, monkeypatch):
    address = "huggingface.co/datasets/geekyrakshit/LoL-Dataset/resolve/main/lol_dataset.zip"
    internet.files[address] = zipped(under("lol_dataset", FILES | {"our485/.DS_Store": b"x"}))
    assert f"{address} does not have the expected checksum" in cli.attempt("prepare lol").err
    ours = find_card("lol")
    copy = ours.downloads[1].model_copy(update={"sha256": digest(internet.files[address])})
    changes = {"downloads": [ours.downloads[0], copy], "counts": {"train": 3, "test": 2}}
    monkeypatch.setattr("benchkit.data.prepare.card.find_card", lambda name: ours.model_copy(update=changes))
    assert cli.json("prepare lol")["published_as"] == "lol"


def as_released(name, card_digest):
    folder, manifest, _ = open_dataset(name)
    manifest.model_copy(update={"settings": manifest.settings | {"card": card_digest}}).save(folder / "manifest.json")
    as_format_1(folder)


def test_what_an_earlier_card_of_ours_prepared_is_still_current(cli, internet, expecting):
    expecting(train=3, test=2)
    write(FILES, "given")
    result = cli.json("prepare lol --from given")
    as_released("lol", next(start for start, name in FORMER_DIGESTS.items() if name == "lol").ljust(64, "0"))
    assert cli.json("prepare lol") == result and not internet.seen
    assert cli.attempt("prepare velol --name lol").status == 1
    assert cli.json("prepare lol --from given") == result


def test_a_user_s_card_is_still_known_by_the_digest_that_format_1_gave_it(cli, hosts):
    result = cli.json("prepare mine.toml")
    as_released("mine", "e598f8f913af".ljust(64, "0"))
    hosts.seen.clear()
    assert cli.json("prepare mine.toml") == result and not hosts.seen
