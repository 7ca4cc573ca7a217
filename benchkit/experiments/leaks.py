"""Whether a result may be ranked: only if its weights saw none of the scored pictures."""

from typing import Any

from benchkit.data.cards import card_names
from benchkit.data.dataset import Dataset, open_dataset, prepared_names
from benchkit.errors import unknown
from benchkit.records.runs import NOTHING, Provenance, Split


def declared(trained_on: str) -> dict[str, Any]:
    """The fields of a `Provenance` for a user's word: the training pairs of this dataset, and nothing else."""
    word: dict[str, Any] = {"trained_on": trained_on, "training_fingerprint": None, "declared": True}
    if trained_on in prepared_names():
        return word | {"training_fingerprint": open_dataset(trained_on).training_fingerprint("test")}
    if trained_on.lower() == NOTHING:
        return word | {"trained_on": NOTHING}
    if trained_on not in card_names():
        raise unknown("training dataset", trained_on, {*prepared_names(), *card_names()}, "prepare it first")
    return word


def is_unseen(provenance: Provenance, dataset: Dataset, split: Split) -> bool:
    """Only training on this very dataset, without the scored pairs, proves that they are new to a model.

    Another dataset may hold the same photos in another rendering. A published dataset's name stands for its
    published split, which is kept even where it overlaps, so that figures stay comparable.
    """
    if provenance.declared and provenance.trained_on == NOTHING:
        return True
    if dataset.overlap(split) and not dataset.manifest.published_split:
        return False
    if provenance.training_fingerprint is None:
        return (
            split == "test"
            and provenance.trained_on is not None
            and provenance.trained_on == dataset.manifest.published_as
        )
    return provenance.training_fingerprint in map(dataset.training_fingerprint, (split, "val"))
