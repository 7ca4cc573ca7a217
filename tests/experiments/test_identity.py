"""A result is that of its code, settings, seed and data: one name for each, and never another's."""

import importlib
from pathlib import Path

import pytest

import benchkit
from benchkit.experiments.run import Job, find
from benchkit.metrics.protocols import METRICS, PROTOCOLS, Metric, Protocol
from benchkit.models.catalog import find_method, methods
from benchkit.records.identity import users_digest
from benchkit.training.phases import training_code
from benchkit.training.recipe import Recipe

QUICK = "run --method lut3d --dataset tiny --recipe fast --set epochs=1"


@pytest.fixture
def edit(monkeypatch):
    """Adds a line to one of our modules, as far as its source is concerned."""

    def add(name, line="EDITED = True"):
        module, copy = importlib.import_module(f"benchkit.{name}"), Path(f"{name}.py").resolve()
        copy.write_text(f"{Path(module.__file__).read_text('utf-8')}\n{line}\n", "utf-8")
        monkeypatch.setattr(module, "__file__", str(copy))

    return add


def rows(cli):
    [table] = cli.json("report leaderboard --no-photos")["tables"]
    return table["rows"]


def test_an_edit_to_a_built_in_model_trains_anew_and_is_not_pooled(cli, tiny, edit):
    before = cli.json(QUICK)
    edit("models.architectures.lut3d", "# Only a comment.")
    assert cli.json(QUICK) == before
    edit("models.architectures.lut3d")
    after = cli.json(QUICK)
    assert after["path"] != before["path"] and after["code"].startswith("edit ")
    cli(f"{QUICK} --seed 1")
    assert sorted(row["seeds"] for row in rows(cli)) == [[0], [0, 1]]


def test_old_weights_on_edited_code_are_said_to_be(cli, tiny, edit):
    run = cli.json(QUICK)["path"]
    commands = ["enhance input/p00.png --out out --overwrite --weights", "run --method lut3d --weights"]
    assert not any("trained with" in cli.attempt(command, run).err for command in commands)
    edit("models.architectures.lut3d")
    assert all("not known to be that which" in cli.attempt(command, run).err for command in commands)
    assert cli.json(commands[1], run)["origin"] == "re-scored"
    with pytest.warns(UserWarning, match="not known to be that which"):
        benchkit.load("lut3d", run)


@pytest.mark.parametrize(
    ("module", "affected"),
    [
        ("models.architectures.lut3d", {"lut3d", "adaint", "llflut"}),
        ("models.parts.sequential", {"neurop", "bilateralops"}),
        ("training.objectives.adversarial", {"unpaired"}),
        ("training.losses", {"paired"}),
        ("training.loop", {"paired", "unpaired"}),
        ("models.infer", {*methods(), "paired", "unpaired"}),
        ("ops.samples", {*methods(), "paired", "unpaired"}),
        ("progress", set()),
    ],
)
def test_an_edit_reaches_what_is_built_on_it_and_nothing_else(edit, module, affected):
    edit(module)
    revisions = {name: method.revision() for name, method in methods().items()}
    revisions |= {name: training_code(Recipe(objective=name)) for name in ("paired", "unpaired")}
    assert {name for name, revision in revisions.items() if revision not in (None, "version 2")} == affected


def test_an_upgrade_costs_a_retraining_only_if_it_raises_the_version(cli, tiny, edit, monkeypatch):
    before = cli.json(QUICK)["path"]
    edit("models.architectures.lut3d")
    for version in (1, 2):
        card = find_method("lut3d")
        monkeypatch.setitem(
            methods(), "lut3d", card.model_copy(update={"source": card.source_now(), "version": version})
        )
        assert (cli.json(QUICK)["path"] == before) == (version == 1)
    assert len(rows(cli)) == 2


