"""A user's model, in a module of the working directory."""

import json
import subprocess
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

import pytest
import torch

import benchkit
from benchkit.imaging.files import read_image
from benchkit.ops import from_float
from tests.pictures import smooth_picture, write_png

MODULE = """
import torch
from torch import nn

class Gain(nn.Module):
    def __init__(self, start=1.0):
        super().__init__()
        print("a chatty model")
        self.gain = nn.Parameter(torch.tensor(start))

    def forward(self, image):
        return image * self.gain

class Double(nn.Module):
    def forward(self, image):
        return image * 2

class Penalised(Gain):
    penalty_names = ("dimness",)

    def penalties(self, output, image):
        return {"dimness": output.mean()}

class Forgetful(Gain):
    penalty_names = ("dimness",)

class Namesake(Gain):
    penalty_names = ("tv",)

def lazy():
    return nn.LazyConv2d(3, 1)

class Pointwise(Gain):
    is_global = True

class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv2d(3, 4, 4, 4), nn.ConvTranspose2d(4, 3, 4, 4)

    def forward(self, image):
        return image + self.up(self.down(image))

def grey():
    return nn.Conv2d(3, 1, 1)

def text():
    return "not a model"
"""
RUN = "run --method mine:Gain --dataset tiny --recipe mine.toml"


@pytest.fixture(autouse=True)
def project(tiny, users_module):
    users_module(MODULE)
    Path("mine.toml").write_text("epochs = 10\nbatch_size = 3\n[optimizer]\nlr = 0.1\nschedule = 'one-cycle'\n")


def test_it_trains_and_ranks_from_the_installed_command(cli):
    command = [Path(sysconfig.get_path("scripts"), "benchkit"), *RUN.split(), "--json"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert result["parameters"] == 1 and result["mean"]["psnr"] > 30
    assert "Reusing" in cli.attempt(RUN).err
    cli("run --method identity --dataset tiny")
    [table] = cli.json("report leaderboard")["tables"]
    assert [row["method"] for row in table["rows"] if row["rank"]] == ["mine:Gain", "identity"]


def test_it_has_a_general_recipe_and_takes_settings(cli):
    result = cli.json("run --method mine:Gain --dataset tiny --set epochs=1 --set model.start=2.0")
    assert result["label"].startswith("general") and result["mean"]["psnr"] > 40


def test_an_edit_to_its_code_trains_anew_but_a_comment_does_not(cli):
    def path_with(code):
        Path("mine.py").write_text(code)
        return cli.json(f"{RUN} --set epochs=1")["path"]

    assert path_with(MODULE) == path_with(f"# A comment.\n{MODULE}") != path_with(MODULE.replace("image *", "image +"))


def test_one_without_parameters_is_only_scored(cli):
    assert cli.json("run --method mine:Double --dataset tiny")["origin"] == "no training"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("mien:Gain", 2, "No module named 'mien'"),
        ("mine:Gian", 2, "no attribute 'Gian'"),
        ("mine:Forgetful --set loss.dimness=1", 1, "from its penalties(output, image)"),
        ("mine:Gain --set loss.dimness=1", 2, "unknown setting 'loss.dimness'"),
        ("mine:Gain --set alternate=true", 2, "needs a critic"),
        ("mine:Namesake --set loss.tv=1", 2, "name of a built-in loss"),
        ("mine:lazy", 1, "call the model once"),
        ("mine:text", 1, "return an nn.Module"),
        ("mine:grey", 1, "return an image of the input's shape"),
        ("mine:grey --set augment.resize=none --set augment.pixels=9", 2, "maps colours alone"),
    ],
)
def test_a_mistake_gets_one_line(cli, options, status, message):
    Path("mine.py").write_text(MODULE.replace("print", ""))
    assert message in cli.error(f"run --dataset tiny --method {options}", status=status)


def test_an_edit_to_a_module_that_it_imports_trains_anew(cli, monkeypatch):
    Path("mine.py").write_text(f"from helper import nothing\n{MODULE}")
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    paths = set()
    for value in (1, 2):
        Path("helper.py").write_text(f"nothing = {value}")
        paths.add(cli.json(f"{RUN} --set epochs=1")["path"])
    assert len(paths) == len({row["label"] for row in cli.json("report leaderboard")["tables"][0]["rows"]}) == 2


def test_old_weights_in_new_code_get_a_row_of_their_own(cli):
    trained = cli.json(f"{RUN} --set epochs=1")
    Path("mine.py").write_text(MODULE.replace("image *", "image +"))
    again = cli.json("run --method mine:Gain --weights", trained["path"])
    assert again["origin"] == "re-scored" and again["path"] != trained["path"]


def test_a_users_file_does_not_stand_in_for_a_library(cli):
    Path("colour.py").write_text("")
    cli("run --method mine:Double --dataset tiny")
    assert PathFinder.find_spec("colour").origin != str(Path("colour.py").resolve())


def test_its_regularisers_count(cli):
    def gain(weight):
        run = cli.json(f"run --method mine:Penalised --dataset tiny --recipe mine.toml --set loss.dimness={weight}")
        return benchkit.load("mine:Penalised", run["path"]).gain.item()

    assert gain(0) == pytest.approx(2, abs=0.2) and gain(5) < 0.5
    assert "--set loss.dimness=1" in cli.attempt("run --method mine:Penalised --dataset tiny --set epochs=1").err


def test_a_strided_net_takes_any_size_in_training_scoring_and_enhancing(cli):
    run = cli.json("run --method mine:UNet --dataset tiny --set epochs=1 --set augment.resize=none")
    write_png(Path("odd.png"), from_float(smooth_picture(341, 512), torch.uint8))
    cli("enhance odd.png --out out --method mine:UNet --weights", run["path"])
    assert run["count"] == 3 and read_image(Path("out/odd.png")).shape == (3, 341, 512)


def test_one_that_says_it_is_global_trains_on_pixels_and_becomes_a_cube(cli):
    run = cli.json("run --method mine:Pointwise --dataset tiny --recipe mine.toml --set augment.pixels=64")
    cube = cli.json("export cube --image input/p00.png --out a.cube --method mine:Pointwise --weights", run["path"])
    assert run["mean"]["psnr"] > 30 and cube["size"] == 33
