import shutil
from pathlib import Path

import pytest
import torch

from benchkit.data.alignment import misalignment, resize
from benchkit.imaging.files import read_image, write_png
from tests.data.files import encoded, read, write

SIZE = (240, 320)


def found(result):
    return [(finding["kind"], finding["name"]) for finding in result["findings"]]


@pytest.mark.slow
def test_lol_s_misaligned_pair_is_not_drowned_in_alarms(cli, shared):
    result = cli.json("prepare lol --from", shared / "data/lol-sample")
    assert (result["splits"], result["partial"]) == ({"train": 19, "test": 15}, True)
    out = cli("audit lol")
    assert "lol/train/input/648.png" in out and "Audited lol (partial)" in out
    assert "771.png" in out and "Found: 2 misaligned." in out  # Its camera moved by two or three pixels.
    assert read_image(Path(out.split("Picture: ")[1].strip())).shape[2] > 600


@pytest.mark.slow
def test_the_fivek_sample_is_clean_but_trains_on_fivek_dark_s_test_photos(cli, shared):
    for name, options in (("fivek-sample", "--test-fraction 0"), ("fivek-dark-sample", "--test-fraction 1")):
        folder = shared / "data" / name
        cli(f"prepare pairs --name {name} {options} --input", folder / "input", "--target", folder / "target")
    result = cli.json("audit fivek-sample fivek-dark-sample")
    assert found(result) == [("leak", name) for name in ("000", "001", "003", "009")]
    assert "a0014" in result["findings"][0]["files"][1]


def test_planted_faults_are_found_and_nothing_is_altered(cli, photos):
    (a, a_edit), (b, b_edit), (_, c_edit), (d, d_edit), (e, e_edit) = (photos(index, SIZE) for index in range(5))
    pairs = {
        "sound": (a, a_edit),
        "shifted": (b[:, :, 4:], b_edit[:, :, :-4]),
        "unedited": (c_edit, c_edit),
        "other": (d, d_edit),
        "trimmed": (a[:, 3:, 4:] // 2, a_edit[:, 3:, 4:]),
        "new": (e, e_edit),
    }
    for name, (before, after) in pairs.items():
        write({f"input/{name}.tif": encoded(before, ".tif", 16), f"target/{name}.png": encoded(after, ".png")})
    Path("test.txt").write_text("trimmed\nnew")
    folder = cli.json("prepare pairs --name data --input input --target target --test-list test.txt")["path"]
    before = read(folder)
    result = cli.json("audit data")
    assert found(result) == [("leak", "trimmed"), ("misaligned", "shifted"), ("unedited", "unedited")]
    assert result["findings"][1]["detail"] == "out of line by about 4 pixels"
    assert read(folder) == before


def test_changed_files_fail_the_audit(cli, tiny):
    first, second, *_ = tiny.manifest.splits["train"]
    shutil.copy(tiny.folder / first.target.path, tiny.folder / first.input.path)
    (tiny.folder / second.target.path).unlink()
    status, out, err = cli.attempt("audit tiny")
    assert status == 1 and f"{tiny.folder / first.input.path} is missing or has changed" in err
    assert "differs from its recorded hash" in out and "is missing" in out


def test_datasets_that_share_training_pictures_overlap(cli, photos):
    for folder, indexes in {"a": [0], "b": [1], "c": [1, 2], "d": [3]}.items():
        for index in indexes:
            write_png(Path(folder, f"{index}.png"), photos(index)[1])
    cli("prepare unpaired --name one --input a --target b")
    cli("prepare unpaired --name two --input c --target d")
    [finding] = cli.json("audit one two")["findings"]
    assert (finding["kind"], finding["detail"]) == ("overlap", "the same picture")


@pytest.mark.parametrize(
    "spoil",
    [lambda p: p.flip(2), lambda p: p.flip(1, 2), lambda p: resize(p[:, 6:-6, 8:-8], SIZE), lambda p: p.roll(60, 1)],
)
def test_a_mirrored_turned_zoomed_or_moved_pair_is_misaligned(photos, spoil):
    for before, after in (photos(index, SIZE) for index in range(5)):
        assert misalignment(before, after) is None
        assert misalignment(spoil(before), after)


@pytest.mark.parametrize("size", [(1, 1), (1, 90), (3, 2), (60, 80)])
def test_a_flat_or_tiny_pair_is_not_suspected(size):
    assert misalignment(torch.zeros(3, *size), torch.ones(3, *size)) is None
