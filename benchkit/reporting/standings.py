"""Rows in their order, with their ranks, their gaps to the leader, and notes on what those rest on."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from benchkit.records.runs import Evaluation
from benchkit.reporting.ranking import MIN_GROUPS, Comparison, Floats, compare
from benchkit.reporting.rows import Gap, Row


def _by_name(run: Evaluation, values: Sequence[float | None]) -> Floats:
    return np.array(values, float)[np.argsort(run.scores.images)]


def _observed(run: Evaluation, protocol: str, metric: str) -> Floats:
    """In the order of the names of the images or, for a metric that only groups have, of the groups."""
    scores = run.scores.protocols[protocol]
    if by_group := scores.per_group.get(metric):
        return np.array([by_group[name] for name in sorted(by_group)])
    return _by_name(run, scores.per_image[metric])


def known_groups(runs: Sequence[Evaluation]) -> list[float] | None:
    """In the order of the images' names. Where records disagree, the fewest groups claim the least."""
    known = (_by_name(run, run.groups).tolist() for run in runs if run.groups)
    return min(known, key=lambda groups: len({*groups}), default=None)


def rank_rows(rows: Sequence[Row], protocol: str, groups: Sequence[float] | None) -> tuple[list[Row], list[str]]:
    psnrs = [
        np.array([_by_name(run, run.scores.protocols[protocol].per_image["psnr"]) for run in row.pool]) for row in rows
    ]
    count = psnrs[0].shape[1]
    found = compare(psnrs, [row.learned for row in rows], groups or range(count))
    leader, *_ = order = np.argsort(-found.means, kind="stable")
    means, margins, ranks = found.means.tolist(), found.margins[leader].tolist(), found.ranks
    tied = [
        not found.is_decisive or means[leader] <= mean + margin for mean, margin in zip(means, margins, strict=True)
    ]
    ranked = []
    for index in order:
        gap, margin = means[index] - means[leader], margins[index]
        standing = {"rank": ranks[index][0], "rank_worst": ranks[index][1], "tied": tied[index] and sum(tied) > 1}
        interval = Gap(mean=gap, low=gap - margin, high=gap + margin) if math.isfinite(gap + margin) else None
        ranked.append(rows[index].model_copy(update=standing | {"gap": None if index == leader else interval}))
    return ranked, [*_rank_notes(rows, found, count, groups is not None)] if len(rows) > 1 else []


def gaps_to(reference: int, rows: Sequence[Row], protocol: str, metric: str) -> tuple[list[Gap | None], list[str]]:
    """Each row's score less that of `rows[reference]`, and what a caption must add. The means must be finite."""
    scores = [np.array([_observed(run, protocol, metric) for run in row.pool]) for row in rows]
    groups, first = known_groups([run for row in rows for run in row.pool]), rows[0].pool[0].scores
    if by_group := first.protocols[protocol].per_group.get(metric):
        linked = dict(zip(np.array(first.group_names)[np.argsort(first.images)], groups or (), strict=True))
        groups = [linked[name] for name in sorted(by_group)]
    found = compare(scores, [row.learned for row in rows], groups or range(scores[0].shape[1]))
    if not found.is_decisive:
        return [None] * len(rows), ["There are too few independent images for an interval."]
    gaps: list[Gap | None] = [
        Gap(mean=gap, low=gap - margin, high=gap + margin)
        for gap, margin in zip(found.means - found.means[reference], found.margins[reference], strict=True)
    ]
    gaps[reference] = None
    seeds, notes = {len(row.pool) for row in rows if row.learned}, []
    if found.groups < len(first.images):
        notes.append(f"Images of one scene or target count as one observation, which leaves {found.groups}.")
    if seeds == {1}:
        notes.append("With one seed a row, the intervals leave out the luck of training.")
    elif 1 in seeds:
        notes.append("A trained row with one seed is taken to vary as much as the least steady with several.")
    return gaps, notes


def _rank_notes(rows: Sequence[Row], found: Comparison, count: int, has_groups: bool) -> Iterator[str]:
    if found.images < count:
        yield f"Ranks rest on the {found.images} images whose PSNR is finite in every row that is not perfect."
    grouped = f"The {found.images} images form {found.groups} group{'s' * (found.groups > 1)} of one scene or target"
    if not found.is_decisive:
        cause = f"{grouped}. That is too few" if found.groups < found.images else "There are too few images"
        if found.groups >= MIN_GROUPS:
            cause = f"{grouped}. Their sizes are too unequal"
        yield f"{cause} to show any difference, so every row has the full range of ranks."
        return
    yield "A range holds the ranks that a row may have. Ranges and brackets hold for the whole table at once, at 95%."
    if not has_groups:
        yield "These records do not say which images share a scene or target, so all are taken as independent."
    elif found.groups < found.images:
        yield f"{grouped}, and each group counts as one observation."
    seeds = Counter(len(row.pool) for row in rows if row.learned)
    if seeds.keys() == {1}:
        yield "No row has several seeds, so the ranks leave out the luck of training."
    elif 1 in seeds:
        yield "A row with one seed is taken to vary between seeds as much as the least steady row with several."
    if 2 in seeds:
        yield "Two seeds say little about the luck of training, so the ranges are wide."
