"""Whole models on the device that BENCHKIT_TEST_DEVICE names. `make gpu-check` runs these."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.devices import full_precision
from benchkit.models.catalog import methods
from benchkit.training.losses import LOSSES
from tests.models.golden import RELEASES, golden
from tests.pictures import pictures, read_codes

DEVICE = os.environ.get("BENCHKIT_TEST_DEVICE")
pytestmark = pytest.mark.skipif(not DEVICE, reason="needs a GPU: `make gpu-check` runs it")


@pytest.mark.parametrize(("method", "weights"), RELEASES)
@torch.no_grad()
def test_released_weights_match_their_authors(shared, method, weights):
    model = benchkit.load(method, weights).to(DEVICE)
    for case in golden(shared / "golden/models.json", method, weights):
        with full_precision():
            output = model(read_codes(shared / "golden" / case["input"]).to(DEVICE))
        assert_close(
            output[0, :, ::5, ::5].cpu(),
            torch.from_numpy(np.load(shared / "golden" / case["output"])),
            atol=2e-4,
            rtol=0,
        )
    assert "reference" not in ops.backend_name(output.device)


@pytest.mark.parametrize("method", [name for name, method in methods().items() if method.recipes])
def test_a_short_training_learns_and_scores_as_on_the_cpu(cli, tiny, method):
    floor = cli.json("run --method identity --dataset tiny")["mean"]["psnr"]
    phase_one = (
        "--set operators.epochs=1 --set operators.scenes=8" if "operators" in methods()[method].recipes["fast"] else ""
    )
    result = cli.json(
        f"run --method {method} --dataset tiny --recipe fast --set epochs=25 {phase_one} --device {DEVICE}"
    )
    assert result["mean"]["psnr"] > floor + 2 and "reference" not in result["environment"]["backend"]
    on_cpu = cli.json(f"run --method {method} --device cpu --weights", result["path"])
    assert on_cpu["mean"]["psnr"] == pytest.approx(result["mean"]["psnr"], abs=0.01)


def test_speed_and_enhance_run_there(cli, folders):
    [cell] = cli.json(f"speed --method auto --resolution 1920x1080 --device {DEVICE}")
    assert cell["cost"]["peak_bytes"] >= 2 * 1920 * 1080 * 12
    assert len(cli.json(f"enhance input --out out --method auto --strength 0.5 --device {DEVICE}")["photos"]) == 12


def test_16_bit_photos_are_converted_and_enhanced_there(shared, cli):
    for device in ("cpu", DEVICE):
        cli(
            f"enhance --method bilateralops --device {device} --out {device[:3]}", shared / "data/photos/prophoto16.tif"
        )
    assert_close(*(read_codes(Path(folder, "prophoto16.tif")) for folder in ("cpu", "cud")), atol=5e-3, rtol=0)


@pytest.mark.parametrize("name", LOSSES)
@full_precision()
def test_a_loss_has_the_same_gradient_there(name):
    target = pictures(2, 96, 96)
    output = (0.9 * target + 0.01 * torch.rand_like(target)).requires_grad_()
    there, here = (
        torch.autograd.grad(LOSSES[name](output.to(each), target.to(each)), output)[0] for each in (DEVICE, "cpu")
    )
    assert (there - here).norm() < 0.01 * here.norm()