def test_a_users_model_follows_the_built_in_one_inside_it(users_module, edit):
    users_module("import benchkit, torch\ndef net():\n    return torch.nn.Sequential(benchkit.load('csrnet'))")
    method = find_method("mine:net")
    codes = []
    for module in ("progress", "models.architectures.lut3d", "models.architectures.csrnet"):
        edit(module)
        codes.append(method.code(method.build({})))
    assert codes[0] == codes[1] != codes[2]


@pytest.mark.parametrize(
    ("statement", "helper"),
    [
        ("import helper", "helper.py"),
        ("from tools.deep import helper", "tools/deep/helper.py"),
        ("from tools.helper import GAIN", "tools/helper.py"),
        ("import tools.other", "tools/__init__.py"),
        ("import between", "helper.py"),
        ("importlib.import_module('tools.helper')", "tools/helper.py"),
        ("__import__('hel' + 'per')", "helper.py"),
        ("name = 'helper'; importlib.import_module(f'tools.deep.{name}')", "tools/deep/helper.py"),
        ("sys.path.append('tools'); import helper", "tools/helper.py"),
    ],
)
def test_a_helper_imported_inside_forward_is_seen_before_and_after_it_runs(users_module, statement, helper):
    users_module(f"import importlib, sys\ndef forward():\n    {statement}\n")
    Path("tools/deep").mkdir(parents=True)
    Path("tools/other.py").touch()
    Path("between.py").write_text("async def later():\n    import helper")
    Path(helper).write_text("GAIN = 1")
    forward = find_method("mine:forward").load_factory()
    first = users_digest(["mine"])
    forward()
    assert users_digest(["mine"]) == first
    Path(helper).write_text("GAIN = 2")
    assert users_digest(["mine"]) != first


def test_an_edit_during_a_training_does_not_rename_its_result(cli, tiny, users_module):
    users_module(
        "import torch\nclass Net(torch.nn.Conv2d):\n    def __init__(self):\n        super().__init__(3, 3, 1)\n"
        "    def forward(self, image):\n        print('EDITED = True', file=open(__file__, 'a'), flush=True)\n"
        "        return super().forward(image)\n"
    )
    method = find_method("mine:Net")
    code = method.code(method.build({}))
    result = cli.json("run --method mine:Net --dataset tiny --set epochs=1 --set augment.resize=8")
    assert (result["origin"], result["code"]) == ("trained here", code)


@pytest.mark.parametrize(
    ("method", "first", "second"),
    [
        ("lut3d", "", "model.luts=3 model.tone_mapping=0.0 model.adaptive=yes"),
        ("lut3d", "model.luts=2", 'model.luts="2"'),
        ("lut3d", "model.luts=2", "model.luts=2.0"),
        ("lut3d", "", "loss.l2=0 optimizer.lr_scale.features=1 optimizer.frozen_epochs.head=0 augment.trim=0"),
        ("lut3d", "optimizer.halve_at=[1,2]", "optimizer.halve_at=[2,1]"),
        ("neurop", "model.order=ex,bc", 'model.order=["Exposure","black-clipping"]'),
        ("mine:net", "", 'model.width="4" model.gain=1'),
        ("mine:net", "model.width=8 model.gain=2.0", "model.width=8.0 model.gain=2"),
    ],
)
@pytest.mark.slow
def test_two_spellings_are_one_run(tiny, users_module, method, first, second):
    users_module("import torch\ndef net(width=4, gain=1.0):\n    return torch.nn.Linear(width, 1)")

    def candidate(settings):
        return find(Job(method=method, dataset="tiny", recipe="fast", set=settings.split()), Path("runs"))[0]

    assert candidate(first).folder == candidate(second).folder != candidate(f"{second} batch_size=7").folder
    assert first or candidate(second).label == "fast"


def test_restating_what_weights_hold_gives_no_second_row(cli, tiny):
    trained = cli.json(f"{QUICK} --set model.luts=2")
    assert cli.json("run --method lut3d --set model.luts=2 --set model.size=33 --weights", trained["path"]) == trained
    changed = cli.json("run --method lut3d --set model.tone_mapping=0.2 --weights", trained["path"])
    assert changed["origin"] == "re-scored" and len(rows(cli)) == 2


