"""A user's losses, optimizer, schedule and objective, and the built-in aids beside them."""

import importlib
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.testing import assert_close

from benchkit.data.prepare.folders import prepare_pairs
from benchkit.metrics import perceptual, pixelwise
from benchkit.models.catalog import methods
from benchkit.records.runs import read_training
from benchkit.training import loop
from benchkit.training.average import Average
from benchkit.training.losses import LOSSES
from benchkit.training.objective import Setup
from benchkit.training.optimizer import make_optimizers
from benchkit.training.recipe import Optimizer, Recipe
from benchkit.training.validation import set_aside
from tests.models.perturbed import BRIEF
from tests.pictures import pictures, write_png

MODULE = """
import numpy, torch, benchkit

class Net(torch.nn.Module):
    size_multiple = 5

    def __init__(self, named=False):
        super().__init__()
        self.mix, self.norm, self.named = torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3), named

    def forward(self, image):
        gain = torch.nn.functional.dropout(self.norm(self.mix(image)), 0.1, self.training).sigmoid() * 3
        return {"picture": image * gain, "other": 7, "gain": gain} if self.named else (image * gain, gain)

def robust(output, target, eps=1e-3):
    assert eps == 1e-3 and output.dtype == torch.float32
    return ((output - target) ** 2 + eps**2).sqrt().mean()

def smooth(output, target, gain):
    assert gain.shape == output.shape
    return gain.diff(dim=3).abs().mean()

class Warm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, output, target):
        return self.calls.add_(1).item() * (output - target).abs().mean() / 10

def only_weights(groups, lr):
    every = [p for group in groups for p in group["params"]]
    return torch.optim.SGD([{"params": every[:1]}, {"params": every[1:], "lr": 0}], lr)

def rooted(output, target):  # HERE rooted
    return (output - target - 9).sqrt().mean()

class Edges(torch.nn.Module):
    def forward(self, output, target):
        return (output.diff(dim=3) - target.diff(dim=3)).abs().mean()

class Signs(torch.optim.Optimizer):
    def __init__(self, parameters, lr, memory=0.5):
        super().__init__(parameters, {"lr": lr, "memory": memory})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                mean = self.state[p].setdefault("mean", torch.zeros_like(p)).lerp_(p.grad, 1 - group["memory"])
                p -= group["lr"] * mean.sign()

def wild(progress):
    return 1 if progress < 0.75 else 300

def falling(progress):
    return 1 - progress

class Twice(benchkit.Paired):
    own_terms = (*benchkit.Paired.own_terms, "again")

    def compare(self, image, target, look=None):
        output, terms = super().compare(image, target, look)
        return output, terms | {"again": (self.run_model(target)[0] - target).abs().mean()}

def raising(output, target):
    return 1 / 0  # HERE raising
def unreduced(output, target):  # HERE unreduced
    return (output - target).abs()
def detached(output, target):  # HERE detached
    return (output - target).abs().mean().detach()
def late(progress):
    return 1 if progress < 0.9 else [][0]  # HERE late
def negative(progress):  # HERE negative
    return -1
class Stuck(Signs):
    def step(self):
        raise ValueError("stuck")  # HERE Stuck
class Odd(Signs):
    def __init__(self, parameters, lr):  # HERE Odd
        super().__init__(parameters, lr, numpy.float64(0.5))
class Lost(benchkit.Paired):
    def step(self, batch):
        return self.nothing  # HERE Lost
def halved():
    return Halving(3, 3, 1)
class Halving(torch.nn.Conv2d):
    def forward(self, image):  # HERE halved
        return super().forward(image)[:, :1]
def sour(output, target):
    raise KeyError("sour")  # HERE sour
"""
RUN = "run --method mine:Net --dataset tiny --set epochs=4 --set batch_size=4 --set augment.resize=16"
ALL = """
base = "fast"
ema = 0.9
clip = 0.5
loss = { l1 = 0, "mine:robust" = 1, "mine:smooth" = 0.1, "mine:Warm" = 1 }
optimizer = { type = "mine:Signs", lr = 0.05, options = { memory = 0.8 }, schedule = "mine:falling" }
validate = { every = 1, keep = "best", fraction = 0.2 }
"""


@pytest.fixture(autouse=True)
def mine(users_module):
    users_module(MODULE)
    Path("all.toml").write_text(ALL)


