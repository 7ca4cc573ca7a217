"""Whether a result may be ranked: only if its weights saw none of the scored pictures."""

from contextlib import suppress
from typing import Any

from benchkit.data.cards import card_names, find_card
from benchkit.data.dataset import Dataset, open_dataset, prepared_names
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.records.runs import NOTHING, Lesson, Provenance, Split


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


def on_the_users_word(known: Provenance, trained_on: str | None) -> Provenance:
    """It can stand in for what weights do not say, but never overrule what they do."""
    if trained_on is None:
        return known
    word = declared(trained_on)
    if word["trained_on"] == NOTHING:
        raise UsageError(f"weights have learned from something; name that dataset in place of {trained_on!r}")
    if known.trained_on is None:
        return known.model_copy(update=word)
    fingerprint = known.training_fingerprint
    if not (fingerprint == word["training_fingerprint"] if fingerprint else known.trained_on == trained_on):
        raise UsageError(f"these weights record other training pairs, of {known.trained_on!r}; leave out --trained-on")
    return known


def overlapping(provenance: Provenance, dataset: Dataset) -> list[str]:
    """The training datasets of these weights whose cards are known to show this one's test photos.

    That goes by the cards and not by the pictures, which need not be at hand, or may have been saved anew.
    """
    barred = find_card(card).overlaps if (card := dataset.manifest.card) else []

    def card_of(lesson: Lesson) -> str | None:
        if lesson.training_fingerprint and lesson.trained_on:
            with suppress(BenchkitError):  # It may have been deleted since.
                return open_dataset(lesson.trained_on).manifest.card
        return lesson.trained_on

    return sorted({str(each.trained_on) for each in provenance.lessons if barred and card_of(each) in barred})


def is_unseen(provenance: Provenance, dataset: Dataset, split: Split) -> bool:
    """Only training on this very dataset, without the scored pairs, proves that they are new to a model.

    Another dataset may hold the same photos in another rendering. A published dataset's name stands for its
    published split, which is kept even where it overlaps, so that figures stay comparable.
    """

    def left_them_out(lesson: Lesson) -> bool:
        if lesson.declared and lesson.trained_on == NOTHING:
            return True
        if split not in ("test", "val") or (dataset.overlap(split) and not dataset.manifest.published_split):
            return False
        if lesson.training_fingerprint is None:
            is_published = lesson.trained_on is not None and lesson.trained_on == dataset.manifest.published_as
            return split == "test" and is_published
        if not dataset.manifest.splits["train"] and lesson.trained_on != dataset.manifest.name:
            return False  # All copies of test splits alone have the same training pairs: none.
        return lesson.training_fingerprint in map(dataset.training_fingerprint, (split, "val"))

    return not overlapping(provenance, dataset) and all(map(left_them_out, provenance.lessons))
