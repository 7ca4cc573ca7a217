import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from benchkit.experiments import meters, speed
from benchkit.experiments.speed_trial import tiled
from benchkit.imaging.files import read_image

CPU = torch.device("cpu")
MODULE = """
import time, torch

class Greedy(torch.nn.Module):
    def forward(self, image):
        return image + (torch.empty(1 << 60, dtype=torch.uint8)[0] if image.shape[3] == 900 else 0)

class Slow(torch.nn.Module):
    def forward(self, image):
        time.sleep(600)

class Heavy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.ones(25_000_000))

    def forward(self, image):
        return image

class Broken(torch.nn.Module):
    def forward(self, image):
        return image.nothing
"""


@pytest.fixture
def mine(users_module):
    users_module(MODULE)


def test_the_timer_recovers_a_known_delay(monkeypatch):
    """On a clock of its own, where the first call is slow and one other is disturbed."""
    delays, now = iter([9, 0.2, 0.2, 0.5, 0.2, 0.2]), [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    timing = meters.time_calls(lambda: now.append(now.pop() + next(delays)), CPU)
    assert (timing.median, timing.low, timing.calls) == pytest.approx((200, 200, 4))


def test_the_timer_counts_a_real_wait():
    assert meters.time_once(lambda: time.sleep(0.02), CPU) >= 20


@pytest.mark.parametrize("allocate", [torch.ones, lambda count: np.ones(count, np.float32)])
@pytest.mark.slow
def test_the_memory_meter_recovers_an_allocation_that_is_freed_again(allocate):
    def call():
        _held = allocate(50_000_000)
        time.sleep(0.2)

    assert meters.peak_memory(call, CPU) == pytest.approx(200e6, abs=10e6)


def test_tiles_keep_the_photos_own_pixels():
    photo = torch.rand(3, 2, 3)
    assert torch.equal(tiled(photo, 7, 1)[0, :, 0], photo[:, 0, [0, 1, 2, 2, 1, 0, 0]])


def test_a_cell_is_measured_recorded_and_reported(cli, tiny):
    cli("run --method auto --dataset tiny")
    [record] = cli.json("speed --resolution 2000X1000")
    cost = record["cost"]
    assert (record["method"], record["outcome"], record["width"]) == ("auto", "measured", 2000)
    assert cost["megapixels_per_second"] == pytest.approx(2e3 / cost["milliseconds"]["median"])
    assert cost["peak_bytes"] - cost["working_bytes"] == pytest.approx(2 * 24e6, rel=0.1)

    [table] = cli.json("report leaderboard")["tables"]
    assert table["rows"][0]["milliseconds"] == cost["milliseconds"]["median"] and "2000×1000" in table["timed_on"]
    files = [Path(name) for name in cli.json("report speed")["files"]]
    assert sorted(file.suffix for file in files) == [".csv", ".md", ".pdf", ".pdf", ".png", ".png"]
    assert all(read_image(file).float().std() > 5 for file in files if file.suffix == ".png")


def test_peak_memory_includes_the_weights(cli, mine):
    [record] = cli.json("speed --method mine:Heavy --resolution 64x64")
    assert record["cost"]["peak_bytes"] - record["cost"]["working_bytes"] == pytest.approx(100e6, rel=0.01)


def test_running_out_of_memory_is_a_value(cli, mine):
    records = cli.json("speed --method mine:Greedy --resolution 1000x999 --resolution 900x900")
    assert [(each["outcome"], each["cost"]) for each in records] == [("out of memory", None), ("not tried", None)]
    assert "out of memory" in cli("report speed")


def test_a_cell_is_stopped_before_the_machine_runs_out(cli, mine, monkeypatch):
    monkeypatch.setattr(speed, "SPARE_BYTES", psutil.virtual_memory().total)
    assert "out of memory" in cli("speed --method mine:Slow --resolution 64x64")


def test_running_out_of_time_is_a_value(cli, mine):
    assert cli("speed --method mine:Slow mine:Slow --resolution 64x64 --time-limit 1").count("out of time") == 2


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("", 2, "name a method"),
        ("--method lut3", 2, "did you mean 'lut3d'"),
        ("--method auto --resolution 4K", 2, "like 3840x2160"),
        ("--method auto --resolution 0x10", 2, "no resolution"),
        ("--method auto --resolution 90000x90000", 2, "250 megapixels"),
        ("--method auto --backend refrence", 2, "did you mean 'reference'"),
        ("--method auto --graph --device cpu", 2, "needs a CUDA GPU"),
        ("--method mine:Broken --resolution 64x64", 1, "no attribute 'nothing'"),
    ],
)
def test_a_mistake_gets_one_line(cli, mine, options, status, message):
    assert message in cli.error(f"speed {options}", status=status)
