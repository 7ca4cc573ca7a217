"""Evaluations, sorted into boards of what may be compared, pooled over seeds and ranked."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from benchkit.metrics.protocols import PROTOCOLS, Scores, find_protocol
from benchkit.progress import note, printable
from benchkit.records.identity import shortened
from benchkit.records.runs import DatasetLabel, Evaluation, Split
from benchkit.records.speeds import Speed
from benchkit.reporting.published import Cited, cited_scores
from benchkit.reporting.rows import Row, pool_seeds, told_apart
from benchkit.reporting.standings import known_groups, rank_rows
from benchkit.reporting.timings import comparable_costs, model_key
from benchkit.storage import Fields, digest, folder_name

# Seeds are pooled only if they agree in all of these.
POOLED = {"method", "origin", "configuration", "code", "training_code", "training_fingerprint", "declared", "ranked"}


class Board(Fields):
    """Rows that may be compared: the same images, scored the same way, and timed alike."""

    dataset: DatasetLabel
    split: Split
    protocol: str
    protocol_version: int
    images: str  # The digest of their names.
    edition: str  # What sets it apart from other boards of this dataset, split and protocol, if there are any.
    count: int
    overlap: int | None
    has_targets: bool = True
    timed_on: str | None
    training_machines: list[str]  # The most used first.
    rows: list[Row]
    notes: list[str]  # On what the ranks rest on.

    @property
    def scope(self) -> str:
        overlap = f" ({self.overlap} overlap training)" if self.overlap else ""
        what = ("pairs (all)" if self.split == "all" else f"{self.split} pairs") if self.has_targets else self.inputs
        return f"{self.count} {what}{overlap}, {self.protocol} protocol, {self.edition}".rstrip(", ")

    @property
    def inputs(self) -> str:
        """What was scored, where there are no targets."""
        return "photos" if self.split == "test" else "training inputs"

    @property
    def title(self) -> str:
        return f"{self.dataset} {self.dataset.fingerprint[:8]}: {self.scope}"

    def file_stem(self, kind: str) -> str:
        parts = kind, self.dataset.name, self.dataset.fingerprint[:8], self.split, self.protocol, self.edition
        return folder_name(*filter(None, parts))

    @property
    def ranked(self) -> list[Row]:
        return [row for row in self.rows if row.rank]

    @property
    def scored(self) -> list[Row]:
        return [row for row in self.rows if row.pool and row.mean]

    def is_fair(self, row: Row) -> bool:
        """Whether it cannot have learned from the scored pictures, or did so only as the published split has it."""
        return _is_fair(row, self.overlap, self.dataset)


def _is_fair(row: Row, overlap: int | None, dataset: DatasetLabel) -> bool:
    return row.pool[0].ranked and not (overlap and row.learned and not dataset.published_split)


def build_boards(evaluations: Sequence[Evaluation], protocol: str | None, speeds: Sequence[Speed] = ()) -> list[Board]:
    """Without a `protocol`, each dataset gets that of its published table, or else the standard one."""
    if protocol:
        find_protocol(protocol)
    if not evaluations:
        return []
    runs = _one_of_each_seed(pd.DataFrame(_describe(each, protocol) for each in evaluations))
    kind = ["fingerprint", "split", "protocol", "code"]
    # A run that lacks the protocol is listed with the newest scores of its images.
    newest = runs.groupby([*kind, "images"]).version.transform("max")
    runs["version"] = runs.version.fillna(newest).fillna(runs.protocol.map(lambda name: PROTOCOLS[name].version))
    boards = []
    for (*_, code), kin in runs.groupby(kind):
        edited = f"metrics {code}" if code else ""
        for _, same in kin.groupby(["images", "version"]):
            marks = {"images": same.images.iloc[0][:6], "version": f"{same.version.iloc[0]:.0f}"}
            edition = ", ".join(f"{column} {mark}" for column, mark in marks.items() if kin[column].nunique() > 1)
            boards.append(_board(same, f"{edition}, {edited}".strip(", "), speeds))
    return sorted(boards, key=lambda board: (board.dataset.name, board.split))


def pool_key(run: Evaluation) -> str:
    return digest([run.model_dump(include=POOLED), run.declared and run.trained_on])


def _cited(run: Evaluation) -> list[Cited]:
    return cited_scores(run.dataset.published_as) if run.split == "test" else []


def _cited_row(cited: Cited) -> Row:
    facts = cited.model_dump(include={"method", "parameters"})
    return Row(**facts, label=cited.variant, origin="cited", mean=cited.scores, citation=cited.source)


def _describe(run: Evaluation, protocol: str | None) -> dict[str, Any]:
    cited = _cited(run)
    protocol = protocol or (cited and cited[0].protocol) or "standard"
    scores = run.scores.protocols.get(protocol)
    return {
        "record": run,
        "fingerprint": run.dataset.fingerprint,
        "split": run.split,
        "protocol": protocol,
        "code": run.scores.code or "",
        "version": scores.version if scores else math.nan,
        "images": digest(sorted(run.scores.images)),
        "pool": pool_key(run),
        "seed": run.seed,
        "means": scores.mean if scores else {},
        "preference": (run.format_version, sum(v is not None for v in scores.mean.values()) if scores else 0),
        "folder": printable(run.folder),
        "machine": run.budget and (" and ".join(sorted({*run.budget.machines})) or "an unrecorded machine"),
        "seconds": run.budget.seconds if run.budget else math.nan,
    }


def _one_of_each_seed(runs: pd.DataFrame) -> pd.DataFrame:
    """A copied run must not count twice. Sorting makes all that follows independent of the order given."""
    same = ["fingerprint", "split", "protocol", "code", "images", "pool", "seed"]
    runs = runs.sort_values([*same, "preference", "folder"], ignore_index=True)
    scored = runs.groupby(same, dropna=False).version.transform("count") > 0
    runs = runs[runs.version.notna() | ~scored]
    for _, copies in runs[runs.duplicated([*same, "version"], keep=False)].groupby([*same, "version"], dropna=False):
        if len({round(means["psnr"] or 0, 3) for means in copies.means if "psnr" in means}) > 1:
            note(f"{' and '.join(copies.folder)} give one run different scores; only the last is shown.")
    return runs.drop_duplicates([*same, "version"], keep="last")


def _by_their_code(runs: pd.DataFrame) -> list[Scores]:
    """Each run's means. A user's metric that was edited between runs is a metric for each edition, named for it."""
    editions = {(name, each.code) for run in runs.record for name, each in run.scores.users_metrics.items()}
    counts = Counter(name for name, _ in editions)

    def named(run: Evaluation, name: str) -> str:
        return f"{name} ({shortened(run.scores.users_metrics[name].code)})" if counts[name] > 1 else name

    return [
        {named(run, name): mean for name, mean in means.items()}
        for run, means in zip(runs.record, runs.means, strict=True)
    ]


def _board(runs: pd.DataFrame, edition: str, speeds: Sequence[Speed]) -> Board:
    records: list[Evaluation] = [*runs.record]
    first = max(records, key=lambda each: (each.overlap or 0, each.format_version))  # The one that knows most.
    protocol, machines = runs.protocol.iloc[0], [*runs.machine.value_counts().index]
    timed_on, costs = comparable_costs(speeds, records)
    beside = [_cited_row(each) for each in _cited(first) if each.protocol == protocol]
    rankable: list[Row] = []
    others: list[Row] = []
    for row in sorted(pool_seeds(runs.assign(means=pd.Series(_by_their_code(runs), runs.index)), machines), key=_worse):
        if row.origin != "outside outputs" and (cost := costs.get(model_key(row.pool[0]))):
            row = row.model_copy(update={"milliseconds": cost.milliseconds.median, "megabytes": cost.peak_bytes / 1e6})
        (rankable if "psnr" in row.mean and _is_fair(row, first.overlap, first.dataset) else others).append(row)
    ranked, notes = rank_rows(rankable, protocol, known_groups(records)) if rankable else ([], [])
    return Board(
        dataset=first.dataset,
        split=first.split,
        protocol=protocol,
        protocol_version=runs.version.iloc[0],
        images=runs.images.iloc[0],
        edition=edition,
        count=len(first.scores.images),
        overlap=first.overlap,
        has_targets=first.scores.has_targets,
        timed_on=timed_on,
        training_machines=machines,
        rows=told_apart([*(sorted([*ranked, *beside], key=_worse) if beside else ranked), *others]),
        notes=notes,
    )


def _worse(row: Row) -> tuple[float, float]:
    psnr = row.mean.get("psnr")
    return -(psnr or 0), 0 if psnr else row.mean.get("niqe") or math.inf
