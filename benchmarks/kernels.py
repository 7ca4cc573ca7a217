"""Times benchkit's CPU kernels against their peers: `python benchmarks/kernels.py PHOTO`.

Contenders take turns within each round, on the same number of threads, so a busy machine slows them alike.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import PyOpenColorIO as ocio
import torch
from torch import Tensor
from torch.nn import functional as F

import benchkit
from benchkit import ops
from benchkit.experiments.environment import describe_environment
from benchkit.imaging.files import read_image
from benchkit.reporting.tables import Table, print_table

Job = Callable[[], object]
COPY, OPENCOLORIO = "plain copy", "OpenColorIO, trilinear"


def race(title: str, jobs: dict[str, Job], peer: str, rounds: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job()  # Warms up, and outlasts the spinning threads of the contender before.
            started = time.perf_counter()
            job()
            times[name].append(1e3 * (time.perf_counter() - started))
    median = {name: statistics.median(values) for name, values in times.items()}
    rows = [
        {
            "Contender": name,
            "Median ms": f"{median[name]:.1f}",
            "Range": f"{min(values):.1f}–{max(values):.1f}",
            "Speed-up": f"{median[peer] / median[name]:.2f}×",
            "Time / copy": f"{median[name] / median[COPY]:.2f}",
        }
        for name, values in times.items()
    ]
    print_table(Table(title, rows, numeric=list(rows[0])[1:]))


def on_backend(backend: str, function: Callable[..., object], *arguments: object) -> Job:
    return lambda: ops.use_backend(backend)(function)(*arguments)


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


def copy_of(image: Tensor) -> Job:
    out = torch.empty_like(image)
    return lambda: out.copy_(image)


def resized(photo: Tensor, width: int, height: int) -> Tensor:
    return F.interpolate(ops.to_float(photo[None]), (height, width), mode="bicubic").clamp(0, 1).contiguous()


def lut_races(photo: Tensor, rounds: int) -> None:
    model, planar = benchkit.load("lut3d", "fivek"), resized(photo, 3840, 2160)
    [lut] = model.plan(model.thumbnail(planar)).luts
    packed = ops.from_float(planar, torch.uint8).contiguous(memory_format=torch.channels_last)
    for kind, image in {"float32 planar": planar, "uint8 channels-last": packed}.items():
        out, kernels = torch.empty_like(image), ops.available_backends()[:-1]
        jobs = {name: on_backend(name, ops.apply_lut, image, lut, out) for name in kernels}
        jobs |= {OPENCOLORIO: opencolorio(image, lut), COPY: copy_of(image)}
        race(f"apply_lut(out=), 3840×2160, {kind}", jobs, OPENCOLORIO, rounds)

    def on_grid_sample() -> Tensor:
        """The least that the model needs, without the plain twin's care for NaN and layout."""
        luts, positions = model.plan(model.thumbnail(planar)).luts, planar.permute(0, 2, 3, 1)[:, None] * 2 - 1
        return F.grid_sample(luts, positions, padding_mode="border", align_corners=True)[:, :, 0].clamp_(0, 1)

    jobs = {"benchkit": lambda: model(planar), "on grid_sample": on_grid_sample, COPY: copy_of(planar)}
    race("lut3d, whole model, 3840×2160, float32", jobs, "on grid_sample", rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    print(describe_environment(torch.device("cpu")), end="\n\n")
    with torch.no_grad():
        lut_races(read_image(options.photo), options.rounds)
