"""Cross-validation: each pair is scored by a model that was trained on the others."""

import statistics
from collections.abc import Callable

from benchkit.data.dataset import Dataset
from benchkit.data.splits import deal
from benchkit.errors import UsageError
from benchkit.experiments.candidates import Candidate, run_folder
from benchkit.records.runs import Split, fold_folder
from benchkit.storage import digest


def views_of(dataset: Dataset, split: Split, count: int) -> list[Dataset]:
    """Each has one fold as its test split. Pairs of one picture, scene or group share a fold, whatever the seed."""
    pairs, groups = dataset.divide(split)[1], dataset.groups(split)
    if count > len({*groups}):
        raise UsageError(
            f"{dataset.manifest.name!r} has {len({*groups})} separate pairs or scenes; use no more --folds"
        )
    dealt = [*zip(pairs, deal([pair.name for pair in pairs], groups, count), strict=True)]
    trained = {pair.name: at for pair, at in dealt[: len(dataset.divide("train")[1])]}
    variants = [(pair, trained[pair.variant_of]) for pair in dataset.manifest.splits["train"] if pair.variant_of]
    return [
        dataset.parted(
            [pair for pair, at in dealt + variants if at != fold], [pair for pair, at in dealt if at == fold]
        )
        for fold in range(count)
    ]


def folded(start: Callable[[Dataset], Candidate], dataset: Dataset, split: Split, count: int) -> Candidate:
    """One run, which holds a training for each fold."""
    views = views_of(dataset, split, count)
    first, *_ = starts = [start(view) for view in views]
    configuration = digest([each.configuration for each in starts])
    ending = f"folds{count}-seed{first.provenance.seed}-{configuration[:10]}"
    folder = run_folder(first.folder.parent, first.provenance.method, first.label.split()[0], ending)
    parts = [each._replace(folder=fold_folder(folder, number)) for number, each in enumerate(starts, 1)]
    fingerprint = digest([each.provenance.training_fingerprint for each in starts])  # It matches no dataset.
    return first._replace(
        provenance=first.provenance.model_copy(update={"training_fingerprint": fingerprint}),
        label=f"{first.label} ({count} folds)",
        configuration=configuration,
        folder=folder,
        folds=[*zip(parts, views, strict=True)],
    )


def trained_in_turn(whole: Candidate, train: Callable[[Candidate, Dataset], Candidate]) -> Candidate:
    """Its record is that of the first fold, with the mean budget: what one model costs."""
    folds = [(train(part, view), view) for part, view in whole.folds]
    first, *_ = trainings = [part.training for part, _ in folds if part.training]
    budgets = [each.budget for each in trainings if each.budget]
    seconds, machines = (
        statistics.fmean(each.seconds for each in budgets),
        {m for each in budgets for m in each.machines},
    )
    budget = budgets[0].model_copy(update={"seconds": seconds, "machines": sorted(machines)})
    return whole._replace(folds=folds, training=first.model_copy(update={"budget": budget}), recipe=None)
