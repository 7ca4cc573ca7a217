"""Our cards of ready-made pairs, each against a server laid out as its host is."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from benchkit.data.cards import card_names, find_card
from benchkit.data.dataset import open_dataset
from benchkit.download.files import CHUNK_BYTES
from tests.data.files import encoded, lol, read, under, write, zipped
from tests.internet import HTML, QUOTA_PAGE, Reply

LOL = "157bjO1_cFuSd0HWDUuAmcHRJDVyWpOxB"
LOL_FOLDERS = {"train": "our485", "test": "eval15"}
BUSY = Reply(429, headers={"Retry-After": "3"})


def stems(files):
    return {Path(file.path).stem for file in files}


def test_every_card_is_valid_and_gives_credit():
    assert len(card_names()) == 19
    for card in map(find_card, card_names()):
        assert card.summary and card.page and card.citation and (card.photos or (card.counts and card.downloads))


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
def test_hdrplus_follows_its_own_lists(cli, internet, photos, bits, published_as):
    files = {"train.txt": b"0\r\n1\r\n3\r\n4\r\n", "test.txt": b"2.png"}
    for index in range(5):
        before, after = photos(index)
        files |= {
            f"middle_480p/{index}.png": encoded(before, ".png", bits),
            f"output_480p/{index}.jpg": encoded(after, ".jpg"),
        }
    internet.add_drive_file("1w5pFeqBX1U5v6qA-OS9CMzEEhnJv-vbi", zipped(under("HDR+", files)))
    assert cli.json("prepare hdrplus")["published_as"] == published_as
    inputs, targets = map(stems, open_dataset("hdrplus").unpaired("test"))
    assert len(inputs) == len(targets) == 2 and inputs | targets == set("0134")
    assert open_dataset("hdrplus").manifest.sources["counts"] == "train 4 of 675, test 1 of 250"
    write(files | {"test.txt": b"2\n5"}, "lacking")
    assert cli.json("prepare hdrplus --from lacking --name lacking")["partial"]


@pytest.mark.parametrize(
    ("command", "size"),
    [
        ("fivek-dark", "5.0 GB"),
        ("hdrplus", "1.4 GB"),
        ("lol", "347.0 MB"),
        ("fivek-official --keep-originals", "310.0 GB"),
    ],
)
def test_what_cannot_fit_is_refused_before_any_request(cli, internet, monkeypatch, command, size):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10**8))
    status, _, err = cli.attempt(f"prepare {command}")
    assert status == 1 and f"about {size}" in err and f"needs {size}" in err and not internet.seen


def test_the_bucket_s_size_is_stated_before_it_is_listed(cli, internet):
    internet.faults["storage.googleapis.com/storage/v1/b/hdrplusdata/o"] = [Reply(403)]
    assert "72.8 GB at most" in cli.attempt("prepare hdrplus-official").err


def test_both_parts_of_velol_take_their_share_of_one_zip(cli, internet, photos):
    files = {}
    for index, split in enumerate(["train", "train", "test"]):
        for side, pixels in zip(("Low", "Normal"), photos(index), strict=True):
            content = encoded(pixels, ".png")
            files[f"VE-LOL-L-Cap-Full/VE-LOL-L-Cap-{side}_{split}/{side.lower()}0069{index}.png"] = content
            files[f"VE-LOL-L-Syn/VE-LOL-L-Syn-{side}_{split}/r0{index}da54ft.png"] = content
    address = "www.dropbox.com/s/vfft7a8d370gnh7/VE-LOL-L.zip"
    internet.files[address], internet.faults[address] = zipped(under("VE-LOL-L", dict(sorted(files.items())))), [BUSY]
    for name, tested in (("velol", "00692"), ("velol-syn", "r02da54ft")):
        assert cli.json("prepare", name)["splits"] == {"train": 2, "test": 1}
        assert open_dataset(name).divide("test")[1][0].name == tested
    assert internet.sent < 1.2 * len(internet.files[address])


def test_lol_survives_a_bad_connection_and_is_then_left_alone(cli, internet, shared, expecting):
    files = {path: content for path, content in read(shared / "data/lol-sample").items() if "/1" in path}
    expecting(**{split: sum(f"{folder}/low" in p for p in files) for split, folder in LOL_FOLDERS.items()})
    internet.add_drive_file(LOL, zipped(files))
    internet.faults["drive.usercontent.google.com/download"] = [BUSY, *[3 * CHUNK_BYTES] * 20]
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
