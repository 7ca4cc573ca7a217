"""Times whole models at 4000×3000, in units of one OpenColorIO LUT: `python benchmarks/inference.py PHOTO`."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import skimage.data
import torch
from opencolorio import OPENCOLORIO, opencolorio
from racing import Job, resized
from torch import Tensor

import benchkit
from benchkit import ops
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.meters import peak_memory
from benchkit.imaging.files import read_image
from benchkit.models.catalog import find_method
from benchkit.models.contract import Model
from benchkit.reporting.tables.formats import Table, print_table

PLACED = " at true positions"
NEWER_LUTS = ("seplut", "sablut", "svdlut", "sablut" + PLACED, "svdlut" + PLACED)
METHODS = ("lut3d", "adaint", *NEWER_LUTS, "auto", "hdrnet", "upe", "bilateralops", "neurop", "csrnet")
FLOAT, BYTES = "Float", "8-bit"
TARGETS = {
    FLOAT: {"adaint": 0.9, "bilateralops": 1.3, "neurop": 2.5, "csrnet": 16} | dict.fromkeys(NEWER_LUTS, 0.9),
    BYTES: {"adaint": 0.5, "bilateralops": 1.3, "neurop": 1, "csrnet": 6} | dict.fromkeys(NEWER_LUTS, 0.9),
}
BUSY_TARGET = 3
SIZE, LARGEST = (4000, 3000), (12240, 8160)
PARTS = ("photo", "colourful", "noise", "busy", "memory")
GRAIN = 0.02


@cache
def model_of(name: str) -> Model:
    """With its first released weights, or else fresh ones."""
    torch.manual_seed(0)
    if name.endswith(PLACED):
        return benchkit.load(name.removesuffix(PLACED), true_positions=True, identity_start=True)
    return benchkit.load(name, next(iter(find_method(name).weights), None)).eval()


def as_bytes(image: Tensor) -> Tensor:
    """As a decoder leaves a photo."""
    return ops.from_float(image, torch.uint8).contiguous(memory_format=torch.channels_last)


def content(part: str, photo: Tensor) -> Tensor:
    """Float (1, 3, 3000, 4000). The colourful one has a sensor's grain, which enlarging alone would not give it."""
    noise = torch.rand(1, 3, *SIZE[::-1], generator=torch.Generator().manual_seed(0))
    if part == "colourful":
        astronaut = torch.from_numpy(skimage.data.astronaut()).permute(2, 0, 1)
        return resized(astronaut, *SIZE).add_(noise.sub_(0.5), alpha=2 * GRAIN).clamp_(0, 1)
    return noise if part == "noise" else resized(photo, *SIZE)


def count_colours(image: Tensor) -> int:
    red, green, blue = image[0].int()
    return int(
        torch.zeros(1 << 24, dtype=torch.bool).index_put_([red << 16 | green << 8 | blue], torch.tensor(True)).sum()
    )


def medians(jobs: dict[str, Job], rounds: int, clock: Callable[[], float]) -> dict[str, float]:
    """In milliseconds. The jobs take turns, and the first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            time.sleep(0.02)  # Outlasts the spinning threads of the job before.
            started = clock()
            job()
            times[name].append(1e3 * (clock() - started))
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def calls(methods: list[str], image: Tensor) -> dict[str, Job]:
    return {name: partial(model_of(name), image) for name in methods}


def show(title: str, rows: dict[str, dict[str, str]]) -> None:
    table = [{"Method": name, **row} for name, row in rows.items()]
    print_table(Table(title, table, numeric=list(table[0])[1:]))


def verdict(value: float, target: float | None) -> str:
    return "" if target is None else f"{target} {'met' if value <= target else 'MISSED'}"


def against_opencolorio(part: str, images: dict[str, Tensor], methods: list[str], measure: Callable) -> None:
    rows: dict[str, dict[str, str]] = {name: {} for name in (*methods, OPENCOLORIO)}
    for kind, image in images.items():
        [lut] = model_of("lut3d").plan_for(image).luts
        times = measure(calls(methods, image) | {OPENCOLORIO: opencolorio(image, lut)})
        for name, row in rows.items():
            units = times[name] / times[OPENCOLORIO]
            row |= {f"{kind} ms": f"{times[name]:.0f}", kind: f"{units:.2f}"}
            row |= {f"{kind} target": verdict(units, TARGETS[kind].get(name))} if part == "photo" else {}
    colours = f", {count_colours(images[BYTES]):,} colours in 8 bits" if BYTES in images else ""
    show(f"Whole models, 4000×3000, {part}{colours}", rows)


@contextmanager
def neighbour() -> Iterator[None]:
    """A process that keeps one of our cores busy, and ends with this one."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(process.pid, [max(os.sched_getaffinity(0))])
            yield
        finally:
            process.kill()


def beside_a_neighbour(images: dict[str, Tensor], methods: list[str], measure: Callable) -> None:
    rows: dict[str, dict[str, str]] = {name: {} for name in methods}
    for kind, image in images.items():
        alone = measure(calls(methods, image))
        with neighbour():
            beside = measure(calls(methods, image))
        for name, row in rows.items():
            ratio = beside[name] / alone[name]
            row |= {kind: f"{ratio:.2f}", f"{kind} target": verdict(ratio, BUSY_TARGET)}
    show(f"Times as long with a neighbour on one core, {torch.get_num_threads()} threads", rows)


def working_memory(images: dict[str, Tensor], methods: list[str]) -> None:
    rows: dict[str, dict[str, str]] = {name: {} for name in methods}
    for kind, small in images.items():
        for width, height in (SIZE, LARGEST):
            image = small[:, :, torch.arange(height) % SIZE[1]][..., torch.arange(width) % SIZE[0]]
            image = image.contiguous(memory_format=torch.channels_last if kind == BYTES else torch.contiguous_format)
            for name, job in calls(methods, image).items():
                model_of(name)(small[..., :512, :512])  # What a first call sets up stays, and is not working memory.
                beyond = peak_memory(job, image.device) - image.nbytes
                rows[name][f"{kind}, {width * height / 1e6:.0f} MP"] = f"{beyond / 1e6:.0f}"
    show("MB beyond the input and the output", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--method", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--samples", nargs="+", choices=(FLOAT, BYTES), default=(FLOAT, BYTES), type=str.capitalize)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--backend", choices=ops.available_backends(), default=ops.available_backends()[0])
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; set OMP_NUM_THREADS=1 with it")
    options = parser.parse_args()
    measure = partial(
        medians, rounds=options.rounds, clock=time.process_time if options.cpu_time else time.perf_counter
    )
    with torch.no_grad(), ops.use_backend(options.backend):
        print(describe_environment(torch.device("cpu")), end="\n\n")
        for part in options.part:
            image = content(part, read_image(options.photo))
            images = {kind: as_bytes(image) if kind == BYTES else image for kind in options.samples}
            if part == "busy":
                beside_a_neighbour(images, options.method, measure)
            elif part == "memory":
                working_memory(images, options.method)
            else:
                against_opencolorio(part, images, options.method, measure)
