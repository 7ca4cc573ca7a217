"""What a job's `--name` stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from benchkit.data.dataset import Dataset
from benchkit.errors import UsageError
from benchkit.experiments.candidates import Candidate
from benchkit.models.catalog import find_method, methods
from benchkit.records.naming import check_name, name_of_its_seeds, named
from benchkit.records.renamed import as_identified
from benchkit.records.runs import NAME_FILE, Name
from benchkit.storage import digest
from benchkit.training.phases import training_code
from benchkit.training.resolve import resolve_recipe

if TYPE_CHECKING:
    from benchkit.experiments.run import Job


@contextmanager
def under_name(name: str | None, job: "Job", start: Candidate, dataset: Dataset, runs: Path) -> Iterator[str | None]:
    """Around the making of a run. Without a `name`, it yields any that the run or another of its seeds has."""
    given = name_of_its_seeds(runs, start.configuration)
    if name is None and (given is None or (start.folder / NAME_FILE).exists()):
        yield given.name if given else None
        return
    if name is not None:
        check_name(name)
        if any(name in method.weights for method in methods().values()):
            raise UsageError(f"--weights {name} means released weights, so no run can be called that; choose another")
        if given and not start.recipe:  # Its weights alone know less than its training did.
            given = given.model_copy(update={"name": name})
        else:
            data = digest([dataset.manifest.fingerprint, job.scope])
            given = Name(name=name, configuration=start.configuration, design=_design(job, start), data=data)
    assert given
    with named(runs, start.folder, given):
        yield given.name


def _design(job: "Job", start: Candidate) -> str:
    """By the recipe as it was before the training pairs decided anything."""
    if not start.recipe:
        return start.configuration
    recipe = resolve_recipe(find_method(job.method), job.recipe, job.set, from_weights=job.init is not None)[1]
    method, essentials = as_identified(start.provenance.method, recipe.essentials())
    settings = essentials, recipe.augment.undecided, recipe.least_steps, job.init
    return digest([method, start.provenance.code, training_code(start.recipe), settings])