@pytest.mark.parametrize("news", ["metric", "protocol", "backbone"])
def test_a_sweep_scores_again_when_there_is_more_to_know(cli, tiny, monkeypatch, news):
    Path("grid.toml").write_text('methods = "auto"\ndatasets = "tiny"')

    def status():
        return cli.json("sweep grid.toml --dry-run")["jobs"][0]["status"]

    cli("run --method auto --dataset tiny")
    assert status() == "already finished"
    if news == "metric":
        monkeypatch.setitem(METRICS, "again", Metric("Again", "benchkit.metrics.pixelwise:psnr", 2))
    elif news == "protocol":
        monkeypatch.setitem(PROTOCOLS, "again", Protocol("as standard"))
    else:
        monkeypatch.setattr("benchkit.metrics.perceptual.load_lpips", lambda *_: lambda x, y, **_: x.float().mean())
    assert status() == "to do" and len(rows(cli)) == 1
    cli("run --method auto --dataset tiny")
    assert status() == "already finished"


def test_scores_of_edited_metrics_stand_apart_and_say_so(cli, tiny, edit):
    Path("grid.toml").write_text('methods = "auto"\ndatasets = "tiny"')
    cli("run --method auto --dataset tiny")
    edit("metrics.pixelwise")
    assert "local edit" in cli("run --method identity --dataset tiny") and "local edit" in cli("score input target")
    tables = cli.json("report leaderboard --no-photos")["tables"]
    assert {table["rows"][0]["method"]: table["edition"][:12] for table in tables} == {
        "auto": "",
        "identity": "metrics edit",
    }
    assert cli.json("sweep grid.toml --dry-run")["jobs"][0]["status"] == "to do"


@pytest.mark.parametrize("line", ["net = functools.partial(Linear, 1, {})", "net = [Identity, Flatten][{} - 1]"])
def test_a_factory_that_is_only_named_in_a_module_follows_that_module(users_module, line):
    codes = set()
    for value in (1, 2):
        users_module(f"import functools\nfrom torch.nn import Flatten, Identity, Linear\n{line.format(value)}")
        codes.add((method := find_method("mine:net")).code(method.build({})))
    assert len(codes) == 2


def test_an_installed_package_of_the_users_counts_whole(users_module, monkeypatch):
    (package := Path("site-packages/theirs")).mkdir(parents=True)
    (package / "net.py").write_text("import torch\nfrom . import helper\nclass Net(torch.nn.Identity): pass")
    monkeypatch.syspath_prepend(package.parent.resolve())
    codes = set()
    for value in (1, 2):
        (package / "helper.py").write_text(f"GAIN = {value}")
        codes.add((method := find_method("theirs.net:Net")).code(method.build({})))
    assert len(codes) == 2


UNSAVED = """
import pathlib, random, torch

class Net(torch.nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 1)
        self.offset = torch.rand(()) * random.random() * float(pathlib.Path("gain.txt").read_text())

    def forward(self, image):
        return image + self.offset + 0.1 * super().forward(image)
"""


def test_random_values_outside_the_weights_come_back_and_any_other_change_is_refused(cli, tiny, users_module):
    users_module(UNSAVED)
    Path("gain.txt").write_text("0.3")
    first = cli.json(command := "run --method mine:Net --dataset tiny --set epochs=1 --set augment.resize=8 --seed 3")
    assert cli.json(command) == cli.json("run --method mine:Net --weights", first["path"]) == first
    Path("gain.txt").write_text("3")
    assert "from what they did" in cli.attempt(command).err and rows(cli)[0]["mean"] == first["mean"]
    Path(first["path"], "weights.safetensors").unlink()
    assert cli.json(command)["mean"] != first["mean"]
