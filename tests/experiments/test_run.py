import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import benchkit
from benchkit.experiments import trainings
from benchkit.metrics import perceptual
from benchkit.metrics.protocols import PROTOCOLS
from benchkit.training import loop

QUICK = "run --method lut3d --dataset tiny --recipe fast --set epochs=1"


def test_training_learns_and_leaves_a_whole_record(cli, tiny):
    floor = cli.json("run --method identity --dataset tiny")
    result = cli.json(f"{QUICK} --set epochs=12 --set batch_size=3 --seed 4")
    assert result["mean"]["psnr"] > floor["mean"]["psnr"] + 6
    assert (result["protocol"], result["count"], result["parameters"]) == ("standard", 3, 593_516)
    assert result["mean"]["lpips"] is None and "alexnet" in result["lpips_missing"]

    folder = Path(result["path"])
    training = json.loads((folder / "training.json").read_text())
    assert (training["seed"], training["recipe"]["epochs"], training["budget"]["steps"]) == (4, 12, 36)
    assert training["dataset"]["fingerprint"] == tiny.manifest.fingerprint
    assert len(training["curve"]["paired"]) == 12
    [evaluation] = [json.loads(path.read_text()) for path in folder.glob("evaluations/*")]
    assert evaluation["scores"]["protocols"].keys() == PROTOCOLS.keys()
    assert len(evaluation["scores"]["protocols"]["lut3d"]["per_image"]["ssim"]) == 3


def test_the_paper_recipe_trains_on_whole_pictures_of_mixed_sizes(cli, tiny):
    result = cli.json("run --method lut3d --dataset tiny --set epochs=1 --set batch_size=4")
    assert (result["label"], result["budget"]["steps"]) == ("paper epochs=1 batch_size=4", 3)


def test_the_same_training_is_reused_under_any_name(cli, tiny, monkeypatch):
    first = cli.json(QUICK)
    others = [cli.json(f"{QUICK} {change}")["path"] for change in ("--seed 1", "--split val", "--set model.luts=2")]
    assert len({first["path"], *others}) == 4

    monkeypatch.setattr(trainings, "train", None)
    Path("same.toml").write_text('base = "fast"\nepochs = 1\ndataset = "tiny"')
    for command in (QUICK, "run --method lut3d --recipe same.toml", f"run --method lut3d --weights {first['path']}"):
        assert cli.json(command) == first


def test_training_never_opens_the_test_split(cli, tiny):
    shutil.rmtree(tiny.folder / "test")
    assert cli.json(f"{QUICK} --split val")["count"] == 1
    assert "is missing" in cli.error(QUICK)


def test_weights_are_ranked_only_on_pairs_known_to_be_new_to_them(cli, tiny):
    cli("prepare pairs --name resplit --input input --target target --test-fraction 0.5")
    on_all, without_val = cli.json(QUICK)["path"], cli.json(f"{QUICK} --split val")["path"]

    def ranked(weights, options):
        return cli.json(f"run --method lut3d {options} --weights", weights)["ranked"]

    assert ranked(without_val, "--split test")
    assert not ranked(on_all, "--split val")
    assert not ranked(on_all, "--dataset resplit")


def test_saved_outputs_score_the_same(cli, tiny):
    result = cli.json("run --method auto --dataset tiny --save-outputs --protocol lut3d")
    assert cli.json("score --protocol lut3d", result["outputs"], tiny.folder / "test/target")["mean"] == result["mean"]


