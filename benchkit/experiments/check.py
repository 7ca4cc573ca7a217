"""The regression gate: run what a baseline file describes, and compare with the scores that it holds."""

import math
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import tomlkit
import torch
from pydantic import ConfigDict, Field, FiniteFloat, NonNegativeFloat, ValidationError

from benchkit.data import synthetic
from benchkit.data.dataset import open_dataset
from benchkit.data.stored_pictures import identify
from benchkit.errors import BenchkitError, UsageError
from benchkit.experiments.relative_cost import relative_cost
from benchkit.experiments.run import Job, find, run
from benchkit.experiments.scoring import as_scored, metrics_for
from benchkit.experiments.speed import parse_resolution
from benchkit.metrics.choice import find_metric
from benchkit.metrics.protocols import PORTRAITS, find_protocol
from benchkit.models.catalog import find_method
from benchkit.models.weights import load_weights
from benchkit.progress import note
from benchkit.records.lookup import trainings_of
from benchkit.records.renamed import rename_in_baseline
from benchkit.records.runs import Evaluation
from benchkit.records.stored import FORMAT_VERSION, check_version
from benchkit.storage import Fields, digest, write_file
from benchkit.user_toml import invalid, read_toml
from benchkit.users import blamed

DECIMALS = 5
USUAL_TOLERANCE = {"psnr": 0.05, "ssim": 0.002, "delta_e": 0.05, "delta_e2000": 0.05, "lpips": 0.002, "niqe": 0.05}
USUAL_TOLERANCE |= dict.fromkeys(PORTRAITS, 0.05)
COSTS = ("time", "memory")
USUAL_COST = {"time": 3, "memory": 2}  # For a new baseline.
COST_SLACK = 0.25  # Of the reference. It keeps a model that costs next to nothing from failing by noise.

Growth = dict[Literal["time", "memory"], Annotated[FiniteFloat, Field(ge=1)]]  # By what factor each may grow.

Verdict = Literal["same", "better", "moved", "worse", "missing"]


class GatedRun(Job):
    tolerance: dict[str, NonNegativeFloat] = {}  # In place of the baseline's, for these metrics.
    cost: Growth | None = None  # In place of the baseline's.
    timed_at: str | None = None  # The `cost_size` that the expected costs are of.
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
    tolerance: dict[str, NonNegativeFloat] = Field(  # It also chooses the metrics, unless `metrics` does.
        default={name: USUAL_TOLERANCE[name] for name in ("psnr", "ssim", "delta_e", "delta_e2000")}, min_length=1
    )
    metrics: tuple[str, ...] = ()  # For the runs that name none.
    cost: Growth = {}
    cost_size: str = "512x512"
    runs: list[GatedRun] = Field(min_length=1)

    def gated_metrics(self, gated: GatedRun, possible: Collection[str] = ()) -> list[str]:
        """If it chooses none, those of masks and groups count too, where they are expected or `possible`."""
        more = (
            [] if "tolerance" in self.model_fields_set else [n for n in PORTRAITS if n in {*gated.expected, *possible}]
        )
        return [*dict.fromkeys(gated.metrics or self.metrics or [*self.tolerance, *gated.tolerance, *more])]

    def tolerances(self, gated: GatedRun, possible: Collection[str] = ()) -> dict[str, float]:
        known = USUAL_TOLERANCE | self.tolerance | gated.tolerance
        return {name: known[name] for name in self.gated_metrics(gated, possible) if name in known}

    def growth(self, gated: GatedRun) -> dict[str, float]:
        return {str(name): factor for name, factor in (self.cost if gated.cost is None else gated.cost).items()}

    @property
    def is_new(self) -> bool:
        """Never updated, and silent on cost."""
        return "cost" not in self.model_fields_set and not any(each.expected for each in self.runs)


