"""Contenders take turns within each round, on the same number of threads, so a busy machine slows them alike."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import benchkit
from benchkit import ops
from benchkit.experiments.meters import peak_memory, time_once
from benchkit.imaging.files import read_image
from benchkit.progress import format_bytes
from benchkit.reporting.tables.formats import Table, print_table
from benchkit.reporting.tables.numbers import format_amount

Job = Callable[[], object]
COPY = "plain copy"


def _repeat(job: Job, calls: int) -> None:
    for _ in range(calls):
        job()


def race(
    title: str, jobs: dict[str, Job], peer: str, rounds: int, device: str = "cpu", calls: int = 1
) -> dict[str, float]:
    """The median milliseconds. Several `calls` in a row keep a GPU from waiting for the next launch."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job()  # Warms up, and outlasts the spinning threads of the contender before.
            times[name].append(time_once(partial(_repeat, job, calls), torch.device(device)) / calls)
    median = {name: statistics.median(values) for name, values in times.items()}
    rows = [
        {
            "Contender": name,
            "Median ms": format_amount(median[name]),
            "Range": f"{format_amount(min(values))}–{format_amount(max(values))}",
            "Speed-up": f"{median[peer] / median[name]:.2f}×",
        }
        | ({"Time / copy": f"{median[name] / median[COPY]:.2f}"} if COPY in jobs else {})
        for name, values in times.items()
    ]
    print_table(Table(title, rows, numeric=list(rows[0])[1:]))
    return median


def on_backend(backend: str, function: Callable[..., object], *arguments: object) -> Job:
    return lambda: ops.use_backend(backend)(function)(*arguments)


def copy_of(image: Tensor) -> Job:
    out = torch.empty_like(image)
    return lambda: out.copy_(image)


def resized(photo: Tensor, width: int, height: int) -> Tensor:
    return F.interpolate(ops.to_float(photo[None]), (height, width), mode="bicubic").clamp(0, 1).contiguous()


def model_and_photo(method: str, weights: str, description: str) -> tuple[Any, Tensor, int]:
    """From the command line: the model, an 8-bit photo and the rounds. It prints their peak memory."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(4000, 3000), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    model = benchkit.load(method, weights).to(given.device)
    image = ops.from_float(resized(read_image(given.photo), *given.size), torch.uint8).to(given.device)
    print(f"Peak memory: {format_bytes(peak_memory(lambda: model(image), given.device))}")
    return model, image, given.rounds


def by_grid_sample(image: Tensor, luts: Tensor) -> Tensor:
    """The least that a lookup needs, without the plain twin's care for NaN and layout."""
    positions = image.permute(0, 2, 3, 1)[:, None] * 2 - 1
    return F.grid_sample(luts, positions, padding_mode="border", align_corners=True)[:, :, 0]
