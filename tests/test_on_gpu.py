"""Whole models on the device that BENCHKIT_TEST_DEVICE names. `make gpu-check` runs these."""

import os

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.models.catalog import methods
from tests.models.golden import RELEASES, golden
from tests.pictures import read_codes

DEVICE = os.environ.get("BENCHKIT_TEST_DEVICE")
pytestmark = pytest.mark.skipif(not DEVICE, reason="needs a GPU: `make gpu-check` runs it")


@pytest.mark.parametrize(("method", "weights"), RELEASES)
@torch.no_grad()
def test_released_weights_match_their_authors(shared, method, weights):
    model = benchkit.load(method, weights).to(DEVICE)
    for case in golden(shared / "golden/models.json", method, weights):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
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
