"""The regression gate: run what a baseline file describes, and compare with the scores that it holds."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import tomlkit
import torch
from pydantic import ConfigDict, Field, FiniteFloat, NonNegativeFloat, ValidationError

from benchkit.data import synthetic
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.experiments.run import Job, run
from benchkit.metrics.protocols import METRICS, find_protocol
from benchkit.progress import note
from benchkit.storage import Fields, write_file
from benchkit.user_toml import invalid, read_toml

FORMAT_VERSION = 1
DECIMALS = 5

Verdict = Literal["same", "better", "moved", "worse", "missing"]


class Entry(Job):
    tolerance: dict[str, NonNegativeFloat] = {}  # In place of the baseline's, for these metrics.
    count: int | None = None  # Of images.
    expected: dict[str, FiniteFloat] = {}


class Baseline(Fields):
    model_config = ConfigDict(extra="forbid")

    format_version: int = FORMAT_VERSION
    protocol: str = "standard"
    device: str = "cpu"  # A GPU adds in no fixed order, so its trainings do not repeat.
    prepare: list[str] = []  # Arguments of `benchkit prepare`.
    two_sided: bool = False  # Whether a better score fails too.
    tolerance: dict[str, NonNegativeFloat] = Field(  # It also chooses the metrics.
        default={"psnr": 0.05, "ssim": 0.002, "delta_e": 0.05, "delta_e2000": 0.05}, min_length=1
    )
    runs: list[Entry] = Field(min_length=1)


class Measured(NamedTuple):
    scores: dict[str, float | None]
    images: int | None
    problem: str | None  # Why a score is absent.


class Finding(Fields):
    run: str
    metric: str
    expected: float | None
    found: float | None
    tolerance: float
    verdict: Verdict
    reason: str | None

    @property
    def passes(self) -> bool:
        return self.verdict in ("same", "better")


def read_baseline(path: Path) -> Baseline:
    if not path.is_file():
        raise BenchkitError(
            f"there is no {path}; write a [[runs]] table with a method and a dataset in it, then --update"
        )
    values = read_toml(path)
    if isinstance(version := values.get("format_version"), int) and version > FORMAT_VERSION:
        raise BenchkitError(f"{path} was written by a newer benchkit; upgrade to open it")
    try:
        baseline = Baseline.model_validate(values)
    except ValidationError as error:
        raise invalid(error, path, [*Baseline.model_fields, *Entry.model_fields]) from None
    find_protocol(baseline.protocol)
    for metric in {
        *baseline.tolerance,
        *(name for each in baseline.runs for name in (*each.tolerance, *each.expected)),
    } - {*METRICS}:
        raise unknown("metric", metric, METRICS)
    for entry in baseline.runs:
        for metric in entry.expected.keys() - (baseline.tolerance | entry.tolerance).keys():
            raise UsageError(f"{path} expects {metric} but has no tolerance for it; add one, or remove that score")
    return baseline


def measure(baseline: Baseline, device: torch.device) -> list[Measured]:
    """Always from the start: a stored training, or stored demo data, would hide a change in the code."""
    if any(entry.dataset == synthetic.NAME for entry in baseline.runs):
        synthetic.prepare_demo()
    results = []
    for entry in baseline.runs:
        note(f"Running {entry}")
        with tempfile.TemporaryDirectory() as runs:
            try:
                evaluation = run(
                    entry, Path(runs), device, download="lpips" in baseline.tolerance | entry.tolerance
                ).evaluation
                if evaluation is None:
                    raise BenchkitError(f"{entry.dataset!r} has no pairs to score")
            except BenchkitError as error:
                results.append(Measured({}, None, str(error)))
            else:
                scored = evaluation.scores
                results.append(
                    Measured(scored.protocols[baseline.protocol].mean, len(scored.images), scored.lpips_missing)
                )
    return results


def compare(baseline: Baseline, results: Sequence[Measured]) -> list[Finding]:
    findings = []
    for entry, result in zip(baseline.runs, results, strict=True):
        for metric, tolerance in (baseline.tolerance | entry.tolerance).items():
            expected, found = entry.expected.get(metric), result.scores.get(metric)
            verdict: Verdict = "missing"
            reason = None
            if found is None:
                reason = result.problem
            elif expected is None:
                reason = "the baseline has no such score yet; add it with --update"
            elif entry.count not in (None, result.images):
                reason = f"{result.images} images were scored, and the baseline is of {entry.count}"
            elif round(found, DECIMALS) == expected or abs(found - expected) <= tolerance:
                verdict = "same"
            elif (found > expected) == METRICS[metric].higher_is_better:
                verdict = "moved" if baseline.two_sided else "better"
            else:
                verdict = "worse"
            findings.append(
                Finding(
                    run=str(entry),
                    metric=metric,
                    expected=expected,
                    found=found,
                    tolerance=tolerance,
                    verdict=verdict,
                    reason=reason,
                )
            )
    return findings


def update(path: Path, baseline: Baseline, results: Sequence[Measured]) -> None:
    """Write the new scores in, keeping the file's comments and layout. All of them, or none."""
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    for table, entry, result in zip(document["runs"], baseline.runs, results, strict=True):
        expected = tomlkit.inline_table()
        for metric in baseline.tolerance | entry.tolerance:
            if (score := result.scores.get(metric)) is None:
                raise BenchkitError(f"{path} is unchanged, as `{entry}` gave no {metric}: {result.problem}")
            if math.isinf(score):
                raise BenchkitError(
                    f"an image of `{entry}` equals its target, so {metric} is infinite; leave it out of `tolerance`"
                )
            expected[metric] = round(score, DECIMALS)
        table.update(count=result.images, expected=expected)
    document["format_version"] = FORMAT_VERSION
    write_file(path, tomlkit.dumps(document))
