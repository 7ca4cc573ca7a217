"""A row of a leaderboard: the seeds of one configuration, pooled, under a name of its own."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import pandas as pd
from pydantic import Field

from benchkit.metrics.protocols import Scores
from benchkit.progress import without_folders
from benchkit.records.identity import is_edit, shortened
from benchkit.records.runs import NOTHING, Evaluation, Origin
from benchkit.storage import Fields

_AS_RECORDED = {"method", "origin", "code", "training_code", "trained_on", "declared", "parameters"}


class Gap(Fields):
    """PSNR less the leader's. The intervals of all the pairs in a table hold at once, at 95%."""

    mean: float
    low: float
    high: float


class Row(Fields):
    method: str
    label: str
    origin: Origin | Literal["cited"]
    mean: Scores  # Empty if it was scored before there was this protocol.
    parameters: int | None
    rank: int | None = None  # One more than the rows shown to be better.
    rank_worst: int | None = None  # The ranked rows, less those shown to be worse.
    tied: bool = False  # With the leader: neither is shown to be better.
    gap: Gap | None = None
    deviation: dict[str, float] = {}  # Between seeds.
    seeds: list[int] = []
    code: str | None = None
    training_code: str | None = None
    training_seconds: float | None = None  # Only if every seed was trained on the board's first training machine.
    training_times: dict[str, float] = {}  # For each machine, the mean seconds of the seeds trained on it.
    training_steps: int | None = None
    trained_on: str | None = None
    declared: bool = False
    citation: str | None = None
    milliseconds: float | None = None
    megabytes: float | None = None
    pool: list[Evaluation] = Field(default=[], exclude=True)

    @property
    def name(self) -> str:
        return " ".join(f"{self.method} {self.label}".split())

    @property
    def learned(self) -> bool:
        return self.origin != "no training" and not (self.declared and self.trained_on == NOTHING)


def pool_seeds(runs: pd.DataFrame, machines: Sequence[str]) -> Iterator[Row]:
    """`runs` has a line for each evaluation. A metric that any seed lacks has no mean: it would not be the row's."""
    pools = runs.groupby(["pool", runs.means.map(bool)]).ngroup()
    scores = pd.DataFrame([*runs.means], index=runs.index, dtype=float).groupby(pools)
    is_whole = scores.count().eq(scores.size(), axis=0)
    means, deviations = (frame.where(is_whole).to_dict("index") for frame in (scores.mean(), scores.std()))
    times = runs.seconds.groupby([pools, runs.machine]).mean().unstack().to_dict("index")
    for number, members in runs.groupby(pools).indices.items():
        pool, held = [*runs.record.to_numpy()[members]], runs.means.to_numpy()[members]
        seconds = _known(times.get(number, {}))
        yield Row(
            **pool[0].model_dump(include=_AS_RECORDED),
            label=label_of(pool[0]),
            mean={name: _known(means[number]).get(name) for name in held[0] if all(name in each for each in held)},
            deviation=_known(deviations[number]),
            seeds=[each.seed for each in pool if each.seed is not None],
            training_seconds=seconds[machines[0]] if seconds and [*seconds] == machines[:1] else None,
            training_times=seconds,
            training_steps=pool[0].budget and pool[0].budget.steps,
            pool=pool,
        )


def label_of(run: Evaluation) -> str:
    return " ".join([run.name or without_folders(run.label), *_edits(run)]).strip()


def _known(values: dict[Any, float]) -> dict[str, float]:
    return {name: value for name, value in values.items() if not math.isnan(value)}


def _code_marks(run: Evaluation | Row) -> tuple[str, str]:
    return shortened(run.code or "version 1"), f"training {run.training_code or 'version 1'}"


def _edits(run: Evaluation) -> list[str]:
    return [
        mark for mark, code in zip(_code_marks(run), (run.code, run.training_code), strict=True) if is_edit(code or "")
    ]


def told_apart(rows: Sequence[Row]) -> list[Row]:
    """Rows of one name gain the first of these marks in which they differ, and so on until none is left alike."""
    labels, names = pd.Series([row.label for row in rows]), pd.Series([row.name for row in rows])
    marks = pd.DataFrame(
        (
            f"({row.citation or row.origin})",
            *_code_marks(row),
            "" if row.mean else "(not scored)",
            "" if row.rank else "(unranked)",
            row.pool[0].configuration[:6] if row.pool else "",
            f"({number})",
        )
        for number, row in enumerate(rows, 1)
    )
    for _, mark in marks.items():
        ending = (" " + mark).str.rstrip().where(mark.groupby(names).transform("nunique") > 1, "")
        labels, names = labels + ending, names + ending
    return [row.model_copy(update={"label": label.strip()}) for row, label in zip(rows, labels, strict=True)]
