"""Our cards of ready-made pairs, each against a server laid out as its host is."""

from pathlib import Path

import pytest
import torch

from benchkit.data.cards import card_names, find_card
from benchkit.data.dataset import open_dataset
from benchkit.download.files import CHUNK_BYTES
from benchkit.imaging.files import Picture
from benchkit.storage import digest
from tests.data.files import encoded, lol, read, under, write, zipped
from tests.internet import HTML, QUOTA_PAGE, Reply

ZENG, LLF_LUT = "1Y1Rv3uGiJkP6CIrNTSKxPn1p-WFAc48a", "1Z4krjqK8a_k5eBEXmOSQc2JS_5Ioc023"
LOL = "157bjO1_cFuSd0HWDUuAmcHRJDVyWpOxB"
BUSY = Reply(429, headers={"Retry-After": "3"})


@pytest.fixture
def lists(shared):
    return {path.name: path.read_bytes() for path in shared.glob("mirror/**/FiveK/*.txt")}


@pytest.fixture
def release(photos, lists):
    """The 480p release with two photos of each training half, and one to test on."""
    ids = [
        name
        for file, n in (("train_input", 2), ("train_label", 2), ("test", 1))
        for name in lists[f"{file}.txt"].decode().split()[:n]
    ]
    files = dict(lists)
    for index, name in enumerate(ids):
        before, after = photos(index)
        files[f"input/JPG/480p/{name}.jpg"] = encoded(before, ".jpg")
        files[f"input/PNG/480p_16bits_XYZ_WB/{name}.png"] = encoded(before, ".png", 16)
        files[f"expertC/JPG/480p/{name}.jpg"] = encoded(after, ".jpg")
    return files


def stems(files):
    return {Path(file.path).stem for file in files}


def test_every_card_is_valid_and_gives_credit():
    assert len(card_names()) == 9
    for card in map(find_card, card_names()):
        assert card.summary and card.page and card.citation and card.counts and card.downloads


@pytest.mark.slow
def test_the_whole_of_fivek_has_the_papers_split(cli, shared, lists, monkeypatch):
    def decode(data, *_):  # Decoding 10,000 files would only add time.
        return Picture(torch.tensor([*data[-5:], data[0]]).byte().view(3, 1, 2), "srgb", verbatim=True)

    monkeypatch.setattr("benchkit.data.stored_pictures.decode", decode)
    ids = [line[:5] for line in (shared / "data/fivek-names.txt").read_text().splitlines()]
    files = {f"{side}/JPG/480p/{name}.jpg": f"{side}{name}".encode() for name in ids for side in ("input", "expertC")}
    Path("fiveK.zip").write_bytes(zipped(files))  # Without its lists, so the pinned ones are fetched.
    result = cli.json("prepare fivek --from fiveK.zip")
    assert (result["splits"], result["partial"], result["published_as"]) == (
        {"train": 4500, "test": 498},
        False,
        "fivek",
    )
    dataset = open_dataset("fivek")
    found = [*map(stems, dataset.unpaired("test")), {pair.name for pair in dataset.divide("test")[1]}]
    assert found == [set(lists[f"{name}.txt"].decode().split()) for name in ("train_input", "train_label", "test")]
    inputs, targets = map(stems, dataset.unpaired("val"))
    assert inputs < found[0] and targets < found[1]
    assert inputs | targets == {pair.name for pair in dataset.divide("val")[0]}


def test_fivek_and_its_xyz_come_from_one_drive_folder(cli, internet, release):
    internet.add_drive_folder(ZENG, under("fiveK", release))
    internet.faults["drive.google.com/uc"] = [None, BUSY, 100]
    outcome = cli.attempt("prepare fivek")
    assert "Prepared fivek (partial): 4 training and 1 test pairs" in outcome.out
    assert "Licence: research only" in outcome.out and "Citation: Bychkovsky" in outcome.out
    assert "train 4 of 4,500, test 1 of 498" in outcome.err
    internet.seen.clear()
    result = cli.json("prepare fivek-xyz")
    assert (result["input"]["encoding"], result["published_as"]) == ("fivek-xyz", None)
    assert len(internet.asked("/uc?")) == 5  # Only its own inputs.
    stored = read(Path(result["path"], "train/input"))
    assert len(stored) == 4 and all(release[f"input/PNG/480p_16bits_XYZ_WB/{name}"] == stored[name] for name in stored)


def test_fivek_falls_back_on_the_copy(cli, internet, release):
    internet.add_drive_file(LLF_LUT, archive := zipped(under("FiveK", release)))
    assert cli.json("prepare fivek")["splits"] == {"train": 4, "test": 1}
    assert open_dataset("fivek").manifest.sources["sha256"] == digest(archive)


def test_an_edited_list_does_not_move_the_split(cli, release, lists):
    write(release | {"test.txt": lists["train_input.txt"], "train_input.txt": lists["test.txt"]}, "edited")
    write(release, "plain")
    assert (
        cli.json("prepare fivek --from edited")["fingerprint"]
        == cli.json("prepare fivek --from plain --name p")["fingerprint"]
    )


