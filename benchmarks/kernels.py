"""Times the CPU kernels against their peers: `python benchmarks/kernels.py PHOTO`."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import PyOpenColorIO as ocio
import torch
from racing import COPY, Job, by_grid_sample, copy_of, on_backend, race, resized
from torch import Tensor

import benchkit
from benchkit import ops
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.meters import peak_memory
from benchkit.imaging.files import read_image

OPENCOLORIO = "OpenColorIO, trilinear"


def opencolorio(image: Tensor, lut: Tensor) -> Job:
    """It has no threads of its own, so each of ours takes a band of rows. It gets pixels interleaved."""
    transform = ocio.Lut3DTransform(gridSize=lut.shape[-1], interpolation=ocio.INTERP_LINEAR)
    transform.setData(lut.permute(3, 2, 1, 0).numpy().ravel())
    depth = ocio.BIT_DEPTH_UINT8 if image.dtype == torch.uint8 else ocio.BIT_DEPTH_F32
    processor = ocio.Config.CreateRaw().getProcessor(transform)
    processor = processor.getOptimizedCPUProcessor(depth, depth, ocio.OPTIMIZATION_DEFAULT)
    source = np.ascontiguousarray(image[0].permute(1, 2, 0).numpy())
    result, threads = np.empty_like(source), torch.get_num_threads()

    def bands(pixels: np.ndarray) -> list[ocio.PackedImageDesc]:
        return [
            ocio.PackedImageDesc(band, band.shape[1], band.shape[0], 3, depth, *reversed(band.strides))
            for band in np.array_split(pixels, threads)
        ]

    pool, sources, results = ThreadPoolExecutor(threads), bands(source), bands(result)

    def job() -> Tensor:
        list(pool.map(processor.apply, sources, results))
        return torch.from_numpy(result).permute(2, 0, 1)[None]

    gap = (ops.to_float(job()) - ops.to_float(ops.apply_lut(image, lut))).abs().max()
    assert gap < (1.01 / 255 if image.dtype == torch.uint8 else 1e-5), "the contenders compute different pictures"
    return job


def lut_races(photo: Tensor, rounds: int) -> None:
    model, planar = benchkit.load("lut3d", "fivek"), resized(photo, 3840, 2160)
    [lut] = model.plan_for(planar).luts
    packed = ops.from_float(planar, torch.uint8).contiguous(memory_format=torch.channels_last)
    for kind, image in {"float32 planar": planar, "uint8 channels-last": packed}.items():
        out, kernels = torch.empty_like(image), ops.available_backends()[:-1]
        jobs = {name: on_backend(name, ops.apply_lut, image, lut, out) for name in kernels}
        jobs |= {OPENCOLORIO: opencolorio(image, lut), COPY: copy_of(image)}
        race(f"apply_lut(out=), 3840×2160, {kind}", jobs, OPENCOLORIO, rounds)

    def on_grid_sample() -> Tensor:
        return by_grid_sample(planar, model.plan_for(planar).luts).clamp_(0, 1)

    jobs = {"benchkit": lambda: model(planar), "on grid_sample": on_grid_sample, COPY: copy_of(planar)}
    race("lut3d, whole model, 3840×2160, float32", jobs, "on grid_sample", rounds)


def sequential_race(photo: Tensor, rounds: int) -> None:
    image, lut3d = resized(photo, 4000, 3000), benchkit.load("lut3d", "fivek")
    models = {name: benchkit.load(name, "fivek-dark") for name in ("bilateralops", "neurop")}
    jobs = {name: partial(model, image) for name, model in models.items()}
    peers = {OPENCOLORIO: opencolorio(image, lut3d.plan_for(image).luts[0]), COPY: copy_of(image)}
    race("Whole models, 4000×3000, float32", jobs | peers, OPENCOLORIO, rounds)
    for name, job in jobs.items():
        print(f"{name}: {(peak_memory(job, image.device) - image.nbytes) / 1e6:.0f} MB beyond input and output")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    print(describe_environment(torch.device("cpu")), end="\n\n")
    with torch.no_grad():
        lut_races(read_image(options.photo), options.rounds)
        sequential_race(read_image(options.photo), options.rounds)