def weights(result):
    return load_file(Path(result["path"], "weights.safetensors"))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_killed_run_ends_as_an_unbroken_one(cli, tiny, monkeypatch, precision):
    command, save = f"{RUN} --recipe all.toml --set precision={precision}", loop.save_state
    unbroken = cli.json(f"{command} --runs unbroken")

    def save_and_die(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    monkeypatch.setattr(loop, "save_state", save_and_die)
    assert [cli.attempt(command).status for _ in range(9)] == [130] * 8 + [0]
    resumed = cli.json(command)
    assert_close(weights(resumed), weights(unbroken), atol=0, rtol=0)
    first, second = (read_training(Path(each["path"])) for each in (resumed, unbroken))
    assert (first.traces, first.kept_epoch) == (second.traces, second.kept_epoch)
    assert [*first.traces] == [
        *(f"paired/{tag}" for tag in ("loss", "rate", "mine:robust", "mine:smooth", "mine:Warm")),
        *("validation/psnr", "validation/ssim"),
    ]
    assert Path(resumed["path"], "source/mine.py").read_text() == MODULE
    assert not Path(resumed["path"], "state.pt").exists()


def test_the_best_weights_are_kept_and_no_test_picture_matters(cli, tiny, folders):
    command = f"{RUN} --set validate.keep=best --set optimizer.lr=0.05 --set optimizer.schedule=mine:wild"
    first = cli.json(command)
    training = read_training(Path(first["path"]))
    scores = training.traces["validation/psnr"]
    assert training.kept_epoch == max(scores, key=scores.get) < 4
    aside = cli.json(f"run --method mine:Net --weights {first['path']} --split val")
    assert aside["mean"]["psnr"] == pytest.approx(scores[training.kept_epoch]) and not aside["ranked"]

    for folder in folders:
        name = tiny.manifest.splits["test"][0].name
        write_png(folder / f"{name}.png", torch.randint(256, (3, 40, 40), dtype=torch.uint8))
    prepare_pairs("tiny", *folders, test_fraction=0.25, overwrite=True)
    second = cli.json(f"{command} --runs again")
    assert first["ranked"] and first["mean"] != second["mean"]
    assert_close(weights(first), weights(second), atol=0, rtol=0)


def test_validation_pairs_are_neither_trained_on_nor_scored(tiny):
    for split in ("test", "val"):
        setup, aside = set_aside(Setup(None, Recipe(validate={}), tiny, split, None))
        parts = [setup.dataset.divide(setup.split)[0], aside, tiny.divide(split)[1]]
        names = [pair.name for part in parts for pair in part]
        assert all(parts) and len(names) == len({*names}) == (12 if split == "test" else 9)


@pytest.mark.parametrize(
    ("setting", "part"),
    [
        *((f"--set loss.mine:{name}=1", name) for name in ("raising", "unreduced", "detached", "rooted")),
        *((f"--set optimizer.schedule=mine:{name}", name) for name in ("late", "negative")),
        *((f"--set optimizer.type=mine:{name}", name) for name in ("Stuck", "Odd")),
        ("--set objective=mine:Lost", "Lost"),
        ("--method mine:halved", "halved"),
        ("--set validate.every=3 --set validate.metric=mine:sour", "sour"),
    ],
)
def test_a_faulty_part_is_named_with_its_line_before_any_training(cli, tiny, setting, part):
    line = next(number for number, text in enumerate(MODULE.splitlines(), 1) if text.endswith(f"HERE {part}"))
    assert f"mine.py:{line}" in cli.error(f"{RUN} {setting}")
    assert not any(Path().glob("runs/[!.]*"))


def test_a_module_that_fails_to_import_is_named_with_its_line(cli, tiny):
    Path("parts.py").write_text("import torch\nimport absent_package")
    assert "parts.py:2" in cli.error(f"{RUN} --set loss.parts:any=1", status=2)


def test_an_edit_to_any_part_is_another_run(cli, tiny):
    Path("kit").mkdir()
    paths = []
    for factor in ("1", "1  # A comment.", "2"):
        Path("kit/losses.py").write_text(f"def own(x, y): return (x - y).abs().mean() * {factor}")
        sys.modules.pop("kit.losses", None)
        importlib.invalidate_caches()
        paths.append(
            cli.json("run --method csrnet --dataset tiny --recipe fast --set epochs=1 --set loss.kit.losses:own=1")[
                "path"
            ]
        )
    assert paths[0] == paths[1] != paths[2] and Path(paths[2], "source/kit/losses.py").exists()


def test_extras_go_by_name_and_an_objective_may_add_terms(cli, tiny):
    more = "--set model.named=yes --set loss.mine:smooth=1 --set objective=mine:Twice --set loss.again=1"
    traces = read_training(Path(cli.json(f"{RUN} {more}")["path"])).traces
    terms = [traces[f"mine:Twice/{name}"][1] for name in ("l1", "mine:smooth", "again")]
    assert traces["mine:Twice/loss"][1] == pytest.approx(sum(terms)) and all(terms)


def test_a_loss_of_neighbours_is_not_given_scattered_pixels(cli, tiny):
    command = "run --method lut3d --dataset tiny --recipe fast --set epochs=1 --set loss.mine:Edges=1"
    assert "needs whole pictures" in cli.error(command, status=2)


def test_tensorboard_gets_the_traces(cli, tiny):
    run = Path(cli.json(f"{RUN} --set validate.every=3 --log tensorboard")["path"])
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    found = {tag: {each.step: each.value for each in events.Scalars(tag)} for tag in events.Tags()["scalars"]}
    assert_close(found, read_training(run).traces, atol=0, rtol=1e-6)
    assert [*found["validation/psnr"]] == [3, 4]


@pytest.mark.parametrize("name", [name for name, method in methods().items() if method.recipes])
def test_every_method_trains_in_bf16(cli, tiny, name):
    first = "--set operators.epochs=1 --set operators.scenes=2" * ("operators" in methods()[name].recipes["fast"])
    first += "".join(f" --set model.{key}={value}" for key, value in BRIEF.get(name, {}).items())
    command = (
        f"run --method {name} --dataset tiny --recipe fast --set epochs=1 --set precision=bf16 {first} --metric psnr"
    )
    assert {each.dtype for each in weights(cli.json(command)).values()} <= {torch.float32, torch.int64, torch.bool}


@pytest.mark.parametrize(
    ("settings", "kind", "expected"),
    [
        ({"type": "torch.optim:AdamW"}, torch.optim.AdamW, {"weight_decay": 0.01}),
        ({"type": "AdamW", "weight_decay": 0}, torch.optim.AdamW, {"weight_decay": 0}),
        ({"type": "sgd"}, torch.optim.SGD, {"momentum": 0.9}),
        ({"type": "torch.optim:RMSprop", "options": {"alpha": 0.5}}, torch.optim.RMSprop, {"alpha": 0.5}),
    ],
)
def test_optimizers_keep_their_own_defaults(settings, kind, expected):
    [made] = make_optimizers({"model": nn.Linear(1, 1)}, Optimizer(**settings)).values()
    assert type(made) is kind and expected.items() <= made.param_groups[0].items()


def test_two_spellings_of_an_optimizer_are_one_and_two_decays_are_not():
    spelled = [{"type": "adamw"}, {"type": "torch.optim:AdamW"}, {"type": "adamw", "weight_decay": 0}]
    first, second, third = (Recipe(optimizer=each) for each in spelled)
    assert first.essentials() == second.essentials() != third.essentials()
    assert all(Recipe(**each.model_dump()) == each for each in (first, third))


def test_clipping_bounds_a_step(cli, tiny):
    sgd = f"{RUN} --set epochs=1 --set batch_size=9 --set optimizer={{type='sgd',lr=1,schedule='constant'}}"
    small, large = (weights(cli.json(f"{sgd} --set clip={clip}")) for clip in (0.001, 0.002))
    gaps = [(small[name] - large[name]).flatten() for name in small if name.endswith(("weight", "bias"))]
    assert torch.cat(gaps).norm() == pytest.approx(0.001, rel=1e-2)


def test_the_average_by_hand():
    layer = nn.Linear(1, 1, bias=False)
    average, expected = Average(layer, 0.5), 1.0
    for step in range(1, 30):
        layer.weight.data.fill_(step)
        average.update()
        expected += (1 - min(0.5, step / (step + 9))) * (step - expected)
    with average.in_place():
        assert layer.weight.item() == pytest.approx(expected)
    assert layer.weight.item() == 29


@pytest.mark.parametrize(("name", "metric"), [("delta_e", pixelwise.delta_e), ("lpips", perceptual.lpips)])
def test_losses_agree_with_their_metrics_and_have_finite_slopes(request, name, metric):
    request.getfixturevalue("with_lpips" if name == "lpips" else "isolated")
    output, target = pictures(2, 40, 40)[:, None]
    assert LOSSES[name](output, target).item() == pytest.approx(metric(output[0], target[0]), rel=1e-4)
    for image in (target.clone(), torch.zeros_like(target), 3 * target - 1):
        before = image.clone()
        LOSSES[name](image.requires_grad_(), target).backward()
        assert image.grad.isfinite().all() and torch.equal(image, before)


def test_an_optimizer_keeps_its_own_rates_and_one_that_cannot_step_gets_one_line(cli, tiny):
    found = weights(cli.json(f"{RUN} --set optimizer.type=mine:only_weights"))
    assert not found["norm.bias"].any()
    assert "sparse" in cli.error(f"{RUN} --set optimizer.type=torch.optim:SparseAdam").partition("(")[2].lower()
