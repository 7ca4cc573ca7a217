from pathlib import Path

import pytest
import torch
from torch import nn

from benchkit.data.prepare.folders import prepare_pairs
from benchkit.models.catalog import find_method, methods
from benchkit.ops import from_float
from benchkit.training.decisions import decide
from benchkit.training.resolve import resolve_recipe
from tests.pictures import smooth_picture, write_png


def graded(gains=0.0, count=16):
    """One grade for all, from inputs that are each darkened by up to `gains`."""
    for index in range(count):
        picture = (2 * smooth_picture(24, 32, index) - 0.5).clamp(0.05, 0.95)
        target = picture ** torch.tensor([0.8, 0.9, 1.1])[:, None, None]
        for role, image in {"input": picture * (1 - gains * (index % 4) / 3), "target": target}.items():
            write_png(Path(role, f"{index}.png"), from_float(image, torch.uint8))
    return prepare_pairs("graded", Path("input"), Path("target"), test_fraction=0.25)


def decided(dataset, method="lut3d", *assignments, module=None):
    found = decide(resolve_recipe(find_method(method), "fast", assignments)[1], dataset, "test", module)[1]
    return {key.removeprefix("augment."): value for key, value in found.items()}


def test_a_fixed_grade_gets_none_in_any_fast_recipe():
    dataset = graded()
    for name, method in methods().items():
        if "fast" in method.recipes:
            augment = resolve_recipe(method, "fast")[1].augment
            assert not any((augment.model_dump() | decided(dataset, name))[key] for key in ("brightness", "saturation"))


def test_corrected_exposures_get_brightness_alone():
    found = decided(graded(0.6))
    assert 0.1 <= found["brightness"] <= 0.35 and found["saturation"] == 0


def test_a_users_model_gets_enough_steps_on_a_few_pairs(users_module):
    users_module("def Net(): ...")
    dataset = graded()
    assert decided(dataset, "mine:Net")["epochs"] == 250 and "epochs" not in decided(dataset, "mine:Net", "epochs=20")


def test_a_number_is_kept():
    assert decided(graded(), "lut3d", "augment.brightness=0.1") == {"saturation": 0}


def test_a_model_that_cannot_see_the_whole_photo_gets_none():
    dataset, local = graded(0.6), nn.Conv2d(3, 3, 3, padding=1)
    assert decided(dataset, module=local)["brightness"] == 0
    assert decided(dataset, module=nn.Sequential(local, nn.InstanceNorm2d(3)))["brightness"] > 0


def test_a_run_says_what_was_decided_and_what_doing_nothing_scores(cli):
    graded()
    untouched = cli.json("run --method identity --dataset graded")["mean"]["psnr"]
    command = "run --method lut3d --dataset graded --recipe fast"
    result = cli.json(command)
    assert result["decided"] == {"augment.brightness": 0, "augment.saturation": 0}
    assert result["untouched_psnr"] == untouched < result["mean"]["psnr"] - 15
    text = cli(command)
    assert f"Doing nothing scores {untouched:.2f} dB" in text and "brightness=0" in text and "better" not in text
    assert "dB better than this" in cli("run --method auto --dataset graded")


@pytest.mark.parametrize("recipe", ["xyz", "xyz-unpaired"])
def test_the_xyz_recipes_have_none(recipe):
    assert resolve_recipe(find_method("lut3d"), recipe)[1].augment.brightness == 0