def test_a_killed_run_ends_with_the_same_weights(cli, tiny):
    command = f"{QUICK} --set epochs=12 --set batch_size=4"
    script = (
        "from benchkit import cli; from benchkit.training import loop; loop.SECONDS_BETWEEN_CHECKPOINTS = 0; cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", script, *command.split()]) as process:
        step = 0
        while step < 4 and process.poll() is None:
            time.sleep(0.02)
            step = sum(torch.load(path)["progress"]["step"] for path in Path("runs").glob("*/state.pt"))
        process.kill()
    [listed] = cli.json("list runs")
    assert listed["status"] == "unfinished"
    assert "not a finished run" in cli.error("run --method lut3d --weights", listed["path"])

    assert "Resuming from step" in cli.attempt(command).err
    unbroken = cli.json(f"{command} --runs elsewhere")["path"]
    assert (
        Path(listed["path"], "weights.safetensors").read_bytes() == Path(unbroken, "weights.safetensors").read_bytes()
    )


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--method lut3 --dataset tiny", 2, "did you mean 'lut3d'"),
        ("--method lut3d", 1, "dataset 'fivek' is not prepared"),
        ("--method lut3d --dataset tinny", 1, "use --dataset tiny"),
        ("--method auto --dataset tiny --recipe fast", 2, "learns nothing"),
        ("--method auto", 2, "pass --dataset (prepared: tiny)"),
        ("--method auto --dataset tiny --protocol lut", 2, "did you mean 'lut3d'"),
        ("--method auto --dataset tiny --device gpu", 2, "--device cpu"),
        ("--method lut3d --dataset tiny --weights fivk", 2, "did you mean 'fivek'"),
        ("--method lut3d --dataset tiny --weights fivek", 1, "could not fetch"),
        ("--method lut3d --dataset tiny --weights fivek --recipe fast", 2, "leave out --recipe"),
        ("--method lut3d --dataset tiny --weights fivek --set epochs=2", 2, "has no effect"),
        ("--method lut3d --dataset tiny --set model.lut=2", 2, "did you mean 'model.luts'"),
        ("--method lut3d --dataset tiny --set model.luts=0", 2, "model.luts = 0"),
        ("--method lut3d --dataset tiny --set loss.smooth=1", 2, "did you mean 'loss.smoothness'"),
        ("--method lut3d --dataset tiny --set loss.l2=0", 2, "no loss"),
        ("--method lut3d --dataset tiny --set optimizer.lr_scale.lut=2", 2, "did you mean 'luts'"),
        ("--method lut3d --dataset tiny --sed 1", 2, "--seed"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_run(cli, tiny, options, status, message):
    assert message in cli.error(f"run {options}", status=status)
    assert cli.json("list runs") == []


def test_runs_from_elsewhere_with_one_name_keep_their_own_scores(cli, tiny):
    for seed in (0, 1):
        shutil.move(cli.json(f"{QUICK} --seed {seed} --runs theirs")["path"], f"{seed}/best")
        cli(f"run --method lut3d --weights {seed}/best")
    assert cli.json("report leaderboard")["tables"][0]["rows"][0]["seeds"] == [0, 1]


def test_scoring_again_without_a_backbone_keeps_lpips(cli, tiny, monkeypatch):
    with monkeypatch.context() as before:
        before.setattr(perceptual, "load_lpips", lambda *_: lambda x, y, **_: x.float().mean())
        first = cli.json("run --method auto --dataset tiny")["mean"]
    assert cli.json("run --method auto --dataset tiny")["mean"] == first and first["lpips"] > 0


def test_weights_say_what_they_expect_or_are_said_not_to(cli, tiny):
    model = benchkit.load("lut3d", luts=2)
    torch.save(model.state_dict(), "bare.pt")
    benchkit.save(model, "told.safetensors", "lut3d", "prophoto", -1.5, luts=2)
    command = "run --method lut3d --dataset tiny --weights"
    assert "do not say which inputs" in cli.attempt(f"{command} bare.pt --set model.luts=2").err
    assert cli.json(f"{command} told.safetensors")["conversion"][1] == {"encoding": "prophoto", "exposure": -1.5}
    model.luts.data[0, 0, 0, 0, 0] = torch.nan
    benchkit.save(model, "told.safetensors", "lut3d", luts=2)
    assert "holds NaN" in cli.error(f"{command} told.safetensors")


def test_running_out_of_memory_gets_one_line(cli, tiny, monkeypatch):
    monkeypatch.setattr(trainings, "train", lambda *_: torch.empty(1 << 58))
    assert "out of memory; use" in cli.error(QUICK)


def test_a_training_records_every_machine_that_its_time_was_spent_on(cli, tiny, monkeypatch):
    save = loop.save_state

    def interrupt(path, objective, progress):
        save(path, objective, progress)
        if progress.step:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(loop, "save_state", interrupt)
        elsewhere.setattr("benchkit.experiments.environment._processor", lambda: "Another")
        assert cli.attempt(QUICK).status == 130
    first, second = cli.json(QUICK)["budget"]["machines"]
    assert first.startswith("Another, ") and not second.startswith("Another")
