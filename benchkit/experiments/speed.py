"""The time and memory of methods across resolutions, as records."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch

from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.experiments import speed_trial
from benchkit.experiments.environment import describe_engine, describe_environment
from benchkit.experiments.speed_trial import Trial
from benchkit.imaging.opened import MAX_PIXELS
from benchkit.models.catalog import find_method, methods
from benchkit.models.onnx_files import is_onnx, runtime
from benchkit.models.weights import load_weights
from benchkit.ops import available_backends
from benchkit.progress import printable, track
from benchkit.records.runs import read_evaluations, run_folders
from benchkit.records.speeds import FOLDER, Cost, Outcome, Speed, architecture
from benchkit.storage import digest, folder_name

RESOLUTIONS = ("500x300", "1200x900", "1920x1080", "2500x1200", "3840x2160", "4000x3000", "6000x4000")
SPARE_BYTES = 1 << 29  # A trial is stopped before it takes the machine's last memory, and another program with it.
KILLED = -9


class Subject(NamedTuple):
    method: str
    model: dict[str, Any]
    weights: str | None = None


def parse_resolution(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*[x×*]\s*([0-9]{1,9})\s*", text.lower())
    if not match or not 0 < int(match[1]) * int(match[2]) <= MAX_PIXELS:
        raise UsageError(f"{text!r} is no resolution; write it like 3840x2160, up to {MAX_PIXELS // 10**6} megapixels")
    return int(match[1]), int(match[2])


def subject(method: str, model: dict[str, Any], weights: str | None) -> Subject:
    """Weights bring their own settings. `method` may also be an ONNX file, which has both inside."""
    if is_onnx(method):
        if model or weights:
            raise UsageError(f"{method} has its weights and settings inside; time it without --weights and --set")
        return Subject(method, {})
    card = find_method(method)
    return Subject(
        method, load_weights(card, weights, model).provenance.model if weights else card.essential(model), weights
    )


def scored_subjects(runs: Path, folders: Sequence[Path] = ()) -> list[Subject]:
    """Every built-in model that the leaderboard shows. A record may be anyone's, so no code that it names is run."""
    scored = read_evaluations(folders or run_folders(runs))
    evaluations = [each for each in scored if each.method in methods() and not each.outside_folder]
    if not evaluations:
        raise UsageError(f"{runs} has no scored runs of built-in methods; name a method with --method")
    subjects = (subject(each.method, architecture(each.model), None) for each in evaluations)
    return list({repr(each): each for each in subjects}.values())


def measure_speeds(
    subjects: Sequence[Subject],
    resolutions: Sequence[str],
    device: torch.device,
    runs: Path,
    *,
    backend: str | None = None,
    replay: bool = False,
    photo: Path | None = None,
    seconds: float = 120,
) -> Iterator[Speed]:
    """Measure and record each trial, smallest first. Sizes beyond one that ran out are not tried."""
    sizes = sorted({parse_resolution(text) for text in resolutions or RESOLUTIONS}, key=lambda s: (s[0] * s[1], s))
    if any(is_onnx(each.method) for each in subjects) and (device.type != "cpu" or backend or replay):
        raise UsageError("an ONNX file is timed in ONNX Runtime on the CPU; leave out --device, --backend and --graph")
    choices = available_backends(device)
    backend = choices[0] if backend in (None, device.type) else backend
    if backend not in choices:
        raise unknown(f"{device.type} backend", str(backend), choices)
    if replay and device.type != "cuda":
        raise UsageError("--graph needs a CUDA GPU; leave it out")
    if photo and not photo.is_file():
        raise BenchkitError(f"{photo} is not a file; check the path")
    environment, engine = describe_environment(device), describe_engine()
    shared: dict[str, Any] = {
        "device": str(device),
        "threads": environment.threads,
        "replay": replay,
        "photo": photo,
    }
    trials = [
        Trial(**each._asdict(), **shared, backend=runtime() if is_onnx(each.method) else backend, width=w, height=h)
        for each in subjects
        for w, h in sizes
    ]
    facts = [trial.describe() for trial in trials[:: len(sizes)]]

    outcome: Outcome = "measured"
    for index, trial in enumerate(track(trials, "Timing", len(trials))):
        is_next_of_a_failure = index % len(sizes) and outcome != "measured"
        outcome, cost = ("not tried", None) if is_next_of_a_failure else _in_isolation(trial, seconds)
        parameters, code = facts[index // len(sizes)]
        record = Speed(
            **trial.model_dump(include={"width", "height"}),
            method=printable(Path(trial.method).name) if is_onnx(trial.method) else trial.method,
            code=code,
            model=architecture(trial.model),
            parameters=parameters,
            photo=printable(photo.name) if photo else "skimage.data.coffee",
            outcome=outcome,
            cost=cost,
            environment=environment.model_copy(update={"backend": f"{backend}, graph" if replay else trial.backend}),
            engine=engine,
            by_default=trial.backend == choices[0] and not replay,
        )
        identity = digest([record.method, code, record.model, *record.conditions, record.environment.backend])
        path = runs / FOLDER / f"{folder_name(record.method, identity[:8], f'{trial.width}x{trial.height}')}.json"
        if cost or not path.exists():  # A tighter limit does not unsay a measurement.
            record.save(path)
        yield record


def _in_isolation(trial: Trial, seconds: float) -> tuple[Outcome, Cost | None]:
    with tempfile.TemporaryDirectory() as folder:
        exchange, log = Path(folder, "trial.json"), Path(folder, "log")
        exchange.write_text(trial.model_dump_json(), "utf-8")
        deadline = time.monotonic() + seconds
        command = [sys.executable, "-P", "-m", speed_trial.__name__, str(exchange), str(os.getpid())]
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
            try:
                while process.poll() is None:
                    if time.monotonic() > deadline:
                        return "out of time", None
                    if psutil.virtual_memory().available < SPARE_BYTES:
                        return "out of memory", None
                    time.sleep(0.05)
            finally:
                process.kill()
        if process.returncode in (speed_trial.OUT_OF_MEMORY, KILLED):
            return "out of memory", None
        if process.returncode == speed_trial.TOO_LARGE:
            return "too large", None
        if process.returncode == speed_trial.REFUSED:
            raise BenchkitError(exchange.read_text("utf-8"))
        if process.returncode:
            *_, cause = f"exit status {process.returncode}", *log.read_text(errors="replace").splitlines()
            raise BenchkitError(f"{trial.method} failed at {trial.width}×{trial.height} ({cause}); check the model")
        return "measured", Cost.model_validate_json(exchange.read_bytes())
