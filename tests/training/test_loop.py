import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import benchkit
from benchkit.errors import BenchkitError
from benchkit.training import loop, objective
from benchkit.training.objective import Setup
from benchkit.training.optimizer import learning_rate
from benchkit.training.paired import Paired
from benchkit.training.phases import plan_phases
from benchkit.training.recipe import Optimizer, Recipe

CPU = torch.device("cpu")


class Fragile(nn.Module):
    """Has randomness and buffers, and does `mishap` to its output at one call."""

    def __init__(self, at=None, mishap=None):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.Dropout(0.2))
        self.calls, self.at, self.mishap = 0, at, mishap

    def forward(self, image):
        self.calls += 1
        output = self.layers(image) * np.random.uniform(0.9, 1.1)
        return self.mishap(output) if self.calls == self.at else output


def interrupt(_):
    raise KeyboardInterrupt


def nan_gradient(output):
    output.register_hook(lambda gradient: gradient * math.nan)
    return output


def fit(dataset, state, seed=0, **mishap):
    torch.manual_seed(seed)
    model, recipe = Fragile(**mishap), Recipe(epochs=2, batch_size=4, augment={"crop": 0.5, "resize": 8, "flip": True})
    progress = loop.train(model, plan_phases(Setup(model, recipe, dataset, "test", CPU)), seed, Path(state))
    return model.state_dict(), progress.curve


@pytest.fixture
def always_saving(monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)


@pytest.mark.parametrize("step", range(1, 7))
def test_stopping_at_any_step_changes_nothing(tiny, always_saving, step):
    with pytest.raises(KeyboardInterrupt):
        fit(tiny, "broken", at=step, mishap=interrupt)
    # It would be interrupted again if it took more than the remaining steps.
    resumed, unbroken = fit(tiny, "broken", at=8 - step, mishap=interrupt), fit(tiny, "whole")
    assert_close(resumed, unbroken, atol=0, rtol=0)


def test_the_seed_matters(tiny):
    assert fit(tiny, "first", seed=1)[1] != fit(tiny, "second", seed=2)[1]


@pytest.mark.parametrize("mishap", [lambda output: output * math.nan, nan_gradient])
def test_nan_stops_the_run_and_keeps_the_last_good_state(tiny, always_saving, mishap):
    with pytest.raises(BenchkitError, match="NaN or infinite at step 4"):
        fit(tiny, "state", at=4, mishap=mishap)
    state = torch.load("state", weights_only=True)
    assert state["progress"]["step"] == 3
    assert all(tensor.isfinite().all() for tensor in state["model"].values())


@pytest.mark.parametrize("values_per_pass", [1, 1 << 24])
def test_a_batch_of_mixed_sizes_has_the_mean_gradient(tiny, monkeypatch, values_per_pass):
    monkeypatch.setattr(loop, "VALUES_PER_PASS", values_per_pass)
    model = nn.Conv2d(3, 3, 1)
    samples = [tuple(torch.rand(2, 1, 3, *size)) for size in [(4, 6), (6, 4), (4, 6)]]
    mean = sum(nn.functional.l1_loss(model(image), target) for image, target in samples) / 3
    assert loop._backpropagate(Paired(Setup(model, Recipe(), tiny, "test", CPU)), samples, 3) == pytest.approx(
        mean.item()
    )
    assert_close(model.weight.grad, torch.autograd.grad(mean, model.weight)[0])


@pytest.mark.parametrize("view", [{}, {"resize": 16}, {"patch": 20}, {"trim": 20}, {"pixels": 50}])
def test_augmentation_keeps_input_and_target_aligned(tiny, view):
    recipe = Recipe(augment={"crop": 0.5, "flip": True, "turn": True} | view)
    paired = Paired(Setup(benchkit.load("lut3d"), recipe, tiny, "test", CPU))
    for index in range(len(paired)):
        image, target, *_ = paired.draw(paired.read(index, None), np.random.default_rng(index))
        assert_close(2 * image, target, atol=1.6 / 255, rtol=0)


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(objective, "CACHE_BYTES", 250)
    reads = []
    read = objective.remembering(lambda index: reads.append(index) or torch.zeros(25))
    for index in [0, 1, 2, 3] * 2:
        read(index)
    assert reads == [0, 1, 2, 3, 2, 3]


def test_schedules():
    assert [learning_rate(Optimizer(lr=8, halve_at=(2, 4)), "any", epoch, 0) for epoch in range(5)] == [8, 8, 4, 4, 2]
    cycle = [learning_rate(Optimizer(lr=8, schedule="one-cycle"), "any", 0, at) for at in (0.05, 0.1, 0.55, 1)]
    assert cycle == pytest.approx([4, 8, 4, 0])
    waiting = Optimizer(lr=8, lr_scale={"late": 0.5}, frozen_epochs={"late": 2})
    assert [learning_rate(waiting, part, epoch, 0) for part in ("late", "any") for epoch in (1, 2)] == [0, 4, 8, 8]
