"""A folder of targets and a dataset give one score, whatever the profiles."""

from pathlib import Path

import pytest
import pyvips
import torch

from benchkit.data.dataset import open_dataset
from benchkit.errors import BenchkitError
from benchkit.experiments.scoring import score_folders, score_outputs
from benchkit.imaging.files import read_image
from benchkit.metrics.protocols import PROTOCOLS
from tests.data.files import as_format_1, encoded, write
from tests.pictures import smooth_picture
from tests.profiles import PROFILES

CPU = torch.device("cpu")


def save(folder, pixels, bits, profile=None, is_grey=False):
    image = pyvips.Image.new_from_buffer(encoded(pixels, ".png", bits), "")
    image = image[0].copy(interpretation="grey16" if bits == 16 else "b-w") if is_grey else image.copy()
    if profile:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", PROFILES[profile])
    write({f"{folder}/a.png": image.pngsave_buffer()})


def prepare(cli, how):
    save("input", smooth_picture(16, 24, 1), 8)
    if how == "pairs":
        cli("prepare pairs --name data --input input --target target --test-fraction 1")
    else:
        layout = 'layouts = [{ test = { input = "input", target = "target" } }]'
        Path("data.toml").write_text(f"ignore_target_profiles = {str('ignoring' in how).lower()}\n{layout}")
        cli("prepare data.toml --from input --from target")
    if "old" in how:
        as_format_1(open_dataset("data").folder)
    return open_dataset("data")


def agreed_psnr(outputs, dataset):
    scores = score_outputs(Path(outputs), dataset, "test", CPU).protocols
    assert scores.keys() == PROTOCOLS.keys()
    for targets in (Path("target"), dataset.folder / "test/target"):
        assert score_folders(Path(outputs), targets, "lut3d", CPU).protocols["lut3d"] == scores["lut3d"]
    return scores["lut3d"].mean["psnr"]


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("how", ["pairs", "card", "ignoring card"])
def test_the_right_output_is_perfect_either_way(cli, how, profile, bits):
    picture, is_grey = smooth_picture(16, 24), profile == "grey"
    picture = (picture * 255).round() / 255  # The protocol rounds outputs to 8 bits.
    for folder, tag in (("target", profile), ("copy", profile), ("values", None)):
        save(folder, picture, bits, tag, is_grey)
    save("converted", read_image(Path("target/a.png")), 16)
    dataset = prepare(cli, how)
    right, wrong = ("values", "converted") if "ignoring" in how else ("converted", "values")
    assert agreed_psnr("copy", dataset) == agreed_psnr(right, dataset) > 55
    assert agreed_psnr(wrong, dataset) < 45


def test_format_1_and_a_dataset_outside_the_home_follow_the_rule(cli):
    save("target", smooth_picture(16, 24), 8, "p3")
    save("values", smooth_picture(16, 24), 8)
    dataset = prepare(cli, "old ignoring card")
    assert agreed_psnr("target", dataset) == agreed_psnr("values", dataset) == float("inf")
    dataset.folder.rename("moved")
    assert "ignored, as it is in the dataset 'moved'" in cli.attempt("score values moved/test/target").err
    assert "converted to sRGB" in cli.attempt("score values target").err


def test_an_output_with_a_profile_of_its_own_is_converted(cli):
    save("output", smooth_picture(16, 24), 8, "adobe")
    save("target", read_image(Path("output/a.png")), 16, "p3")
    assert agreed_psnr("output", prepare(cli, "ignoring card")) > 55


def test_every_scored_pair_needs_an_output(tiny, folders):
    name = tiny.divide("val")[1][0].name
    assert score_outputs(folders[1], tiny, "val", CPU).images == [name]
    (folders[1] / f"{name}.png").unlink()
    with pytest.raises(BenchkitError, match=f"has no output for '{name}'"):
        score_outputs(folders[1], tiny, "val", CPU)
