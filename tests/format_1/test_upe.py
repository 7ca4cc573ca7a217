"""What was stored as `upe` up to format 2 is now `hdrnet` with an illumination. `write_upe.py` made it."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch

import benchkit
from benchkit.errors import BenchkitError
from benchkit.experiments.check import Measured, read_baseline, update
from benchkit.records.runs import read_evaluations, read_training, run_folders
from benchkit.records.speeds import read_speeds
from benchkit.reporting.timings import model_key

HERE, SETTING = Path(__file__).parent, {"illumination": True}


@pytest.fixture(autouse=True, params=["1", "2"])
def stored(isolated, request):
    shutil.copytree(HERE / "stored/home", "home")
    shutil.copytree(HERE / "upe" / request.param, ".", dirs_exist_ok=True)


def test_its_records_are_read_under_the_new_name():
    folders = [each for each in run_folders(Path("runs")) if each.name != "speed"]
    [scored], [timed], trainings = read_evaluations(folders), read_speeds(Path("runs")), [*map(read_training, folders)]
    assert model_key(scored) == model_key(timed) == repr(["hdrnet", None, SETTING])
    for each in (scored, *trainings):
        assert (each.method, each.recipe["model"], each.label.split()[0]) == ("hdrnet", SETTING, "illumination-fast")


def test_its_run_keeps_its_folder_and_its_scores_and_todays_upe_has_others(cli):
    [gated], [before] = read_baseline(Path("gate.toml")).runs, read_evaluations(run_folders(Path("runs")))
    result = cli.json(f"run {gated} --metric psnr")
    assert Path(result["path"]).name == before.folder.name
    assert result["mean"]["psnr"] == pytest.approx(gated.expected["psnr"], abs=1e-3)
    todays = gated.model_copy(update={"method": "upe", "recipe": "fast"})
    assert cli.json(f"run {todays} --metric psnr")["path"] != result["path"]
    [table] = cli.json("report leaderboard --no-photos")["tables"]
    assert {row["method"]: row["parameters"] for row in table["rows"]} == {"hdrnet": 482_080, "upe": 998_816}


def test_its_weights_load_as_hdrnets(monkeypatch):
    header = json.loads(text := Path("header.json").read_text())
    monkeypatch.setattr("benchkit.models.weights.tensors_digest", lambda _: header.get("tensors"))
    safetensors.torch.save_file(benchkit.load("hdrnet").state_dict(), "old.safetensors", {"benchkit": text})
    assert benchkit.load("old.safetensors").penalty_names == ("smoothness",)
    with pytest.raises(BenchkitError, match="use --method hdrnet"):
        benchkit.load("upe", "old.safetensors")


@pytest.mark.parametrize(
    ("line", "recipe", "is_set"),
    [
        ("", "illumination", False),
        ('recipe = "mine.toml"', "mine.toml", True),
        ('weights = "bare.pth"', None, True),
        ('init = "bare.pth"', "illumination", True),
    ],
)
def test_a_baseline_goes_on_meaning_that_network(line, recipe, is_set):
    Path("mine.toml").write_text("epochs = 1")
    gate = Path("gate.toml")
    gate.write_text(gate.read_text().replace('recipe = "fast"', line) + '\n[[runs]]\nmethod = "upe"')
    old, unmeasured = read_baseline(gate).runs
    assert (old.method, old.recipe, "model.illumination=true" in old.set) == ("hdrnet", recipe, is_set)
    assert unmeasured.method == "upe"


def test_a_recipe_file_on_its_base_is_not_taken_for_hdrnets():
    Path("mine.toml").write_text('base = "fast"')
    (gate := Path("gate.toml")).write_text(gate.read_text().replace('"fast"', '"mine.toml"'))
    with pytest.raises(BenchkitError, match='toml, write base = "illumination-fast"'):
        read_baseline(gate)


def test_an_update_writes_the_new_name():
    baseline = read_baseline(gate := Path("gate.toml"))
    [gated] = baseline.runs
    update(gate, baseline, [Measured(gated.expected, gated.count, "pictures", None, gated.expected)])
    assert 'method = "hdrnet"  # Ours.' in gate.read_text() and str(read_baseline(gate).runs[0]) == str(gated)