def test_fivek_dark_is_the_same_from_either_release(cli, internet, photos, expecting):
    csrnet, neurop = {}, {}
    for index, split in enumerate(["train", "train", "test"]):
        before, after = encoded(photos(index)[0], ".tif", 16), encoded(photos(index)[1], ".jpg")
        csrnet |= {f"raw_input_{split}/{index:04}.tif": before, f"expert_C_{split}/{index:04}.jpg": after}
        neurop |= {f"{split}A/{index:04}.tif": before, f"{split}B/{index:04}.jpg": after}
    internet.add_drive_folder("1qrGLFzW7RBlBO1FqgrLPrq9p2_p11ZFs", csrnet)
    write({"dataset-dark.zip": zipped(neurop), "lite.zip": zipped(under("dataset-lite", neurop))})
    expecting(train=2, test=1)
    result = cli.json("prepare fivek-dark")
    assert (result["input"], result["published_as"]) == ({"encoding": "prophoto", "exposure": -1.5}, "fivek-dark")
    assert Path(result["path"], "test/input/0002.tif").read_bytes() == csrnet["raw_input_test/0002.tif"]
    assert cli.json("prepare fivek-dark --from dataset-dark.zip --name n")["fingerprint"] == result["fingerprint"]
    assert "lite.zip holds no pairs" in cli.error("prepare fivek-dark --from lite.zip --name lite")


@pytest.mark.parametrize(("bits", "published_as"), [(16, "hdrplus"), (8, None)])
def test_hdrplus_follows_its_own_lists(cli, internet, photos, expecting, bits, published_as):
    files = {"train.txt": b"0\r\n1\r\n3\r\n4\r\n", "test.txt": b"2.png"}
    for index in range(5):
        before, after = photos(index)
        files |= {
            f"middle_480p/{index}.png": encoded(before, ".png", bits),
            f"output_480p/{index}.jpg": encoded(after, ".jpg"),
        }
    internet.add_drive_file("1w5pFeqBX1U5v6qA-OS9CMzEEhnJv-vbi", zipped(under("HDR+", files)))
    expecting(train=4, test=1)
    assert cli.json("prepare hdrplus")["published_as"] == published_as
    inputs, targets = map(stems, open_dataset("hdrplus").unpaired("test"))
    assert len(inputs) == len(targets) == 2 and inputs | targets == set("0134")


def test_both_parts_of_velol_come_from_one_download(cli, internet, photos):
    files = {}
    for index, split in enumerate(["train", "train", "test"]):
        for side, pixels in zip(("Low", "Normal"), photos(index), strict=True):
            content = encoded(pixels, ".png")
            files[f"VE-LOL-L-Cap-Full/VE-LOL-L-Cap-{side}_{split}/{side.lower()}0069{index}.png"] = content
            files[f"VE-LOL-L-Syn/VE-LOL-L-Syn-{side}_{split}/r0{index}da54ft.png"] = content
    address = "www.dropbox.com/s/vfft7a8d370gnh7/VE-LOL-L.zip"
    internet.files[address], internet.faults[address] = zipped(under("VE-LOL-L", files)), [BUSY]
    for name, tested in (("velol", "00692"), ("velol-syn", "r02da54ft")):
        assert cli.json("prepare", name)["splits"] == {"train": 2, "test": 1}
        assert open_dataset(name).divide("test")[1][0].name == tested
    assert len(internet.seen) == 2


def test_lol_survives_a_bad_connection_and_is_then_left_alone(cli, internet, shared):
    files = {path: content for path, content in read(shared / "data/lol-sample").items() if "/1" in path}
    internet.add_drive_file(LOL, zipped(files))
    internet.faults["drive.usercontent.google.com/download"] = [3 * CHUNK_BYTES, BUSY, CHUNK_BYTES]
    result = cli.json("prepare lol")
    assert Path(result["path"], "test/target/179.png").read_bytes() == files["eval15/high/179.png"]
    internet.seen.clear()
    assert cli.json("prepare lol") == result and not internet.seen


def test_a_failed_download_gives_the_page_and_the_command(cli, internet):
    internet.faults["drive.google.com/uc"] = [Reply(200, QUOTA_PAGE, HTML)]
    status, _, err = cli.attempt("prepare lol")
    line = err.splitlines()[-1]
    assert status == 1 and "quota" in line and find_card("lol").page in line
    assert line.endswith("`benchkit prepare lol --from PATH`")


def test_only_the_whole_dataset_from_our_card_counts_as_published(cli, expecting):
    write(lol(), "lol")
    write({"mine.toml": (Path(__file__).parents[2] / "datasets/lol.toml").read_bytes()})
    expecting(train=3, test=2)

    def marks(command):
        result = cli.json(f"prepare {command} --from lol")
        return result["partial"], result["published_as"], result["splits"]["train"]

    assert marks("lol --limit 2") == (True, None, 2)
    assert {row["name"]: row["partial"] for row in cli.json("list datasets") if row["prepared"]} == {"lol": True}
    assert marks("lol") == (False, "lol", 3)  # It holds all that it replaces.
    assert "--overwrite" in cli.error("prepare lol --from lol --limit 1")
    assert marks("lol --limit 9 --name more") == (True, None, 3)
    assert marks("mine.toml") == (False, None, 3)


def test_an_unprepared_card_says_how_to_prepare_it(cli):
    assert cli.error("audit fivek-dark").endswith("run `benchkit prepare fivek-dark`")
