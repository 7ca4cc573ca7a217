"""Preparing two image columns of a Hugging Face dataset."""

from benchkit.data.cards import Inputs
from benchkit.data.dataset import Dataset
from benchkit.data.prepare.folders import DEFAULT_TEST_FRACTION
from benchkit.data.prepare.staging import convert_all, staging
from benchkit.data.prepare.writing import finish, input_kind, split_pairs
from benchkit.data.sources.hub import Repository, pending_pairs
from benchkit.errors import UsageError


def prepare_hf(
    name: str, source: Repository, test_split: str | None, test_fraction: float | None, inputs: Inputs, overwrite: bool
) -> Dataset:
    """Without a test split, one is drawn from `train`."""
    repo, config, revision, columns = source
    if columns["input"] == columns["target"]:
        raise UsageError(f"both columns are {columns['input']!r}; name the edited photos with --target-column")
    with staging(name, overwrite) as stage:
        tables = source.load(test_split, test_fraction, inputs.encoding)
        used = {split: theirs for split, (theirs, _) in tables.items()}
        pending = [
            pair
            for split, (theirs, table) in tables.items()
            for pair in pending_pairs(table, split, theirs, columns, inputs.encoding)
        ]
        done, rejected = convert_all(stage, pending, skip_bad=True)
        if test_fraction is None:
            test_fraction = 0 if "test" in used else DEFAULT_TEST_FRACTION
        settings = {"config": config, "revision": revision, "splits": used, "test_fraction": test_fraction}
        return finish(
            stage,
            "draw a sound split from its training pairs, with --test-split train --test-fraction 0.1",
            input=input_kind(done, inputs.exposure),
            partial=bool(rejected),
            sources={"repo": repo},
            settings=settings | columns,
            splits=split_pairs(stage, done, test_fraction),
            rejected=rejected,
        )
