"""Writes `stored/` beside it. Run it with benchkit as of b3283fb, the release of format 1.

The pictures are small crops of the demo's photos, which ship with scikit-image, darkened and tinted.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

MINE = """from torch import nn


class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.edit = nn.Sequential(nn.Conv2d(3, width, 1), nn.ReLU(), nn.Conv2d(width, 3, 1))

    def forward(self, image):
        return image + self.edit(image)
"""
GATE = """[[runs]]
method = "auto"
dataset = "crops"

[[runs]]
method = "lut3d"
dataset = "crops"
recipe = "fast"
set = ["epochs=2", "model.adaptive=false", "model.size=5"]
"""
# Stops a training just after its checkpoint of so many steps.
INTERRUPTED = """
import os, sys
from benchkit import cli
from benchkit.training import loop

def save(*arguments, save=loop.save_state):
    save(*arguments)
    if arguments[-1].steps == int(sys.argv[1]):
        os._exit(0)

loop.SECONDS_BETWEEN_CHECKPOINTS, loop.save_state = -1, save
cli.main(sys.argv[2:])
"""
LUT = "--method lut3d --recipe fast --set epochs=3 --set model.adaptive=false --set model.size=5"
NEUROP = "--method neurop --recipe fast --set epochs=2 --set model.order=ex --set operators.epochs=2"
FINISHED = [
    LUT,
    f"{LUT} --seed 1",
    f"{LUT} --split val",
    f"{LUT} --set loss.l2=0 --set model.luts=3 --set epochs=2",
    "--method mine:Net --recipe fast --set epochs=2 --set augment.resize=16",
    "--method auto --save-outputs",
]
UNFINISHED = {f"{LUT} --seed 2": 2, f"{NEUROP} --set operators.scenes=4": 1}


def benchkit(command, *start):
    words = [sys.executable, *(start or ("-m", "benchkit")), *command.split(), "--json"]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout or "null")


def write_pictures():
    rng = np.random.default_rng(0)
    for role in ("before", "after"):
        Path(role).mkdir()
    for photo in ("astronaut", "chelsea", "rocket", "coffee"):
        for index in range(4):
            left, top = rng.integers(100, size=2)
            target = Image.fromarray(getattr(skimage.data, photo)()).crop((left, top, left + 240, top + 192)).reduce(6)
            target.save(f"after/{photo}-{index}.png")
            spoiled = np.asarray(target) * rng.uniform(0.5, 0.8) * rng.uniform(0.9, 1.1, 3)
            Image.fromarray(spoiled.astype(np.uint8)).save(f"before/{photo}-{index}.png")


if __name__ == "__main__":
    stored, work = Path(__file__).resolve().with_name("stored"), Path(tempfile.gettempdir(), "format-1")
    work.mkdir()
    os.chdir(work)
    os.environ.update(BENCHKIT_HOME="home", BENCHKIT_MIRROR="none", OMP_NUM_THREADS="1")
    write_pictures()
    Path("mine.py").write_text(MINE)
    Path("gate.toml").write_text(GATE)
    benchkit("prepare pairs --name crops --input before --target after --test-fraction 0.4")
    runs = {each: benchkit(f"run --dataset crops {each}") for each in FINISHED}
    for each, steps in UNFINISHED.items():
        benchkit(f"run --dataset crops {each}", "-c", INTERRUPTED, str(steps))
        runs[each] = benchkit(f"run --dataset crops {each} --runs unbroken")
    benchkit("score before --dataset crops --name Theirs")
    benchkit("speed --method auto --resolution 64x48")
    benchkit("check --baseline gate.toml --update")
    expected = [
        {"options": each, "finished": each in FINISHED, "folder": Path(run["path"]).name, "mean": run["mean"]}
        for each, run in runs.items()
    ]
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    shutil.copytree(work, stored, ignore=shutil.ignore_patterns(".*", "__pycache__", "before", "after", "unbroken"))
    shutil.rmtree(work)
