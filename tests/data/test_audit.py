import shutil
from pathlib import Path

import pytest
import torch

from benchkit.data.alignment import MIN_DRIFT, drift, misalignment, resize
from benchkit.imaging.files import read_image
from tests.data.files import encoded, read, write
from tests.pictures import write_png

SIZE = (240, 320)


def found(result):
    return [(finding["kind"], finding["name"]) for finding in result["findings"]]


@pytest.mark.slow
def test_lol_s_misaligned_pair_is_not_drowned_in_alarms(cli, shared):
    result = cli.json("prepare lol --from", shared / "data/lol-sample")
    assert (result["splits"], result["partial"]) == ({"train": 19, "test": 15}, True)
    out = cli("audit lol")
    assert "lol/train/input/648.png" in out and "Audited lol (partial)" in out
    assert "771.png" not in out  # It is within half a pixel, and shows a fine mesh.
    assert "lol/test/target/23.png" in out  # Another take of 22.
    assert "lol/train/input/649.png" in out and "Found: 1 misaligned, 1 repeated, 5 shifted." in out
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
    f, f_edit = b.flip(1), b_edit.flip(1)
    pairs = {
        "sound": (a, a_edit),
        "shifted": (b[:, :, 4:], b_edit[:, :, :-4]),
        "nudged": (f[:, 1:], f_edit[:, :-1]),
        "repeat": (d // 2, d_edit),
        "resized": (resize(d, (180, 240)), resize(d_edit, (180, 240))),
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
    assert found(result) == [
        ("leak", "trimmed"),
        ("misaligned", "shifted"),
        ("unedited", "unedited"),
        ("repeated", "repeat"),
        ("repeated", "resized"),
        ("shifted", "nudged"),
    ]
    assert [each["detail"] for each in result["findings"][3::2]] == ["the same picture", "out of line by about 1 pixel"]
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
    assert drift(torch.zeros(3, *size), torch.ones(3, *size)) == 0


def dark(image):
    noise = torch.randn(image.shape, generator=torch.Generator().manual_seed(0))
    return (30 * image + 2 * noise).round().clamp(0, 255).byte()


@pytest.mark.parametrize("size", [SIZE, (1200, 1600)])
@pytest.mark.parametrize("shift", [0, 1, 2, 5])
def test_a_shift_is_measured_in_the_pictures_own_pixels_despite_noise(photos, size, shift):
    _, target = photos(0, SIZE)
    target = target.repeat(1, size[0] // SIZE[0], size[1] // SIZE[1])
    assert drift(dark(target.roll(shift, 2) / 255), target) == pytest.approx(shift, abs=0.3)


@pytest.mark.parametrize("period", [2.5, 3, 5.3, 16])
@pytest.mark.parametrize("weft", [0, 1])
def test_a_mesh_or_stripes_within_half_a_pixel_are_in_line(period, weft):
    def pattern(shift):
        rows, columns = ((torch.arange(side) + shift).mul(2 * torch.pi / period).sin() for side in SIZE)
        return (0.5 + 0.2 * (weft * rows[:, None] + columns)).expand(3, *SIZE)

    before, after = dark(pattern(0.35)), (255 * pattern(0)).byte()
    assert misalignment(before, after) is None and drift(before, after) < MIN_DRIFT


@pytest.mark.slow
def test_a_real_mesh_hides_no_true_shift(shared):
    before, after = (read_image(shared / f"data/lol-sample/our485/{side}/771.png") for side in ("low", "high"))
    assert drift(before, after) <= 0.5
    assert misalignment(before[:, 8:, 8:], after[:, :-8, :-8])
