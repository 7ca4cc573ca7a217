"""Giving a run a name. One name stands for one method and recipe, with any seeds and on any datasets."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchkit.errors import BenchkitError, UsageError
from benchkit.progress import note
from benchkit.records.lookup import Known, known_runs
from benchkit.records.runs import NAME_FILE, Name
from benchkit.storage import exclusive

MAX_NAME = 200


def check_name(name: str) -> None:
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable():
        raise UsageError(f"--name must be one line of up to {MAX_NAME} characters")


def check_free(runs: Path, name: str, configuration: str, wanted: Name | None = None) -> None:
    """Refuse a name that stands for a different run. Only with `wanted` can it span datasets."""
    for other in known_runs(runs):
        is_taken = name in (other.name, other.folder.name)
        if is_taken and other.configuration != configuration and not (wanted and _is_on_other_data(other, wanted)):
            raise UsageError(
                f"{name!r} already names {other.folder}, which has another method, code or settings; "
                "choose another --name, or first rename that run or remove it with `benchkit runs rm`"
            )


def _is_on_other_data(other: Known, wanted: Name) -> bool:
    return other.given is not None and other.given.design == wanted.design and other.given.data != wanted.data


def name_of_its_seeds(runs: Path, configuration: str) -> Name | None:
    for path in sorted(runs.glob(f"[!.]*/{NAME_FILE}")):
        with suppress(OSError, BenchkitError):
            if (given := Name.of(path.parent)).configuration == configuration:
                return given
    return None


@contextmanager
def named(runs: Path, folder: Path, wanted: Name) -> Iterator[None]:
    """Name a run and its other seeds before the block makes it. One that is never begun holds no name."""
    with exclusive(runs / "names", wait=True):
        check_free(runs, wanted.name, wanted.configuration, wanted)
        seeds = [each for each in known_runs(runs) if each.configuration == wanted.configuration]
        for each in {folder, *(each.folder for each in seeds)}:
            wanted.save(each / NAME_FILE)
    for before in {each.name for each in seeds} - {None, wanted.name}:
        note(f"The run {before!r} is now called {wanted.name!r}.")
    try:
        yield
    finally:
        if [*folder.glob("*")] == [folder / NAME_FILE]:
            (folder / NAME_FILE).unlink()
            folder.rmdir()
