"""`prepare fivek` against a small copy of the one zip that is still online."""

import random
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from benchkit.data.cards import Numbered, find_card
from benchkit.data.dataset import open_dataset, prepared_names
from benchkit.data.prepare import card
from benchkit.download.files import cache_path
from benchkit.download.zips import DAMAGE, RemoteZip
from benchkit.imaging.files import Picture
from benchkit.storage import digest
from tests.data.files import encoded, read, under, write, zipped
from tests.internet import CONFIRMED, HTML, QUOTA_PAGE, Reply

ID = "1Z4krjqK8a_k5eBEXmOSQc2JS_5Ioc023"
URL = f"https://drive.google.com/uc?id={ID}"
NAMES = [f"a{number:04}" for number in range(1, 13)]
LISTS = {"train_input.txt": ["a0007", "a0002", "a0011", "a0004"], "test.txt": ["a0009", "a0001", "a0005"]}
INPUTS, XYZ, TARGETS = "input/JPG/480p", "input/PNG/480p_16bits_XYZ_WB", "expertC/JPG/480p"
WHOLE = {"splits": {"train": 8, "test": 3}, "partial": False, "published_as": "fivek"}


def zip64(files):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1000)
        archive = zipped(under("MIT_Five_K_480p", files))
    assert b"PK\x06\x06" in archive[-200:]
    return archive


@pytest.fixture(scope="module")
def release():
    """Noise, so that each picture is tens of kilobytes. The lists are as Windows saves them."""
    files = {name: "".join(f"{line}\r\n" for line in lines).encode() for name, lines in LISTS.items()}
    generator = torch.Generator().manual_seed(0)
    for folder, suffix, bits in ((TARGETS, ".jpg", 8), (XYZ, ".png", 16), (INPUTS, ".jpg", 8)):
        for name in NAMES:
            files[f"{folder}/{name}{suffix}"] = encoded(torch.rand(3, 200, 240, generator=generator), suffix, bits)
    return files


@pytest.fixture
def small(monkeypatch):
    """Our cards, for twelve photos of which a0003 is in no split."""

    def find(name):
        real = find_card(name)
        pins = {file: digest("".join(f"{n}\n" for n in sorted(names)).encode()) for file, names in LISTS.items()}
        rest = Numbered(first=NAMES[0], last=NAMES[-1], without=["a0003"])
        lists = [
            each.model_copy(update={"rest": rest} if each.rest else {"names_sha256": pins[each.file]})
            for each in real.lists
        ]
        return real.model_copy(update={"counts": WHOLE["splits"], "lists": lists})

    monkeypatch.setattr(card, "find_card", find)


@pytest.fixture
def drive(internet, release, small):
    internet.add_drive_file(ID, zip64(release))
    return internet


def is_whole(result, release):
    stored = {path.partition("/")[2]: data for path, data in read(result["path"]).items() if path.endswith(".jpg")}
    sides = {"input": INPUTS, "target": TARGETS}
    names = set(NAMES) - {"a0003"}
    expected = {f"{role}/{name}.jpg": release[f"{sides[role]}/{name}.jpg"] for role in sides for name in names}
    return WHOLE.items() <= result.items() and stored == expected


def bytes_of(release, *folders, names=NAMES):
    return sum(len(data) for path, data in release.items() if path.startswith(folders) and Path(path).stem in names)