class Measured(NamedTuple):
    scores: dict[str, float | None]
    image_count: int | None
    images: str | None
    problem: str | None  # Why a score is absent.
    costs: dict[str, float] = {}
    cost_problem: str | None = None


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
    rename_in_baseline(values)
    try:
        baseline = Baseline.model_validate(values)
    except ValidationError as error:
        raise invalid(error, path, [*Baseline.model_fields, *GatedRun.model_fields]) from None
    find_protocol(baseline.protocol)
    parse_resolution(baseline.cost_size)
    for cost in {*COSTS} & {*baseline.tolerance, *(name for each in baseline.runs for name in each.tolerance)}:
        raise UsageError(f"{path}: {cost} has no tolerance but a factor; write it like cost = {{ {cost} = 3 }}")
    named = {name for each in baseline.runs for name in (*each.metrics, *each.tolerance, *each.expected)}
    for metric in sorted({*baseline.metrics, *baseline.tolerance, *named} - {*COSTS}):
        find_metric(metric)
    stated = {*baseline.tolerance} if "tolerance" in baseline.model_fields_set else set()
    for metric in stated - {name for each in baseline.runs for name in baseline.gated_metrics(each)}:
        raise UsageError(f"{path} has a tolerance for {metric}, which no `metrics` lists; add it there, or remove it")
    for gated in baseline.runs:
        for metric in {*baseline.gated_metrics(gated)} - baseline.tolerances(gated).keys():
            raise UsageError(f'{path} has no tolerance for {metric}; add one, like tolerance = {{ "{metric}" = 0.01 }}')
        for metric in {*gated.tolerance, *gated.expected} - {*baseline.gated_metrics(gated), *COSTS}:
            if gated.metrics or baseline.metrics:
                raise UsageError(f"{path} gates {metric}, which `metrics` leaves out; add it there, or remove it")
            raise UsageError(f"{path} expects {metric} but has no tolerance for it; add one, or remove that score")
        for cost in gated.expected.keys() & {*COSTS} - baseline.growth(gated).keys():
            raise UsageError(f"{path} expects {cost} but has no `cost` for it; add one, or remove it from `expected`")
    return baseline.model_copy(update={"cost": USUAL_COST}) if baseline.is_new else baseline


def measure(baseline: Baseline, device: torch.device) -> list[Measured]:
    """Always from the start: a stored training, or stored demo data, would hide a change in the code."""
    if any(gated.dataset == synthetic.NAME for gated in baseline.runs):
        synthetic.prepare_demo()
    results = []
    for gated in baseline.runs:
        note(f"Running {gated}")
        with tempfile.TemporaryDirectory() as runs:
            try:
                possible = metrics_for((), open_dataset(gated.dataset)) if gated.dataset else {}
                job = gated.model_copy(update={"metrics": tuple(baseline.gated_metrics(gated, possible))})
                evaluation = run(job, Path(runs), device).evaluation
                if evaluation is None:
                    raise BenchkitError(f"{gated.dataset!r} has no pairs to score")
            except BenchkitError as error:
                results.append(Measured({}, None, None, str(error), {}, str(error)))
            else:
                scored = evaluation.scores
                results.append(
                    Measured(
                        scored.protocols[baseline.protocol].mean,
                        len(scored.images),
                        _scored_pictures(evaluation),
                        scored.lpips_missing or "it has no value for some picture",
                        *_costs(baseline, gated, evaluation.folder, device),
                    )
                )
    return results


def _costs(
    baseline: Baseline, gated: GatedRun, folder: Path, device: torch.device
) -> tuple[dict[str, float], str | None]:
    """Of the model that was scored, or else why there are none."""
    if not baseline.growth(gated):
        return {}, None
    try:
        trained = trainings_of(folder)
        model = load_weights(find_method(gated.method), trained[0]) if trained else find(gated, folder.parent)[0]
        with blamed(gated.method, always=False):
            costs = relative_cost(model.module, *parse_resolution(baseline.cost_size), device)
    except BenchkitError as error:
        return {}, f"at {baseline.cost_size}, {error}; or set another `cost_size`, or `cost = {{}}`"
    note("It takes {time:.2f} times the reference's time, and {memory:.2f} times its memory.".format(**costs))
    return costs, None


