"""Times the CPU kernels against their peers: `python benchmarks/kernels.py PHOTO`."""

import argparse
from functools import partial
from pathlib import Path

import torch
from opencolorio import opencolorio
from racing import COPY, Job, by_grid_sample, copy_of, on_backend, race, resized
from torch import Tensor

import benchkit
from benchkit import ops
from benchkit.experiments.environment import describe_environment
from benchkit.imaging.files import read_image
from benchkit.ops.lut import INTERPOLATIONS


def lut_races(photo: Tensor, rounds: int) -> None:
    model, planar = benchkit.load("lut3d", "fivek"), resized(photo, 3840, 2160)
    [lut] = model.plan_for(planar).luts
    packed = ops.from_float(planar, torch.uint8).contiguous(memory_format=torch.channels_last)
    for kind, image in {"float32 planar": planar, "uint8 channels-last": packed}.items():
        out, kernels = torch.empty_like(image), ops.available_backends()[:-1]
        for interpolation in INTERPOLATIONS:
            look_up = partial(ops.apply_lut, image, lut, out, interpolation=interpolation)
            jobs = {name: on_backend(name, look_up) for name in kernels}
            jobs |= {"OpenColorIO": opencolorio(image, lut, interpolation), COPY: copy_of(image)}
            race(f"apply_lut(out=), {interpolation}, 3840×2160, {kind}", jobs, "OpenColorIO", rounds)

    def on_grid_sample() -> Tensor:
        return by_grid_sample(planar, model.plan_for(planar).luts).clamp_(0, 1)

    jobs = {"benchkit": lambda: model(planar), "on grid_sample": on_grid_sample, COPY: copy_of(planar)}
    race("lut3d, whole model, 3840×2160, float32", jobs, "on grid_sample", rounds)


def curve_races(photo: Tensor, rounds: int) -> None:
    planar = resized(photo, 3840, 2160)
    plan = benchkit.load("adaint", "fivek").plan_for(planar)
    values = torch.linspace(0, 1, plan.nodes.shape[2]).expand_as(plan.nodes)
    packed = ops.from_float(planar, torch.uint8).contiguous(memory_format=torch.channels_last)
    for kind, image in {"float32 planar": planar, "uint8 channels-last": packed}.items():
        jobs: dict[str, Job] = {
            "LUT alone": partial(ops.apply_lut, image, plan.luts),
            "even curves and LUT": partial(ops.apply_curves, image, plan.nodes, lut=plan.luts),
            "uneven curves and LUT": partial(ops.apply_curves, image, values, plan.nodes, plan.luts),
            "uneven curves alone": partial(ops.apply_curves, image, values, plan.nodes),
        }
        race(f"apply_curves, 3840×2160, {kind}", jobs, "LUT alone", rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    print(describe_environment(torch.device("cpu")), end="\n\n")
    with torch.no_grad():
        lut_races(read_image(options.photo), options.rounds)
        curve_races(read_image(options.photo), options.rounds)
