import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import benchkit
from benchkit.errors import BenchkitError
from benchkit.models.adapter import as_model
from benchkit.training import feed, loop
from benchkit.training.objective import Setup
from benchkit.training.objectives.paired import Paired
from benchkit.training.optimizer import make_rate
from benchkit.training.phases import plan_phases
from benchkit.training.recipe import Optimizer, Recipe
from benchkit.training.state import resume

CPU = torch.device("cpu")


class Fragile(nn.Module):
    """Has randomness and buffers, and does `mishap` to its output at one call."""

    def __init__(self, at=None, mishap=None):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.Dropout(0.2))
        self.calls, self.at, self.mishap = 0, at, mishap

    def forward(self, image):
        self.calls += self.training
        output = self.layers(image) * np.random.uniform(0.9, 1.1)
        return self.mishap(output) if self.training and self.calls == self.at else output


def interrupt(_):
    raise KeyboardInterrupt


def nan_gradient(output):
    output.register_hook(lambda gradient: gradient * math.nan)
    return output


def fit(dataset, state, seed=0, **mishap):
    torch.manual_seed(seed)
    model, recipe = Fragile(**mishap), Recipe(epochs=2, batch_size=4, augment={"crop": 0.5, "resize": 8, "flip": True})
    phases = plan_phases(Setup(as_model(model, CPU), recipe, dataset, "test", CPU))
    loop.train(phases, seed, Path(state), progress := resume(Path(state), phases))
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
    monkeypatch.setattr(feed, "VALUES_PER_PASS", values_per_pass)
    model = nn.Conv2d(3, 3, 1)
    samples = [tuple(torch.rand(2, 1, 3, *size)) for size in [(4, 6), (6, 4), (4, 6)]]
    mean = sum(nn.functional.l1_loss(model(image), target) for image, target in samples) / 3
    [gradient], paired = (
        torch.autograd.grad(mean, model.weight),
        Paired(Setup(as_model(model, CPU), Recipe(), tiny, "test", CPU)),
    )
    assert paired.step(feed.Batch(feed.grouped(samples), 3, 0, 0)).item() == pytest.approx(mean.item())
    assert_close(model.weight.grad, gradient)


@pytest.mark.parametrize("view", [{}, {"resize": 16}, {"patch": 20}, {"trim": 20}, {"pixels": 50}])
def test_augmentation_keeps_input_and_target_aligned(tiny, view):
    recipe = Recipe(augment={"crop": 0.5, "flip": True, "turn": True} | view)
    paired = Paired(Setup(benchkit.load("lut3d"), recipe, tiny, "test", CPU))
    for index in range(len(paired)):
        image, target, *_ = paired.draw(paired.read(index, None), np.random.default_rng(index))
        assert_close(2 * image, target, atol=1.6 / 255, rtol=0)


def learning_rate(optimizer, part, epoch, progress):
    return make_rate(Recipe(epochs=6, optimizer=optimizer))(part, epoch, progress)


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"schedule": "linear", "hold": 0.5}, [8, 8, 8, 4, 0]),
        ({"schedule": "linear", "warm_up": 0.5, "final": 0.25}, [0, 4, 8, 5, 2]),
        ({"schedule": "exponential", "final": 1 / 16}, [8, 4, 2, 1, 0.5]),
        ({"schedule": "cosine", "restarts": [{"at": 0, "length": 0.5}, {"at": 0.5, "length": 0.25}]}, [8, 4, 8, 0, 8]),
        ({"schedule": "cosine", "restarts": [{"at": 0.25, "length": 0.5, "factor": 0.5}]}, [8, 4, 2, 0, 2]),
    ],
)
def test_falls(settings, rates):
    found = [learning_rate(Optimizer(lr=8, **settings), "any", 0, quarter / 4) for quarter in range(5)]
    assert found == pytest.approx(rates)


@pytest.mark.parametrize(
    "settings", [{"hold": 0.5}, {"schedule": "exponential"}, {"schedule": "linear", "hold": 0.5, "warm_up": 0.5}]
)
def test_a_fall_that_cannot_apply_is_refused(settings):
    with pytest.raises(ValueError, match=r"hold|final"):
        Optimizer(**settings)


def test_schedules():
    assert [learning_rate(Optimizer(lr=8, schedule="cosine"), "any", 0, at) for at in (0, 0.5, 1)] == [8, 4, 0]
    steps = Optimizer(lr=8, schedule="step", gamma=0.5)
    assert [learning_rate(steps, "any", epoch, 0) for epoch in range(6)] == [8, 8, 4, 4, 2, 2]
    assert [learning_rate(Optimizer(lr=8, halve_at=(2, 4)), "any", epoch, 0) for epoch in range(5)] == [8, 8, 4, 4, 2]
    cycle = [learning_rate(Optimizer(lr=8, schedule="one-cycle"), "any", 0, at) for at in (0.05, 0.1, 0.55, 1)]
    assert cycle == pytest.approx([4, 8, 4, 0])
    waiting = Optimizer(lr=8, lr_scale={"late": 0.5}, frozen_epochs={"late": 2})
    assert [learning_rate(waiting, part, epoch, 0) for part in ("late", "any") for epoch in (1, 2)] == [0, 4, 8, 8]


class Replaying(Paired):
    """What actor-critic and Q-learning need: another network, several steps in one, and a buffer that lasts."""

    def __init__(self, setup):
        super().__init__(setup, {"value": nn.Conv2d(3, 1, 1)})
        self.state["buffer"] = self.buffer = nn.Module()
        self.buffer.register_buffer("seen", torch.zeros(6, 3, 8, 8))

    def step(self, batch):
        groups = list(batch.groups)
        self.buffer.seen = torch.cat([groups[0][0], self.buffer.seen])[:6]
        for _ in range(2):
            replayed = batch._replace(groups=[(self.buffer.seen[torch.randperm(6)[:2]],)], size=2)
            self.descend("value", lambda image: (self.networks["value"](image) - 1).square().mean(), replayed)
        return self.descend(
            "model", lambda image, _: self.networks["value"](self.model(image)).mean(), batch._replace(groups=groups)
        )


def test_an_objective_with_state_of_its_own_resumes_in_the_same_loop(tiny, always_saving, monkeypatch):
    monkeypatch.setattr("benchkit.training.objectives.paired.Paired", Replaying)
    with pytest.raises(KeyboardInterrupt):
        fit(tiny, "broken", at=4, mishap=interrupt)
    assert {"buffer", "value", "value optimizer"} <= torch.load("broken").keys()
    assert_close(fit(tiny, "broken"), fit(tiny, "whole"), atol=0, rtol=0)