@pytest.mark.slow
def test_the_real_split_needs_no_other_host_and_few_requests(cli, shared, internet, monkeypatch):
    def decode(data, *_):  # Decoding 10,000 files would only add time.
        return Picture(torch.tensor([*data[-5:], data[0]]).byte().view(3, 1, 2), "srgb", verbatim=True)

    monkeypatch.setattr("benchkit.data.stored_pictures.decode", decode)
    lists = {path.name: path.read_text().split() for path in shared.glob("mirror/**/FiveK/*.txt")}
    files = {name: "\r\n".join(sorted(lists[name])).encode() for name in LISTS}
    for folder in (TARGETS, XYZ, INPUTS):
        files |= {f"{folder}/a{number:04}.jpg": f"{folder}a{number:04}".encode() for number in range(1, 5001)}
    internet.add_drive_file(ID, zip64(files))
    result = cli.json("prepare fivek")
    assert (result["splits"], result["published_as"]) == ({"train": 4500, "test": 498}, "fivek")
    assert len(internet.seen) == len(internet.asked(ID)) < 15
    dataset = open_dataset("fivek")

    def halves(split):
        return [{Path(file.path).stem for file in side} for side in dataset.unpaired(split)]

    found = [*halves("test"), {pair.name for pair in dataset.divide("test")[1]}]
    assert found == [set(lists[f"{name}.txt"]) for name in ("train_input", "train_label", "test")]
    inputs, targets = halves("val")
    assert inputs < found[0] and targets < found[1]
    assert inputs | targets == {pair.name for pair in dataset.divide("val")[0]}


def test_the_size_and_the_space_come_before_any_request(cli, drive, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10**9))
    status, _, err = cli.attempt("prepare fivek")
    assert status == 1 and "about 3.5 GB of its 12.3 GB" in err and "needs 3.5 GB" in err and not drive.seen


def test_only_the_members_that_are_needed_are_fetched_and_only_once(cli, drive, release):
    assert "Downloading 4 of the archive's 38 files" in cli.attempt("prepare fivek --limit 1").err
    assert drive.sent < bytes_of(release, INPUTS, TARGETS, names=["a0001", "a0002"]) + 10_000
    assert is_whole(cli.json("prepare fivek"), release)
    assert drive.sent < bytes_of(release, INPUTS, TARGETS)
    drive.sent = 0
    result = cli.json("prepare fivek-xyz")
    assert (result["published_as"], result["input"]["encoding"]) == ("fivek-xyz", "fivek-xyz")
    assert Path(result["path"], "test/input/a0009.png").read_bytes() == release[f"{XYZ}/a0009.png"]
    assert drive.sent < bytes_of(release, XYZ)
    drive.seen.clear()
    assert is_whole(cli.json("prepare fivek"), release) and not drive.seen


def test_a_connection_that_keeps_dropping_goes_on_from_where_it_was(cli, drive, release):
    drive.faults[CONFIRMED] = [2, 10, *[70_000] * 50]
    assert is_whole(cli.json("prepare fivek"), release)
    assert len(drive.pauses) > 4 and drive.sent < 1.1 * bytes_of(release, INPUTS, TARGETS)


@pytest.mark.parametrize("status", [200, 403, 404, 429, 503])
@pytest.mark.parametrize("address", ["drive.google.com/uc", CONFIRMED])
def test_a_quota_page_is_named_with_the_zip_s_link(cli, drive, address, status):
    drive.faults[address] = [Reply(status, QUOTA_PAGE, HTML)]
    line = cli.attempt("prepare fivek").err.splitlines()[-1]
    assert "quota" in line and "24 hours" in line and not drive.pauses
    assert line.endswith(f"/file/d/{ID}/view and run `benchkit prepare fivek --from PATH`")


def test_a_quota_page_midway_costs_no_finished_file(cli, drive, release):
    answer, needed = drive.answer, bytes_of(release, INPUTS, TARGETS)
    drive.answer = lambda *request: Reply(200, QUOTA_PAGE, HTML) if drive.sent > needed / 3 else answer(*request)
    drive.faults[CONFIRMED] = [70_000] * 20
    assert "quota" in cli.attempt("prepare fivek").err and not prepared_names()
    drive.answer, drive.sent, drive.faults[CONFIRMED] = answer, 0, []
    assert is_whole(cli.json("prepare fivek"), release) and drive.sent < needed * 2 / 3


