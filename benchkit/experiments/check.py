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
from benchkit.data.dataset import open_dataset
from benchkit.data.stored_pictures import identify
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.experiments.run import Job, run
from benchkit.metrics.protocols import METRICS, find_protocol
from benchkit.progress import note
from benchkit.records.runs import Evaluation
from benchkit.records.stored import FORMAT_VERSION, check_version
from benchkit.storage import Fields, digest, write_file
from benchkit.user_toml import invalid, read_toml

DECIMALS = 5

Verdict = Literal["same", "better", "moved", "worse", "missing"]


class GatedRun(Job):
    tolerance: dict[str, NonNegativeFloat] = {}  # In place of the baseline's, for these metrics.
    count: int | None = None  # Of images.
    images: str | None = None  # Their digest, which format 1 lacks.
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
    runs: list[GatedRun] = Field(min_length=1)


class Measured(NamedTuple):
    scores: dict[str, float | None]
    image_count: int | None
    images: str | None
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
    check_version(values.get("format_version"), path)
    try:
        baseline = Baseline.model_validate(values)
    except ValidationError as error:
        raise invalid(error, path, [*Baseline.model_fields, *GatedRun.model_fields]) from None
    find_protocol(baseline.protocol)
    for metric in {
        *baseline.tolerance,
        *(name for each in baseline.runs for name in (*each.tolerance, *each.expected)),
    } - {*METRICS}:
        raise unknown("metric", metric, METRICS)
    for gated in baseline.runs:
        for metric in gated.expected.keys() - (baseline.tolerance | gated.tolerance).keys():
            raise UsageError(f"{path} expects {metric} but has no tolerance for it; add one, or remove that score")
    return baseline


def measure(baseline: Baseline, device: torch.device) -> list[Measured]:
    """Always from the start: a stored training, or stored demo data, would hide a change in the code."""
    if any(gated.dataset == synthetic.NAME for gated in baseline.runs):
        synthetic.prepare_demo()
    results = []
    for gated in baseline.runs:
        note(f"Running {gated}")
        with tempfile.TemporaryDirectory() as runs:
            try:
                evaluation = run(
                    gated, Path(runs), device, download="lpips" in baseline.tolerance | gated.tolerance
                ).evaluation
                if evaluation is None:
                    raise BenchkitError(f"{gated.dataset!r} has no pairs to score")
            except BenchkitError as error:
                results.append(Measured({}, None, None, str(error)))
            else:
                scored = evaluation.scores
                results.append(
                    Measured(
                        scored.protocols[baseline.protocol].mean,
                        len(scored.images),
                        _scored_pictures(evaluation),
                        scored.lpips_missing,
                    )
                )
    return results


def _scored_pictures(evaluation: Evaluation) -> str:
    """By their pixels. The demo's are made anew on purpose, and their rounding may differ between processors."""
    dataset = open_dataset(evaluation.dataset.name)
    pairs = [] if dataset.manifest.synthetic else dataset.divide(evaluation.split)[1]
    pixels = identify(dataset.folder, [file for pair in pairs for file in (pair.input, pair.target)])
    return digest([evaluation.scores.images, pixels])[:12]


def compare(baseline: Baseline, results: Sequence[Measured]) -> list[Finding]:
    findings = []
    for gated, result in zip(baseline.runs, results, strict=True):
        for metric, tolerance in (baseline.tolerance | gated.tolerance).items():
            expected, found = gated.expected.get(metric), result.scores.get(metric)
            verdict: Verdict = "missing"
            reason = None
            if found is None:
                reason = result.problem
            elif expected is None:
                reason = "the baseline has no such score yet; add it with --update"
            elif gated.count not in (None, result.image_count):
                reason = f"{result.image_count} images were scored, and the baseline is of {gated.count}"
            elif gated.images not in (None, result.images):
                reason = "other images were scored than those that the baseline is of"
            elif round(found, DECIMALS) == expected or abs(found - expected) <= tolerance:
                verdict = "same"
            elif (found > expected) == METRICS[metric].higher_is_better:
                verdict = "moved" if baseline.two_sided else "better"
            else:
                verdict = "worse"
            findings.append(
                Finding(
                    run=str(gated),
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
    for table, gated, result in zip(document["runs"], baseline.runs, results, strict=True):
        expected = tomlkit.inline_table()
        for metric in baseline.tolerance | gated.tolerance:
            if (score := result.scores.get(metric)) is None:
                raise BenchkitError(f"{path} is unchanged, as `{gated}` gave no {metric}: {result.problem}")
            if math.isinf(score):
                raise BenchkitError(
                    f"an image of `{gated}` equals its target, so {metric} is infinite; leave it out of `tolerance`"
                )
            expected[metric] = round(score, DECIMALS)
        table.update(count=result.image_count, images=result.images, expected=expected)
    document["format_version"] = FORMAT_VERSION
    write_file(path, tomlkit.dumps(document))
