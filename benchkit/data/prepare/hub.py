"""Preparing two image columns of a Hugging Face dataset."""

from benchkit.data.dataset import ROLES, Dataset
from benchkit.data.prepare.folders import DEFAULT_TEST_FRACTION
from benchkit.data.prepare.staging import convert_all, staging
from benchkit.data.prepare.writing import finish, input_kind, split_pairs
from benchkit.data.sources.hub import choose_splits, load_repository, pending_pairs
from benchkit.errors import UsageError
from benchkit.imaging.input_kind import Encoding


def prepare_hf(
    name: str,
    repo: str,
    input_column: str,
    target_column: str,
    *,
    config: str | None = None,
    revision: str | None = None,
    test_split: str | None = None,
    test_fraction: float | None = None,
    encoding: Encoding | None = None,
    exposure: float = 0.0,
    overwrite: bool = False,
) -> Dataset:
    """Two image columns of a dataset on the Hub or in a folder. Without a test split, one is drawn from `train`."""
    if input_column == target_column:
        raise UsageError(f"both columns are {input_column!r}; name the edited photos with --target-column")
    columns = dict(zip(ROLES, (input_column, target_column), strict=True))
    with staging(name, overwrite) as stage:
        source = load_repository(repo, config, revision)
        used = choose_splits(repo, [*map(str, source)], test_split, test_fraction)
        pending = [
            pair
            for split, theirs in used.items()
            for pair in pending_pairs(source[theirs], split, theirs, columns, encoding)
        ]
        done, rejected = convert_all(stage, pending, skip_bad=True)
        fraction = 0 if "test" in used else DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
        return finish(
            stage,
            "draw a sound split from its training pairs, with --test-split train --test-fraction 0.1",
            input=input_kind(done, exposure),
            partial=bool(rejected),
            sources={"repo": repo},
            settings={"config": config, "revision": revision, "splits": used, "test_fraction": fraction} | columns,
            splits=split_pairs(stage, done, fraction),
            rejected=rejected,
        )
