"""Evaluations, pooled over seeds and ranked."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

import numpy as np
from pydantic import Field

from benchkit.metrics.protocols import METRICS, find_protocol, mean_score
from benchkit.records.runs import DatasetLabel, Evaluation, Origin, Split
from benchkit.records.speeds import Speed, architecture
from benchkit.reporting.published import Cited, cited_scores
from benchkit.reporting.ranking import intervals
from benchkit.reporting.tables.numbers import score_notes
from benchkit.storage import Fields

USUAL_SIZE = (1920, 1080)

Pool = list[Evaluation]  # Trainings that differ only in their seed.


class Gap(Fields):
    """PSNR less the leader's, with its 95% interval over the images."""

    mean: float
    low: float
    high: float


class Row(Fields):
    method: str
    label: str
    origin: Origin | Literal["cited"]
    mean: dict[str, float | None]
    parameters: int | None
    rank: int | None = None
    tied: bool = False  # With the leader.
    gap: Gap | None = None
    deviation: dict[str, float] = {}  # Between seeds.
    seeds: list[int] = []
    training_seconds: float | None = None
    training_steps: int | None = None
    trained_on: str | None = None
    citation: str | None = None
    milliseconds: float | None = None
    megabytes: float | None = None
    pool: Pool = Field(default=[], exclude=True)

    @property
    def name(self) -> str:
        return f"{self.method} {self.label}".strip()


class Board(Fields):
    """Rows that may be compared: the same images, scored the same way, and timed on the same machine."""

    dataset: DatasetLabel
    split: Split
    protocol: str
    protocol_version: int
    count: int
    timed_on: str | None
    rows: list[Row]
    notes: list[str]

    @property
    def title(self) -> str:
        return (
            f"{self.dataset} {self.dataset.fingerprint[:8]}: {self.count} {self.split} pairs, {self.protocol} protocol"
        )

    @property
    def ranked(self) -> list[Row]:
        return [row for row in self.rows if row.rank]


def build_boards(evaluations: Sequence[Evaluation], protocol: str | None, speeds: Sequence[Speed] = ()) -> list[Board]:
    """Without a `protocol`, each dataset gets that of its published table, or else the standard one."""
    if protocol:
        find_protocol(protocol)

    def comparable(evaluation: Evaluation) -> tuple[str, str, str, int]:
        cited = cited_scores(evaluation.dataset.published_as) if evaluation.split == "test" else []
        name = protocol or (cited and cited[0].protocol) or "standard"
        return evaluation.dataset.fingerprint, evaluation.split, name, evaluation.scores.protocols[name].version

    groups = groupby(sorted(evaluations, key=comparable), comparable)
    boards = [_board(list(group), name, speeds) for (_, _, name, _), group in groups]
    return sorted(boards, key=lambda board: (board.dataset.name, board.split))


def _board(evaluations: Sequence[Evaluation], protocol: str, speeds: Sequence[Speed]) -> Board:
    # By seed, so that a copied run folder does not count twice.
    pools: dict[tuple[bool, str], dict[int | None, Evaluation]] = {}
    for evaluation in evaluations:
        pools.setdefault((evaluation.ranked, evaluation.configuration), {})[evaluation.seed] = evaluation
    timed_on, timed = _comparable_speeds(speeds, evaluations)
    rows = sorted((_row(list(pool.values()), protocol, timed) for pool in pools.values()), key=_worse)
    rows = _told_apart(rows)
    ranked = _rank([row for row in rows if row.pool[0].ranked], protocol)
    first = evaluations[0]
    cited = cited_scores(first.dataset.published_as) if first.split == "test" else []
    beside = [_cited_row(each) for each in cited if each.protocol == protocol]
    return Board(
        dataset=first.dataset,
        split=first.split,
        protocol=protocol,
        protocol_version=first.scores.protocols[protocol].version,
        count=len(first.scores.images),
        timed_on=timed_on,
        rows=[
            *(sorted([*ranked, *beside], key=_worse) if beside else ranked),
            *(row for row in rows if not row.pool[0].ranked),
        ],
        notes=list(
            dict.fromkeys(
                note for each in evaluations for note in score_notes(each.scores, protocol, len(evaluations) > 1)
            )
        ),
    )


