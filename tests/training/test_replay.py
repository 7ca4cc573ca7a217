"""All that surrounds a CUDA graph, with a recorder that likewise repeats operators and none of the Python."""

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import benchkit
from benchkit.models.adapter import as_model
from benchkit.training import replay
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives.paired import Paired
from benchkit.training.phases import plan_phases
from benchkit.training.recipe import Recipe
from benchkit.training.replay import Replayer, can_replay
from tests.training.test_loop import Fragile, Replaying

CPU, STEPS = torch.device("cpu"), 9


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.plays = [], 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing\nand more")
        made = op(*args, **(kwargs or {}))
        if op.namespace != "profiler" and not op.is_view:
            self.calls.append((op, args, kwargs or {}, made))
        return made

    def record(self, function):
        with self:
            function()
        return self.play

    @torch.no_grad()
    def play(self):
        self.plays += 1
        for op, args, kwargs, made in self.calls:
            for old, new in zip(tree_leaves(made), tree_leaves(op(*args, **kwargs)), strict=True):
                if isinstance(old, Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


def objective_for(dataset, model=None, **changes):
    torch.manual_seed(0)
    settings = {"augment": {"crop": 0.5, "resize": 8}, "optimizer": {"schedule": "cosine", "lr_scale": {}}, "clip": 1}
    model = as_model(model or benchkit.load("lut3d", size=5, pooled=64, normalise=False), CPU)
    [objective] = plan_phases(Setup(model, Recipe(**settings | changes), dataset, "test", CPU)).values()
    objective.enter_training()
    return objective


def outcome(objective, step=None):
    seen = []
    for index in range(STEPS):
        torch.manual_seed(index)
        groups = objective.gather([objective.read(index, rng := np.random.default_rng(index))], rng)
        seen.append(objective.learn(Batch(groups, 1, 0, index / STEPS), step))
    return seen, {name: part.state_dict().get("state", part.state_dict()) for name, part in objective.state.items()}


@pytest.mark.parametrize("changes", [{"ema": 0.9}, {"optimizer": {"type": "sgd", "schedule": "cosine"}}])
def test_replayed_steps_are_the_ordinary_ones(tiny, capsys, changes):
    objective, tape = objective_for(tiny, **changes), Tape()
    assert can_replay(objective)
    found = outcome(objective, Replayer(objective, tape.record))
    assert "Warning" not in capsys.readouterr().err and tape.plays == STEPS - replay.WARM_UPS - 1
    assert_close(found, outcome(objective_for(tiny, **changes)), atol=1e-5, rtol=1e-3)
    assert all(type(part["lr"]) is float for part in objective.optimizers["model"].param_groups)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda output, target: output * np.ptp(target.numpy()) ** 4, "(it differs from an ordinary step)"),
        (lambda output, target: output * target.max().item(), "(operation not permitted when stream is capturing)"),
    ],
)
def test_a_graph_that_fails_or_differs_costs_one_warning_and_nothing_else(tiny, monkeypatch, capsys, fault, cause):
    def loss(self, image, target):
        return self.total({"l1": fault(self.run_model(image)[0], target).mean()})

    monkeypatch.setattr(Paired, "_loss", loss)
    objective = objective_for(tiny)
    found = outcome(objective, Replayer(objective, Tape().record))
    [warning] = [line for line in capsys.readouterr().err.splitlines() if "Warning" in line]
    assert cause in warning
    assert_close(found, outcome(objective_for(tiny)), atol=0, rtol=0)


def test_shapes_that_do_not_recur_are_not_recorded(tiny):
    objective, tape = objective_for(tiny, augment={"crop": 0.3}), Tape()
    outcome(objective, Replayer(objective, tape.record))
    assert not tape.calls


def test_no_code_of_a_users_is_replayed(tiny, users_module):
    users_module("import torch\nclass Own(torch.optim.Adam): pass\ndef loss(x, y): return (x - y).abs().mean()")
    hooked = benchkit.load("lut3d", size=5)
    hooked.head.register_forward_hook(lambda *_: None)
    assert not any(
        can_replay(objective)
        for objective in (
            objective_for(tiny, Fragile()),
            objective_for(tiny, hooked),
            objective_for(tiny, loss={"mine:loss": 1}),
            objective_for(tiny, optimizer={"type": "mine:Own", "options": {"fused": True}}),
            objective_for(tiny, optimizer={"type": "torch.optim:RMSprop"}),
            Replaying(Setup(benchkit.load("lut3d", size=5), Recipe(), tiny, "test", CPU)),
        )
    )
