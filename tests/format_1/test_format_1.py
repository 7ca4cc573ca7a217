"""What the release of format 1 wrote still opens whole. `write.py` made it."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import benchkit
from benchkit.experiments import trainings
from benchkit.records.speeds import read_speeds
from benchkit.training import loop
from tests.experiments.test_damage import zero_a_block

pytestmark = pytest.mark.quick

STORED = Path(__file__).with_name("stored")
RUNS = json.loads((STORED / "expected.json").read_text())
# That release's own `fast` recipes jittered whatever the pairs were like.
JITTER = "--set augment.brightness=0.35 --set augment.saturation=0.2"
for each in RUNS:
    jitter = {"lut3d": JITTER, "neurop": JITTER.replace("0.35", "0.3")}.get(each["options"].split()[1], "")
    each["options"] += f" {jitter}"


@pytest.fixture(autouse=True)
def stored(isolated, users_module):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def test_it_is_listed(cli):
    assert [(row["train"], row["test"]) for row in cli.json("list datasets") if row["prepared"]] == [(10, 6)]
    statuses = sorted(row["status"] for row in cli.json("list runs"))
    assert statuses == ["no training", "outside outputs", *["trained"] * 5, *["unfinished"] * 2]
    assert len(benchkit.load_dataset("crops")["test"]) == 6


@pytest.mark.slow
def test_it_is_reported(cli):
    outcome = cli.attempt("report leaderboard --json")
    assert outcome.err == ""
    rows = [row for table in json.loads(outcome.out)["tables"] for row in table["rows"]]
    by_method = {row["method"]: row for row in rows}
    assert sorted(len(row["seeds"]) for row in rows) == [0, 0, 1, 1, 1, 2]
    assert by_method["auto"]["mean"] == RUNS[5]["mean"] and by_method["Theirs"]["rank"] is None
    assert by_method["auto"]["milliseconds"] == read_speeds(Path("runs"))[0].cost.milliseconds.median
    assert "whether a scored picture was also trained on" in Path("runs/report/leaderboard.md").read_text("utf-8")
    assert "64×48" in cli("report speed")


@pytest.mark.parametrize("run", [run for run in RUNS if run["finished"]], ids=lambda run: run["folder"])
def test_a_finished_run_is_reused_and_scores_the_same(cli, monkeypatch, run):
    monkeypatch.setattr(trainings, "train", None)
    result = cli.json(f"run --dataset crops {run['options']}")
    assert (Path(result["path"]).name, result["ranked"]) == (run["folder"], True)
    assert result["mean"] == pytest.approx(run["mean"], abs=1e-3)  # Processors round differently.


@pytest.mark.parametrize("run", [run for run in RUNS if not run["finished"]], ids=lambda run: run["folder"])
def test_an_unfinished_run_ends_as_it_would_have(cli, run):
    outcome = cli.attempt(f"run --dataset crops {run['options']} --json")
    result = json.loads(outcome.out)
    assert "Resuming from step" in outcome.err and "Drawing" not in outcome.err
    assert Path(result["path"]).name == run["folder"] and len(list(Path("home/operators").glob("[!.]*"))) == 1
    assert result["mean"] == pytest.approx(run["mean"], abs=5e-3)
    assert "1 thread" in result["budget"]["machines"][0]


def test_a_run_that_restated_defaults_is_found_without_them_and_gains_seeds(cli):
    command = (
        "run --dataset crops --method lut3d --recipe fast --set epochs=2 --set model.adaptive=no --set model.size=5"
    )
    paths = [Path(cli.json(f"{command} {JITTER} --seed {seed}")["path"]).name for seed in (0, 1, 1)]
    assert paths == [RUNS[3]["folder"], *[RUNS[3]["folder"].replace("seed0", "seed1")] * 2]


def test_its_baseline_is_checked_and_can_be_updated(cli):
    outcome = cli.attempt("check --baseline gate.toml")
    assert (outcome.status, outcome.out) == (
        0,
        "8 of 8 scores are within their tolerance.\n",
    ) and "--update" in outcome.err
    cli("check --baseline gate.toml --update")
    assert "--update" not in cli.attempt("check --baseline gate.toml").err


def test_its_weights_have_no_checksum_yet_damage_is_found(cli):
    zero_a_block(Path("runs", RUNS[0]["folder"], "weights.safetensors"))
    assert "weights.safetensors is damaged" in cli.error(f"run --dataset crops {RUNS[0]['options']}")


def test_without_their_state_their_scores_find_it(cli):
    Path("runs", RUNS[0]["folder"], "state.pt").unlink()
    zero_a_block(Path("runs", RUNS[0]["folder"], "weights.safetensors"), 0.3)
    outcome = cli.attempt(f"run --dataset crops {RUNS[0]['options']}")
    assert outcome.status == 1 and "from what they did" in outcome.err


def test_a_state_whose_one_optimizer_also_moved_the_critic_resumes(cli, monkeypatch):
    """A critic's state is too large to keep here, so one of today's is put back into that form."""
    command, save = "run --dataset crops --method lut3d --recipe unpaired-fast --set epochs=2", loop.save_state
    unbroken = cli.json(f"{command} --runs unbroken")

    def save_as_format_1(path, objective, progress):
        save(path, objective, progress)
        if progress.step == 2:
            groups = [group for each in objective.optimizers.values() for group in each.param_groups]
            joint = torch.optim.Adam([dict(group) for group in groups])
            for each in objective.optimizers.values():
                joint.state.update(each.state)
            kept = {name: value for name, value in torch.load(path).items() if "optimizer" not in name}
            torch.save(kept | {"format_version": 1, "optimizer": joint.state_dict()}, path)
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    monkeypatch.setattr(loop, "save_state", save_as_format_1)
    assert cli.attempt(command).status == 130
    monkeypatch.setattr(loop, "save_state", save)
    assert cli.json(command)["mean"] == unbroken["mean"]