def _told_apart(rows: Sequence[Row]) -> list[Row]:
    """Other code or other training data can give two rows one name. Each then gains the start of its digest."""
    names = Counter(row.name for row in rows)
    labels = (
        f"{row.label} {row.pool[0].configuration[:6]}".strip() if names[row.name] > 1 else row.label for row in rows
    )
    return [row.model_copy(update={"label": label}) for row, label in zip(rows, labels, strict=True)]


def _worse(row: Row) -> float:
    return -(row.mean["psnr"] or 0)


def _model(record: Evaluation | Speed) -> str:
    return repr([record.method, record.code, architecture(record.model)])


def _comparable_speeds(speeds: Sequence[Speed], evaluations: Sequence[Evaluation]) -> tuple[str | None, list[Speed]]:
    """Those of the one machine and size that cover the most of these models."""
    models = {_model(each) for each in evaluations}
    useful = [each for each in speeds if each.by_default and each.cost and _model(each) in models]
    counts = Counter((each.environment.machine, each.width, each.height) for each in useful)
    if not counts:
        return None, []
    best = machine, width, height = max(counts, key=lambda key: (counts[key], key[1:] == USUAL_SIZE, key[1] * key[2]))
    return f"{width}×{height} on {machine}", [s for s in useful if (s.environment.machine, s.width, s.height) == best]


def _row(pool: Pool, protocol: str, speeds: Sequence[Speed]) -> Row:
    first = pool[0]
    scores = {metric: [member.scores.protocols[protocol].mean[metric] for member in pool] for metric in METRICS}
    finite = {metric: [v for v in values if v is not None and math.isfinite(v)] for metric, values in scores.items()}
    is_ours = first.origin != "outside outputs"
    cost = next((s.cost for s in speeds if is_ours and _model(s) == _model(first)), None)
    return Row(
        **first.model_dump(include={"method", "label", "origin", "trained_on", "parameters"}),
        mean={metric: mean_score(values) for metric, values in scores.items()},
        deviation={
            metric: statistics.stdev(values) for metric, values in finite.items() if len(values) == len(pool) > 1
        },
        seeds=sorted(member.seed for member in pool if member.seed is not None),
        training_seconds=mean_score([member.budget.seconds if member.budget else None for member in pool]),
        training_steps=first.budget.steps if first.budget else None,
        milliseconds=cost.milliseconds.median if cost else None,
        megabytes=cost.peak_bytes / 1e6 if cost else None,
        pool=pool,
    )


def _cited_row(cited: Cited) -> Row:
    return Row(
        method=cited.method,
        label=cited.variant,
        origin="cited",
        mean=cited.scores,
        parameters=cited.parameters,
        citation=cited.source,
    )


def _rank(rows: Sequence[Row], protocol: str) -> list[Row]:
    """Best first. Those that the images cannot tell from the leader share its rank."""
    if not rows:
        return []
    psnrs = np.array(
        [np.array([each.scores.protocols[protocol].per_image["psnr"] for each in row.pool]).mean(0) for row in rows]
    )
    # One unedited pair would otherwise make a leader of returning the input.
    if (finite := np.isfinite(psnrs).all(0)).any():
        psnrs = psnrs[:, finite]
    order = np.argsort(-psnrs.mean(1), kind="stable")
    rows, psnrs = [rows[index] for index in order], psnrs[order]
    with np.errstate(invalid="ignore"):
        differences = psnrs - psnrs[0]
    gaps = [
        None if np.isnan(low) else Gap(mean=row.mean(), low=low, high=high)
        for row, (low, high) in zip(differences, intervals(differences), strict=True)
    ]
    scores = psnrs.mean(1).tolist()
    tied = [gap.high >= 0 if gap else score == scores[0] for gap, score in zip(gaps, scores, strict=True)]
    # A row's rank is one more than the rows that stand above it, and the tied ones all do.
    behind = [score for score, level in zip(scores, tied, strict=True) if not level]
    return [
        row.model_copy(
            update={
                "rank": 1 if level else sum(tied) + behind.index(score) + 1,
                "tied": level and sum(tied) > 1,
                "gap": None if row is rows[0] else gap,
            }
        )
        for row, score, gap, level in zip(rows, scores, gaps, tied, strict=True)
    ]
