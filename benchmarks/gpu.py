"""Times the CUDA kernels against their peers: `python benchmarks/gpu.py [PHOTO]`."""

import argparse
from pathlib import Path

import skimage.data
import torch
from racing import COPY, by_grid_sample, copy_of, on_backend, race
from torch import Tensor

import benchkit
from benchkit import ops
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.meters import peak_memory
from benchkit.experiments.speed_trial import tiled
from benchkit.imaging.files import read_image

ROUNDS, CALLS = 9, 10


def lut_race(image: Tensor) -> None:
    lut, out, compiled = (
        ops.identity_lut(33).to(image)[None] ** 0.8,
        torch.empty_like(image),
        torch.compile(by_grid_sample),
    )
    jobs = {
        "benchkit": lambda: ops.apply_lut(image, lut, out),
        "grid_sample": lambda: by_grid_sample(image, lut),
        "torch.compile": lambda: compiled(image, lut),
        COPY: copy_of(image),
    }
    race("apply_lut(out=), 3840×2160. Goal: 1.3 times the copy", jobs, "grid_sample", ROUNDS, str(image.device), CALLS)


def model_race(name: str, image: Tensor, goal: str) -> None:
    model = benchkit.load(name).to(image.device)
    replay = ops.Replay(model, image)
    jobs = {
        "benchkit, graph": lambda: replay(replay.input),
        "benchkit": lambda: model(image),
        "plain twin": on_backend("reference", model, image),
        COPY: copy_of(image),
    }
    working = (peak_memory(jobs["benchkit"], image.device) - image.nbytes) / 1e6
    title = f"{name}, {image.shape[3]}×{image.shape[2]}, {working:.0f} MB beyond input and output. Goal: {goal}"
    race(title, jobs, "plain twin", ROUNDS, str(image.device), CALLS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, nargs="?")
    path, device = parser.parse_args().photo, torch.device("cuda:0")
    photo = read_image(path) if path else torch.tensor(skimage.data.coffee()).permute(2, 0, 1)
    with torch.no_grad():
        lut_race(tiled(photo, 3840, 2160).to(device))
        model_race("lut3d", tiled(photo, 3840, 2160).to(device), "0.3 ms on an H100")
        model_race("bilateralops", tiled(photo, 4000, 3000).to(device), "2 ms and 100 MB on an H100")
    print(describe_environment(device))
