import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import benchkit
from benchkit.imaging.encodings import to_linear
from benchkit.training import loop
from benchkit.training.objective import Setup
from benchkit.training.objectives.paired import Paired
from benchkit.training.objectives.sliders import Sliders
from benchkit.training.recipe import Recipe

SHORT = "--dataset tiny --set epochs=2 --set batch_size=5 --set operators.epochs=2 --set operators.scenes=4"
QUICK = f"run --method bilateralops --recipe fast {SHORT} --set operators.batch_size=2"


def curve(result):
    return json.loads(Path(result["path"], "training.json").read_text())["curve"]


@pytest.mark.parametrize("method", ["bilateralops", "neurop"])
@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_one_command_runs_both_phases(cli, tiny, method, recipe):
    shutil.rmtree(tiny.folder / "test")
    result = cli.json(f"run --method {method} --recipe {recipe} {SHORT} --set model.thumbnail=32 --split val")
    assert {phase: len(losses) for phase, losses in curve(result).items()} == {"operators": 2, "paired": 2}


@pytest.mark.parametrize(("objective", "call"), [(Sliders, 3), (Paired, 1), (Paired, 3)])
def test_it_resumes_in_either_phase(cli, tiny, monkeypatch, objective, call):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    calls, loss = [], objective.step

    def interrupted_once(*arguments):
        calls.append(None)
        if len(calls) == call:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(objective, "step", interrupted_once)
    assert cli.attempt(QUICK).status == 130
    resumed = cli.json(QUICK)
    assert len(calls) == 4 + 1
    unbroken = cli.json(f"{QUICK} --runs elsewhere")
    assert curve(resumed) == curve(unbroken)
    assert len({Path(each["path"], "weights.safetensors").read_bytes() for each in (resumed, unbroken)}) == 1


def test_a_unit_of_strength_is_two_of_the_sliders(tiny):
    setup = Setup(
        benchkit.load("neurop", order="exposure"), Recipe(operators={"scenes": 9}), tiny, "test", torch.device("cpu")
    )
    sliders = Sliders(setup)
    for index in range(9):
        rng = np.random.default_rng(index)
        images, strength = sliders.draw(sliders.read(index, rng), rng)
        before, after = to_linear(images[0, 0], "srgb")
        assert (after / before).log2().median() == pytest.approx(2 * 2 * strength.item(), abs=1e-3)


def test_an_export_trains_without_scenes_that_will_be_scored(cli, tiny):
    cli("prepare pairs --name all --input input --target target --test-fraction 0")
    cli("prepare operators --dataset all --scenes 12 --levels 2 --write-images export")
    cli("prepare operators --from export")
    command = f"{QUICK} --set operators.data=lightroom --set operators.batch_size=1"
    assert "has its own scenes" in cli.error(command, status=2)
    command = command.replace("--set operators.scenes=4", "")
    assert "Leaving out 3 operator scenes" in cli.attempt(command).err
    first = cli.json(command)
    assert first["budget"]["steps"] == 2 * 9 + 4

    cli("prepare operators --from export --input-encoding prophoto --overwrite")
    assert cli.json(command)["path"] != first["path"]


def test_phase_one_can_be_left_out(cli, tiny):
    assert list(
        curve(cli.json("run --method neurop --recipe fast --dataset tiny --set epochs=1 --set operators=none"))
    ) == ["paired"]


def test_weights_of_another_method_are_named(cli, tiny):
    path = cli.json(QUICK)["path"]
    assert "holds bilateralops weights, not neurop" in cli.error("run --method neurop --weights", path)


def test_a_global_sequential_method_trains_on_sampled_pixels(cli, tiny):
    options = "--set operators=none --set augment.resize=none --set augment.pixels=64 --set epochs=8"
    losses = curve(cli.json(f"run --method neurop --recipe fast --dataset tiny {options}"))["paired"]
    assert losses[-1] < 0.7 * losses[0]