def _scored_pictures(evaluation: Evaluation) -> str:
    """By their pixels. The demo's are made anew on purpose, and their rounding may differ between processors."""
    dataset, _ = as_scored(open_dataset(evaluation.dataset.name), evaluation.split)
    pairs = [] if dataset.manifest.synthetic else dataset.divide(evaluation.split)[1]
    pixels = identify(dataset.folder, [file for pair in pairs for file in pair.files().values()])
    return digest([evaluation.scores.images, pixels, *evaluation.scores.group_names])[:12]


def compare(baseline: Baseline, results: Sequence[Measured]) -> list[Finding]:
    findings = []
    for gated, result in zip(baseline.runs, results, strict=True):
        for metric, tolerance in baseline.tolerances(gated).items():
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
            elif (higher_is_better := find_metric(metric).higher_is_better) is None:
                verdict, reason = "moved", f"{metric} has no higher_is_better, so a move either way fails"
            elif (found > expected) == higher_is_better:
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
        findings += _compare_costs(baseline, gated, result)
    return findings


def _compare_costs(baseline: Baseline, gated: GatedRun, result: Measured) -> Iterator[Finding]:
    """Costing less never fails, even a two-sided gate: another machine is reason enough."""
    for cost, factor in baseline.growth(gated).items():
        expected, found = gated.expected.get(cost), result.costs.get(cost)
        tolerance = (factor - 1) * (expected or 0) + COST_SLACK
        verdict: Verdict = "missing"
        reason: str | None = f"{cost} is a ratio to a reference that was measured beside it"
        if found is None:
            reason = result.cost_problem
        elif expected is None:
            reason = f"the baseline has no {cost} yet; add it with --update"
        elif gated.timed_at not in (None, baseline.cost_size):
            reason = f"the baseline's costs are of {gated.timed_at}, not {baseline.cost_size}; renew them with --update"
        elif found > expected + tolerance:
            verdict = "worse"
        elif expected > factor * found + COST_SLACK:
            verdict = "better"
        else:
            verdict, reason = "same", None
        yield Finding(
            run=str(gated),
            metric=cost,
            expected=expected,
            found=found,
            tolerance=round(tolerance, DECIMALS),
            verdict=verdict,
            reason=reason,
        )


def tally(findings: Sequence[Finding]) -> str:
    scores = [each.verdict == "same" for each in findings if each.metric not in COSTS]
    grown = " and ".join(sorted({each.metric for each in findings if each.metric in COSTS and not each.passes}))
    return f"{sum(scores)} of {len(scores)} scores are within their tolerance{grown and f', but not the {grown}'}."


def update(path: Path, baseline: Baseline, results: Sequence[Measured]) -> None:
    """Write the new scores in, keeping the file's comments and layout. All of them, or none."""
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    rename_in_baseline(document)
    for table, gated, result in zip(document["runs"], baseline.runs, results, strict=True):
        expected = tomlkit.inline_table()
        for metric in baseline.tolerances(gated, result.scores):
            if (score := result.scores.get(metric)) is None:
                raise BenchkitError(f"{path} is unchanged, as `{gated}` gave no {metric}: {result.problem}")
            if math.isinf(score):
                raise BenchkitError(
                    f"an image of `{gated}` equals its target, so {metric} is infinite; leave it out of `tolerance`"
                )
            expected[metric] = round(score, DECIMALS)
        for cost in baseline.growth(gated):
            if cost not in result.costs:
                raise BenchkitError(f"{path} is unchanged, as `{gated}` gave no {cost}: {result.cost_problem}")
            expected[cost], table["timed_at"] = round(result.costs[cost], 2), baseline.cost_size
        table.update(count=result.image_count, images=result.images, expected=expected)
    if baseline.cost and "cost" not in document:
        document["cost"] = usual = tomlkit.inline_table()
        usual.update(baseline.cost)
    document["format_version"] = FORMAT_VERSION
    write_file(path, tomlkit.dumps(document))
