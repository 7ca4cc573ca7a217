"""Compares released weights as `enhance` uses them, to choose its default: `python benchmarks/defaults.py DATA`."""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

import benchkit
from benchkit.experiments.speed_trial import tiled
from benchkit.imaging.encodings import convert_pixels, luma
from benchkit.imaging.files import read_image
from benchkit.imaging.input_kind import InputKind
from benchkit.metrics.pixelwise import delta_e
from benchkit.models.catalog import methods
from benchkit.ops import from_float, resize, to_float
from benchkit.reporting.tables.formats import Table, to_markdown

UNDER = -1.5  # Stops, of FiveK's darker renderings.
FINISHED = ("exif/Portrait_1.jpg", "heic/zPug_3.heic", "jpeg/sugarshack.mpo", "jpeg/hopper_gray.jpg")
STEP = 3  # Every third row and column is scored.
BLACK = 2 / 255
LONGEST = 640  # Of a photo's sides.


class Pair(NamedTuple):
    input: Tensor
    target: Tensor


def pairs(inputs: Iterable[Path], targets: Path, held: InputKind = InputKind(), exposure: float = 0) -> list[Pair]:  # noqa: B008
    """As 8-bit sRGB photos at this `exposure`."""

    def photo(path: Path) -> Tensor:
        return from_float(
            convert_pixels(to_float(read_image(path))[None], held, InputKind(exposure=exposure)), torch.uint8
        )[0]

    return [Pair(photo(path), read_image(targets / path.name)) for path in sorted(inputs)]


def small(photo: Tensor) -> Tensor:
    scale = min(1, LONGEST / max(photo.shape))
    return from_float(resize(photo[None], (round(scale * photo.shape[1]), round(scale * photo.shape[2]))), torch.uint8)[
        0
    ]


def samples(data: Path) -> dict[str, list[Pair]]:
    dpe, fivek, dark = (data / f"fivek-{name}sample" for name in ("dpe-", "", "dark-"))
    tested = {fivek / "input" / f"{name}.jpg" for name in (fivek / "test.txt").read_text().splitlines()}
    srgb, prophoto = InputKind(exposure=UNDER), InputKind(encoding="prophoto", exposure=UNDER)
    found = {
        "DPE": pairs(dpe.glob("input/*"), dpe / "target"),
        "Test": pairs(tested, fivek / "target", srgb),
        "Dark": pairs(dark.glob("input/*"), dark / "target", prophoto),
        "Seen": pairs({*fivek.glob("input/*")} - tested, fivek / "target", srgb),
        "Under": pairs(tested, fivek / "target") + pairs(dark.glob("input/*"), dark / "target", prophoto, UNDER),
        "LOL": [
            pair for part in sorted(data.glob("lol-sample/*")) for pair in pairs(part.glob("low/*"), part / "high")
        ],
    }
    finished = [pair.target for name in ("DPE", "Test", "Dark") for pair in found[name]]
    finished += [small(read_image(data / "formats" / name)) for name in FINISHED]
    return found | {"Finished": [Pair(photo, photo) for photo in finished]}


def judged(output: Tensor, target: Tensor) -> tuple[float, float]:
    """ΔE, and the share of pixels that are black in the output alone."""
    output, target = (to_float(each[:, ::STEP, ::STEP]).contiguous() for each in (output, target))
    return delta_e(output, target), ((luma(output) < BLACK) & (luma(target) > 4 * BLACK)).float().mean().item()


def row(method: str, weights: str | None, sets: dict[str, list[Pair]], frame: Tensor) -> dict[str, str]:
    enhance = benchkit.enhancer(method, weights, device="cpu")
    scores = {name: [judged(enhance(each.input), each.target) for each in group] for name, group in sets.items()}
    times = []
    for _ in range(4):
        started = time.process_time()
        enhance(frame)
        times.append(time.process_time() - started)
    return {
        "Method": method,
        "Weights": weights or "",
        **{name: f"{fmean(error for error, _ in group):.1f}" for name, group in scores.items()},
        "Worst": f"{max(error for name in ('DPE', 'Test', 'Dark') for error, _ in scores[name]):.0f}",
        "Black": f"{max(black for group in scores.values() for _, black in group):.0%}",
        "ms": f"{1e3 * min(times):.0f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds the samples.")
    parser.add_argument("--method", nargs="+", default=[*methods()])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sets = samples(arguments.data)
    frame = tiled(read_image(arguments.data / "photos/a4739.jpg"), 1920, 1080)
    frame = from_float(frame, torch.uint8).contiguous(memory_format=torch.channels_last)
    candidates = [(name, None) for name in ("identity", "auto") if name in arguments.method] + [
        (method, name)
        for method in arguments.method
        for name, release in methods()[method].weights.items()
        if release.licence != "none stated" and release.input.encoding != "xyz"
    ]
    rows = [row(*candidate, sets, frame) for candidate in candidates]
    counts = ", ".join(f"{name} {len(group)}" for name, group in sets.items())
    print(to_markdown(Table(f"Mean ΔE. Photos: {counts}", rows, [*rows[0]][2:])))
