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
from benchkit.metrics.protocols import BUILT_IN, PORTRAITS
from benchkit.models.catalog import methods
from benchkit.training.losses import LOSSES
from tests.models.golden import RELEASES, golden
from tests.models.perturbed import AGENTS, GENTLE, perturbed
from tests.pictures import pictures, read_codes, sample_photo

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
    is_slow_to_start = method in (*AGENTS, "cyclegan", "dpe")  # These need hundreds of steps to beat the input.
    assert is_slow_to_start or result["mean"]["psnr"] > floor + 2
    assert "reference" not in result["environment"]["backend"]
    on_cpu = cli.json(f"run --method {method} --device cpu --weights", result["path"])
    assert on_cpu["mean"]["psnr"] == pytest.approx(result["mean"]["psnr"], abs=0.01)


@pytest.mark.parametrize(("method", "recipe"), [("lut3d", "paper"), ("lut3d", "fast"), ("bilateralops", "fast")])
def test_a_training_says_where_it_runs_and_is_replayed_as_a_graph(cli, tiny, monkeypatch, method, recipe):
    replays, real = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(real(graph)))
    monkeypatch.delenv("BENCHKIT_DEVICE")
    phase_one = "--set operators.epochs=1 --set operators.scenes=8" * (method == "bilateralops")
    outcome = cli.attempt(f"run --method {method} --dataset tiny --recipe {recipe} --set epochs=40 {phase_one}")
    assert outcome.status == 0 and outcome.err.startswith("Running on cuda:0") and "Warning" not in outcome.err
    assert len(replays) > 10


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
@pytest.mark.parametrize("method", methods())
@torch.no_grad()
@full_precision()
def test_a_model_matches_the_cpu_as_a_graph_and_in_half(method, dtype):
    model, images = perturbed(method, **GENTLE.get(method, {})), ops.from_float(pictures(2, 120, 160), dtype)
    expected = ops.to_float(model(images[1:]))
    first, second = images.to(DEVICE).split(1)
    assert_close(ops.to_float(ops.Replay(model.to(DEVICE), first)(second)).cpu(), expected, atol=5e-3, rtol=0)
    assert (ops.to_float(model.half()(second)).cpu() - expected).abs().mean() < 0.01
    assert "reference" not in ops.backend_name(second.device)


def test_every_metric_is_the_cpus(with_lpips):
    target = sample_photo()
    output = ops.to_float(target) ** 1.2
    there, here = (
        benchkit.score(output.to(each), target, metrics=[*BUILT_IN.keys() - {*PORTRAITS}]) for each in (DEVICE, "cpu")
    )
    assert there == pytest.approx(here, rel=1e-3)


def test_a_sweeps_jobs_share_it(cli, tiny):
    Path("grid.toml").write_text('methods = "lut3d"\ndatasets = "tiny"\nseeds = [0, 1, 2]\nsettings.epochs = 20')
    jobs = cli.json(f"sweep grid.toml --recipe fast --jobs-per-gpu 3 --device {DEVICE}")["jobs"]
    assert [job["status"] for job in jobs] == ["finished"] * 3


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
