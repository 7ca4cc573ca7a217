import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import pytest
import torch

from benchkit import devices, ops
from benchkit.devices import choose_device, fault_of, full_precision, why_no_gpu
from benchkit.errors import UsageError
from benchkit.experiments.doctor import _examine
from benchkit.experiments.relative_cost import relative_cost
from benchkit.experiments.speed_trial import Trial, measure
from benchkit.ops import backend
from benchkit.progress import headed, note
from tests import stand_in as stand_ins

cudnn = torch.backends.cudnn
without_a_gpu = pytest.mark.skipif(torch.backends.mps.is_available(), reason="Apple's GPU cannot be hidden")
SPY = """
import torch

seen = set()

class Spy(torch.nn.Module):
    def forward(self, image):
        if image.shape[3] < 200 and not image.is_meta:  # Not a trial of what it can take.
            seen.add(torch.backends.cudnn.conv.fp32_precision)
        return image
"""


@pytest.fixture
def switches():
    """Reads PyTorch's TF32 switches, and puts them back afterwards."""

    def read():
        return cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision

    older, newer = cudnn.allow_tf32, read()
    yield read
    cudnn.allow_tf32 = older
    cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = newer


@pytest.mark.parametrize("allowed", [True, False])
def test_full_precision_suits_callers_of_the_older_switch(switches, allowed):
    cudnn.allow_tf32 = allowed
    before = switches()
    with full_precision(), full_precision():
        assert not cudnn.allow_tf32 and switches() == ("ieee", "ieee")
        with cudnn.flags(enabled=True, allow_tf32=False):  # As an export and many a model do.
            assert cudnn.conv.fp32_precision != "tf32"
    assert (cudnn.allow_tf32, switches()) == (allowed, before)


def test_full_precision_suits_callers_of_the_newer_switches(switches):
    cudnn.rnn.fp32_precision = "ieee"
    with full_precision():
        assert not cudnn.allow_tf32
    assert switches() == ("tf32", "ieee")


def test_scores_times_and_photos_come_from_one_precision(cli, tiny, users_module, monkeypatch):
    users_module(SPY)
    monkeypatch.setattr("benchkit.experiments.meters.SECONDS_OF_CALLS", 0)
    monkeypatch.setattr("benchkit.experiments.relative_cost.LEAST_MILLISECONDS", 1)
    cli("run --method mine:Spy --dataset tiny --metric psnr")
    cli("enhance input --out out --method mine:Spy")
    measure(Trial(method="mine:Spy", width=32, height=32, device="cpu", backend="reference", threads=1))
    import mine

    relative_cost(mine.Spy(), 32, 32, torch.device("cpu"))
    assert mine.seen == {"ieee"}


@without_a_gpu
def test_a_run_says_where_it_runs_and_why_not_on_a_gpu(cli, tiny, monkeypatch):
    command = "run --method identity --dataset tiny --metric psnr"
    [asked] = cli.attempt(command).err.splitlines()
    monkeypatch.delenv("BENCHKIT_DEVICE")
    assert asked.startswith("Running on cpu (") and cli.attempt(command).err == f"{asked} No GPU: {why_no_gpu()}.\n"
    assert "absent" in cli.error("run --method identity --dataset absent")


def test_the_device_is_named_before_the_first_note_that_is_seen(capsys):
    with headed("where"):
        with redirect_stderr(io.StringIO()):
            note("rehearsed")
        note("first"), note("second")
    assert capsys.readouterr().err.split() == ["where", "first", "second"]


@without_a_gpu
def test_each_cause_of_a_missing_gpu_is_named(monkeypatch):
    def too_old():
        raise RuntimeError("The driver is too old (found version 11040). Please update it.")

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    assert why_no_gpu() == "CUDA_VISIBLE_DEVICES hides them all"
    with pytest.raises(UsageError, match=r"'cuda:1' is not available \(CUDA_VISIBLE_DEVICES hides"):
        choose_device("CUDA:1")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(torch.cuda, "init", too_old)
    assert why_no_gpu().endswith("says: The driver is too old (found version 11040)")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert "built without CUDA" in why_no_gpu()


def test_a_device_that_holds_no_values_is_refused():
    with pytest.raises(UsageError, match="'meta' is not available"):
        choose_device("meta")


@pytest.fixture
def without_kernels(stand_in, monkeypatch):
    """The stand-in as Apple's GPU is."""
    monkeypatch.setattr(backend, "why_no_kernels", lambda _: "none were written")
    with ops.use_backend("reference"):
        yield stand_in


@pytest.mark.slow
def test_a_sound_device_passes_the_check_of_the_plain_operators(without_kernels):
    assert fault_of.__wrapped__(without_kernels) is None
    assert _examine("apply_lut", without_kernels)["self_check"] == "passed"


def test_a_device_that_lacks_a_gradient_fails_it(without_kernels, monkeypatch):
    def lacking(op, *others, real=stand_ins._waits):
        if "grid_sampler_3d_backward" in str(op):
            raise NotImplementedError("not on this device")
        return real(op, *others)

    monkeypatch.setattr(stand_ins, "_waits", lacking)
    assert fault_of.__wrapped__(without_kernels).endswith(": not on this device")
    assert _examine("apply_lut", without_kernels)["self_check"] == "failed"


def test_apples_gpu_is_the_default_only_if_it_passes(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "fault_of", lambda _: None)
    assert choose_device().type == "mps"
    monkeypatch.setattr(devices, "fault_of", lambda _: "apply_lut: wrong")
    with pytest.warns(UserWarning, match="uses the CPU, as mps:0 failed its check: apply_lut: wrong"):
        assert choose_device().type == "cpu"


def test_threads_share_one_first_use_check(stand_in, monkeypatch):
    checks, together, image = [], threading.Barrier(4), torch.zeros(1, 3, 1, 1, device=stand_in)
    monkeypatch.setattr(backend, "_faults", {})
    monkeypatch.setattr(backend, "find_fault", lambda *key: checks.append(key) or time.sleep(0.05))

    def use(_):
        together.wait()
        return backend.has_kernel("apply_lut", image)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(4))) and len(checks) == 1