@pytest.mark.parametrize("after", [0, 3, 9])
@pytest.mark.parametrize("reply", ["whole", "another range"])
def test_the_whole_file_is_taken_when_ranges_are_not_served(cli, drive, release, reply, after):
    answer = drive.answer
    instead = {} if reply == "whole" else {"Range": "bytes=1-4"}
    drive.answer = lambda address, query, headers: answer(
        address, query, instead if len(drive.seen) > after and "Range" in headers else headers
    )
    assert is_whole(cli.json("prepare fivek"), release)
    assert open_dataset("fivek").manifest.sources["sha256"] == digest(drive.files[ID])
    drive.seen.clear()
    assert cli.json("prepare fivek-xyz")["published_as"] and not drive.seen


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_member_that_fails_its_crc_is_never_used_and_is_asked_for_again(cli, drive, release, honours_ranges):
    sound = drive.files[ID]
    place = sound.index(f"{INPUTS}/a0004.jpg".encode()) + 20_000
    drive.files[ID], drive.honours_ranges = sound[:place] + b"rotten" + sound[place + 6 :], honours_ranges
    result = cli.json("prepare fivek")
    assert result["partial"] and "a0004.jpg came truncated or damaged" in result["rejected"].pop("a0004")
    assert not result["rejected"]
    drive.files[ID] = sound
    assert is_whole(cli.json("prepare fivek"), release)


def test_a_member_that_rots_in_the_cache_is_fetched_again(cli, drive, release):
    cli("prepare fivek --limit 1 --name few")
    for path in Path("home/downloads").glob("**/*.members/*"):
        path.write_bytes(path.read_bytes()[:-3])
    assert is_whole(cli.json("prepare fivek"), release)


@pytest.mark.parametrize("given", ["copy.zip", "unpacked", "unpacked/MIT_Five_K_480p"])
def test_it_works_offline_from_the_zip_or_its_folder(cli, internet, release, small, given):
    write({"copy.zip": zip64(release)})
    shutil.unpack_archive("copy.zip", "unpacked")
    assert is_whole(cli.json("prepare fivek --from", given), release) and not internet.seen


def test_the_zip_may_lie_in_a_mirror_folder(cli, release, small):
    write(mirror := {f"drive.google.com/uc/{ID}": zip64(release)}, "mirror")
    assert is_whole(cli.json("prepare fivek"), release)
    assert read("mirror") == mirror and not cache_path(URL).exists()


def test_a_list_with_other_names_does_not_move_the_split(cli, release, small):
    write(release | {"test.txt": b"a0002"}, "edited")
    status, _, err = cli.attempt("prepare fivek --from edited")
    assert status == 1 and "edited/test.txt is not the list that the card pins" in err


@pytest.mark.parametrize("names", [["a0012", "a0006", "a0008", "a0010"], ["a0001"]])
def test_a_copy_of_the_derived_list_is_told_of_if_it_differs(cli, release, small, names):
    write(release | {"train_label.txt": "\n".join(names).encode()}, "theirs")
    _, out, err = cli.attempt("prepare fivek --from theirs")
    assert "8 training and 3 test" in out and ("Passing over theirs/train_label.txt" in err) == (len(names) == 1)


@pytest.mark.slow
def test_a_corrupted_directory_gives_the_right_bytes_or_an_error():
    files = {f"{index}.png": bytes([index]) * 99 for index in range(3)}
    sound, draw, right = zipped(files), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(sound)
        damaged[draw.randrange(4, len(sound))] = draw.randrange(256)
        write({"mirror/host.example/a.zip": bytes(damaged)})
        try:
            remote = RemoteZip("https://host.example/a.zip")
            for member in remote.directory.infolist():
                with remote.open(member) as file:
                    assert file.read() in files.values()
            right += 1
        except (*DAMAGE, RuntimeError):
            pass
        shutil.rmtree("home", ignore_errors=True)
    assert 0 < right < 300
