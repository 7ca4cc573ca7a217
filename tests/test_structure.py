"""Promises about the code base as a whole."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchkit.experiments.check import read_baseline
from benchkit.records.runs import read_evaluation
from benchkit.records.speeds import Speed
from benchkit.reporting.boards import build_boards
from benchkit.reporting.tables.formats import to_markdown
from benchkit.reporting.tables.leaderboard import board_tables
from benchkit.storage import digest
from benchkit.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli",
    "reporting",
    "study",
    "deploy",
    "experiments",
    "training",
    "metrics",
    "data",
    "models",
    "records",
    "imaging",
    "ops",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    source = "".join(path.read_text("utf-8") for path in (ROOT / "benchkit" / layer).rglob("*.py"))
    assert source and set(re.findall(r"(?:from|import) benchkit\.(\w+)", source)).isdisjoint(
        LAYERS[: LAYERS.index(layer)]
    )


def imported_by(script):
    command = [sys.executable, "-c", f"import sys; {script}; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def modules_of(layer):
    return ", ".join(f"benchkit.{layer}.{path.stem}" for path in (ROOT / "benchkit" / layer).glob("[!_]*.py"))


def test_the_commands_load_no_records_until_one_runs():
    assert {"pydantic", "benchkit.storage"}.isdisjoint(imported_by("import benchkit.cli"))


def test_records_need_no_pytorch():
    assert "torch" not in imported_by(f"import {modules_of('records')}")


@pytest.mark.slow
def test_deploying_needs_neither_training_nor_data():
    assert {"benchkit.training", "benchkit.data"}.isdisjoint(imported_by(f"import {modules_of('deploy')}"))


@pytest.mark.slow
def test_the_operators_need_only_pytorch():
    script = "import sys, torch; known = {*sys.modules}; import benchkit.ops; print(*{*sys.modules} - known)"
    added = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in added} - sys.stdlib_module_names - {"torch"} == {"benchkit"}


def test_the_defaults_that_identify_stored_runs_stay_as_they_are():
    """A recipe that states each default of format 1 must still equal one that states none."""
    schedule = {"epochs": 100, "batch_size": 8}
    schedule["optimizer"] = {"lr": 1e-3, "betas": [0.9, 0.999], "weight_decay": 0, "schedule": "constant"}
    schedule["augment"] = {"crop": 1, "trim": 0, "flip": False, "turn": False, "brightness": 0, "saturation": 0}
    operators = schedule | {"scenes": 500, "levels": 20}
    stated = Recipe(**schedule, objective="paired", loss={"l1": 1}, operators=operators)
    assert digest(stated.essentials()) == digest({"operators": {}})


def test_the_tracked_records_open_and_give_the_tracked_leaderboard():
    records = ROOT / "reports/records"
    evaluations = [read_evaluation(path) for path in sorted(records.glob("*/evaluations/*.json"))]
    speeds = [Speed.read(path, "") for path in sorted(records.glob("speed/*.json"))]
    [board] = build_boards(evaluations, None, speeds)
    table = to_markdown(next(board_tables(board))).split("\n\n")[1]
    assert table in (ROOT / "reports/fivek-sample/leaderboard.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["baseline.toml", "baseline-released.toml"])
def test_the_tracked_baselines_open(name):
    assert all(entry.expected for entry in read_baseline(ROOT / "reports" / name).runs)
