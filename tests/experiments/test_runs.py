import re
import shutil
from pathlib import Path

import pytest

from benchkit.data.prepare.folders import prepare_pairs
from benchkit.records.lookup import find_runs
from benchkit.storage import exclusive

MODULE = """
import torch

class Gain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(1.0))

    def forward(self, image):
        return image * self.gain
"""
TRAIN = "run --method mine:Gain --dataset tiny --set epochs=1"
FORMAT_1 = Path(__file__).parents[1] / "format_1/stored/runs"


@pytest.fixture(autouse=True)
def model(tiny, users_module):
    users_module(MODULE)


def files():
    return {path: path.read_bytes() for path in Path("runs").rglob("*") if path.is_file() and path.suffix != ".lock"}


def names(cli):
    return sorted(str(row["name"]) for row in cli.json("list runs"))


def test_a_name_retrains_nothing_and_is_that_of_all_seeds(cli):
    first = Path(cli.json(TRAIN)["path"])
    before = (first / "training.json").read_bytes()
    cli(f"{TRAIN} --seed 1 --name old")
    assert "'old' is now called '[b]ours'" in cli.attempt(f"{TRAIN} --name [b]ours").err
    assert cli.json(f"{TRAIN} --seed 2")["name"] == "[b]ours"
    assert (first / "training.json").read_bytes() == before and names(cli) == ["[b]ours"] * 3
    for word in ("[b]ours", first.name, str(first)):
        assert len(find_runs(Path("runs"), word)) == 3
    assert re.search(r"mine:Gain \[b\]ours .* 3 seeds", cli("report leaderboard --no-photos"))
    assert cli.json("run --method mine:Gain --weights [b]ours")["path"] == str(first)
    assert cli.json("run --method mine:Gain --weights [b]ours --seed 2")["seed"] == 2
    assert cli.json(f"{TRAIN} --init [b]ours --name tuned")["name"] == "tuned"


def test_a_name_spans_datasets_but_not_recipes(cli, folders):
    prepare_pairs("other", *folders, test_fraction=0.5)
    cli(f"{TRAIN} --name ours")
    cli(f"{TRAIN} --name ours".replace("tiny", "other"))
    cli(f"{TRAIN} --name ours --folds 2")
    assert len(cli.json("runs show ours")["mean"]) == 3 and "Settings" in cli("runs show ours")
    before = files()
    for command in (
        f"{TRAIN} --set optimizer.lr=0.1 --split val",
        f"{TRAIN} --folds 3",
        "run --method auto --dataset tiny",
        "score target --dataset tiny",
    ):
        assert "'ours' already names" in cli.error(f"{command} --name ours", status=2)
    assert "give one of their folders" in cli.error(f"{TRAIN} --init ours", status=2)
    assert files() == before
    assert [each["left"] for each in cli.json("runs rm ours")["removed"]] == [[]] * 3
    assert not files()


def test_a_run_that_never_began_holds_no_name(cli):
    assert "no loss" in cli.error("run --method lut3d --dataset tiny --set loss.l2=0 --name ours", status=2)
    for name in (" ", "two\nlines", "fivek"):
        assert cli.attempt("run --method auto --dataset tiny --name", name).status == 2
    assert names(cli) == []
    cli("run --method auto --dataset tiny --name ours")
    assert "no weights of its own" in cli.error("run --weights ours", status=2)
    assert "did you mean 'ours'" in cli.error("runs show our", status=2)


def test_the_list_and_a_diff_show_only_what_differs(cli):
    a = cli.json(f"{TRAIN} --name a --set optimizer.lr=0.01")
    b = cli.json(f"{TRAIN} --name b --set optimizer.lr=0.1 --seed 3")
    listed = {row["name"]: (row["settings"], row["psnr"]) for row in cli.json("list runs")}
    psnrs = [a["mean"]["psnr"], b["mean"]["psnr"]]
    assert listed == {"a": ({"optimizer.lr": 0.01}, psnrs[:1]), "b": ({"optimizer.lr": 0.1}, psnrs[1:])}
    found = cli.json("runs diff a b")
    assert (found["settings"], found["seeds"]) == ({"optimizer.lr": [0.01, 0.1]}, [[0], [3]])
    assert [scores["psnr"] for scores in found["scores"].values()] == [psnrs]
    assert found["code"] == found["data"] == found["source"] == {}
    assert f"{psnrs[1] - psnrs[0]:+.2f}" in cli("runs diff a b")


def test_a_diff_shows_an_edit_of_the_source(cli, users_module):
    cli(f"{TRAIN} --name a")
    users_module(MODULE.replace("1.0", "1.25"))
    cli(f"{TRAIN} --name b")
    assert [*cli.json("runs diff a b")["code"]] == ["model"]
    assert re.search(r"\n-.*tensor\(1\.0\).*\n\+.*tensor\(1\.25\)", cli("runs diff a b"))


def test_removing_leaves_what_is_not_the_runs(cli):
    run = Path(cli.json(f"{TRAIN} --save-outputs")["path"])
    cli(f"{TRAIN} --seed 1")
    copy = shutil.copytree(run, "runs/copy")
    edited = next(run.glob("outputs/*/*.png"))
    mine = [edited, run / "notes.txt", run / "state.pt", run / "evaluations/mine.json"]
    for path in mine:
        path.write_text("mine")
    (run / "outputs/linked").symlink_to(Path(copy, "outputs").resolve())
    kept = {path: content for path, content in files().items() if "copy" in path.parts}
    first, second = cli.json("runs rm", run)["removed"]
    assert first["left"] == sorted([*(path.relative_to(run).as_posix() for path in mine), "outputs/linked"])
    assert second["left"] == [] and not Path(second["path"]).exists()
    assert files() == kept | {path.relative_to(Path.cwd()): b"mine" for path in mine}


def test_nothing_is_removed_unless_all_can_be(cli):
    cli("run --method auto --dataset tiny --name auto")
    run = Path(cli.json(f"{TRAIN} --folds 2")["path"])
    Path("link").symlink_to(run)
    Path("theirs").mkdir()
    Path("theirs/training.json").write_text('{"epochs": 3}')
    before = files()
    for word in ("runs", ".", "", "input", "theirs", "absent", "link", run / "evaluations", run / "fold-1"):
        cli.error("runs rm auto", word, status=2)
    for busy in (run, run / "fold-2"):
        with exclusive(busy):
            assert "is in training" in cli.error("runs rm auto", run)
    assert files() == before and Path("theirs/training.json").exists()


def test_runs_of_format_1_are_shown_and_removed(cli):
    shutil.copytree(FORMAT_1, "runs")
    assert [each["seed"] for each in cli.json("runs show lut3d-fast-seed1-f569655fd7")["runs"]] == [0, 1, 2]
    new = cli.json("run --method lut3d --recipe fast --dataset tiny --set epochs=1 --runs new")["path"]
    changed = cli.json("runs diff lut3d-fast-seed1-f569655fd7", new)["settings"]
    assert {"precision", "optimizer.type"}.isdisjoint(changed)  # Newer settings, at their defaults.
    assert "method" in cli("runs diff Theirs neurop-fast-seed0-e7346c5a7b")
    assert "Left there" in cli("runs rm", *(row["path"] for row in cli.json("list runs")))
    assert {path.parts[1:3] for path in files()} == {
        ("auto-821c5643", "outputs"),
        ("speed", "auto-5c9a3b5c-64x48.json"),
    }
