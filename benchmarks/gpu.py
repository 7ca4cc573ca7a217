"""Times the CUDA kernels, whole models and a training step against their goals: `python benchmarks/gpu.py [PHOTO]`."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import skimage.data
import torch
from racing import COPY, by_grid_sample, copy_of, on_backend, race
from torch import Tensor

import benchkit
from benchkit import ops
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.devices import full_precision
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.meters import peak_memory
from benchkit.experiments.run import Job, run
from benchkit.experiments.speed_trial import tiled
from benchkit.imaging.files import encode_png, read_image
from benchkit.reporting.tables.formats import Table, print_table
from benchkit.reporting.tables.numbers import format_amount

ROUNDS, CALLS = 9, 10
UHD, TWELVE_MEGAPIXELS = (3840, 2160), (4000, 3000)
OTHERS = ("adaint", "auto", "hdrnet", "upe", "neurop", "csrnet")
PAIRS, EPOCHS = 40, (10, 11, 100)
GRAPH = "benchkit, graph"


def lut_race(image: Tensor) -> float:
    """Its time over a copy's."""
    lut, out = ops.identity_lut(33).to(image)[None] ** 0.8, torch.empty_like(image)
    jobs = {
        "benchkit": lambda: ops.apply_lut(image, lut, out),
        "grid_sample": lambda: by_grid_sample(image, lut),
        "torch.compile": partial(torch.compile(by_grid_sample), image, lut),
        COPY: copy_of(image),
    }
    times = race("apply_lut(out=), 3840×2160", jobs, "grid_sample", ROUNDS, str(image.device), CALLS)
    return times["benchkit"] / times[COPY]


def model_race(name: str, image: Tensor) -> float:
    """Its milliseconds as a graph."""
    model, codes = benchkit.load(name).to(image.device), ops.from_float(image, torch.uint8)
    replay = ops.Replay(model, image)
    jobs = {
        GRAPH: lambda: replay(replay.input),
        "benchkit": lambda: model(image),
        "benchkit, 8 bits": lambda: model(codes),
        "plain twin": on_backend("reference", model, image),
        COPY: copy_of(image),
    }
    working = (peak_memory(jobs["benchkit"], image.device) - image.nbytes) / 1e6
    title = f"{name}, {image.shape[3]}×{image.shape[2]}, {working:.0f} MB beyond input and output"
    return race(title, jobs, "plain twin", ROUNDS, str(image.device), CALLS)[GRAPH]


def training_step(photo: Tensor, device: torch.device, folder: Path) -> float:
    """Milliseconds, on 480p pairs. A first run compiles the kernels, and the next two differ only in their steps."""
    whole = tiled(photo, 720 + PAIRS, 480)[0]
    for role, gain in (("input", 0.5), ("target", 1)):
        (folder / role).mkdir()
        for left in range(PAIRS):
            pixels = ops.from_float(gain * whole[:, :, left : left + 720], torch.uint8)
            (folder / role / f"{left}.png").write_bytes(encode_png(pixels))
    os.environ["BENCHKIT_HOME"] = str(folder / "home")
    prepare_pairs("pairs", folder / "input", folder / "target", test_fraction=0.1)
    jobs = (Job(method="lut3d", dataset="pairs", set=(f"epochs={each}",), metrics=("psnr",)) for each in EPOCHS)
    _, short, long = (run(job, folder / "runs", device).evaluation.budget for job in jobs)
    return 1e3 * (long.seconds - short.seconds) / (long.steps - short.steps)


def main(photo: Tensor, device: torch.device) -> None:
    uhd, large = (tiled(photo, *size).to(device) for size in (UHD, TWELVE_MEGAPIXELS))
    with torch.no_grad(), full_precision():
        goals = [
            ("apply_lut, times a copy", lut_race(uhd), 1.3),
            ("lut3d at 3840×2160 as a graph, ms", model_race("lut3d", uhd), 0.3),
            ("bilateralops at 4000×3000 as a graph, ms", model_race("bilateralops", large), 2),
        ]
        for name in OTHERS:
            model_race(name, large)
    with tempfile.TemporaryDirectory() as folder:
        goals.append(("A step of lut3d paper, ms", training_step(photo, device, Path(folder)), 0.5))
    rows = [
        {"What": what, "Measured": format_amount(found), "Goal": str(goal), "Met": "yes" if found <= goal else "no"}
        for what, found, goal in goals
    ]
    print_table(Table("The goals, which are for an H100", rows, numeric=["Measured", "Goal"]))
    print(describe_environment(device))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, nargs="?")
    path = parser.parse_args().photo
    main(read_image(path) if path else torch.tensor(skimage.data.coffee()).permute(2, 0, 1), torch.device("cuda:0"))
