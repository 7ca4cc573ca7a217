"""Converting pictures into a hidden folder, with a journal so that no finished one is ever converted twice."""

import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import ValidationError

from benchkit.data.dataset import MANIFEST, Role, dataset_folder
from benchkit.data.stored_pictures import Converted, File, is_intact, store_bytes
from benchkit.download.web import DownloadError, NotFound
from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import Encoding
from benchkit.progress import note, track
from benchkit.storage import Fields, NoSpace, check_space, digest, replacing_folder
from benchkit.threads import CORES, map_ahead

JOURNAL = ".journal.jsonl"
HOPELESS_AFTER = 10  # Failures before any success, which mean a wrong source and not a few bad files.
NAMED_REJECTIONS = 10
_VERSION = version("photo-benchkit")


class Unfit(BenchkitError):
    """Sound files that do not make a pair. Trying again would change nothing, so the verdict is journalled."""


class Made(NamedTuple):
    pictures: dict[Role, Converted]
    originals: dict[str, str] = {}


class Job(NamedTuple):
    """One pair, or one unpaired picture, still to be made."""

    name: str
    split: str
    recipe: object  # JSON that changes whenever the result may.
    make: Callable[[], Made]
    size: int  # About how many bytes it will store.
    facts: dict[str, Any] = {}  # More fields of its `Pair`.
    leftovers: Sequence[Path] = ()  # Downloads to delete once it is done.

    @property
    def key(self) -> str:
        return digest([_VERSION, self.name, self.recipe])


class Record(Fields):
    key: str
    files: dict[Role, File] = {}
    encoding: Encoding = "srgb"  # Of the input.
    bits: int = 8  # Of the input.
    originals: dict[str, str] = {}
    rejected: str | None = None


class Stage(NamedTuple):
    """A dataset in the making."""

    name: str
    folder: Path
    destination: Path
    overwrite: bool

    @property
    def scratch(self) -> Path:
        return self.folder.parent / "scratch"


@contextmanager
def staging(name: str, overwrite: bool) -> Iterator[Stage]:
    destination = dataset_folder(name)
    if destination.exists() and not (destination / MANIFEST).exists() and any(destination.iterdir()):
        raise BenchkitError(
            f"{destination} holds files that are no prepared dataset; move it, or choose another --name"
        )
    with replacing_folder(destination, resumable=True) as folder:
        yield Stage(name, folder, destination, overwrite)


def run_jobs(
    stage: Stage, jobs: Sequence[Job], skip_bad: bool = False, workers: int = CORES
) -> tuple[list[tuple[Job, Record]], dict[str, str]]:
    """The jobs that are done, each with its record, and why the others were rejected."""
    roots = [stage.destination, stage.folder]
    journal = {record.key: record for root in roots for record in _read_journal(root / JOURNAL)}
    staged = {record.key for record in _read_journal(stage.folder / JOURNAL)}
    check_space(stage.folder, sum(job.size for job in jobs if job.key not in staged), stage.name)
    writing = threading.Lock()

    def run(job: Job) -> Record | BenchkitError:
        try:
            record = _recover(journal.get(job.key), job, stage, roots) or _make(job, stage)
        except BenchkitError as error:
            says_nothing_of_the_pair = isinstance(error, DownloadError | NoSpace) and not isinstance(error, NotFound)
            if not skip_bad or says_nothing_of_the_pair:
                raise
            outcome: Record | BenchkitError = error
        else:
            outcome = record
            with writing, (stage.folder / JOURNAL).open("a", encoding="utf-8") as file:
                file.write("\n" + record.model_dump_json())  # The line before may have been cut short.
        for path in job.leftovers:
            path.unlink(missing_ok=True)
        return outcome

    done: list[tuple[Job, Record]] = []
    rejected: dict[str, str] = {}
    failures: list[BenchkitError] = []
    with closing(map_ahead(run, jobs, workers)) as outcomes:  # No thread may write once the lock is given up.
        for outcome, job in zip(track(outcomes, "Preparing", len(jobs)), jobs, strict=True):
            if isinstance(outcome, BenchkitError):
                rejected[job.name] = str(outcome)
                failures.append(outcome)
                if not done and len(failures) == min(HOPELESS_AFTER, len(jobs)):
                    raise failures[0]
            elif outcome.rejected:
                rejected[job.name] = outcome.rejected
            else:
                done.append((job, outcome))
    if not done:
        raise BenchkitError(f"no pair is left to prepare; {next(iter(rejected.values()), 'check the source')}")
    for name, reason in islice(rejected.items(), NAMED_REJECTIONS):
        note(f"Skipped {name}: {reason}")
    if len(rejected) > NAMED_REJECTIONS:
        note(f"Skipped {len(rejected) - NAMED_REJECTIONS:,} more, which {MANIFEST} lists.")
    return done, rejected


def _make(job: Job, stage: Stage) -> Record:
    try:
        pictures, originals = job.make()
    except Unfit as error:
        return Record(key=job.key, rejected=str(error))
    files = {
        role: store_bytes(data, stage.folder, f"{job.split}/{role}/{job.name}{suffix}")
        for role, (data, suffix, _) in pictures.items()
    }
    pixels, encoding, _ = next(iter(pictures.values())).picture
    bits = 16 if pixels.dtype == torch.uint16 else 8
    return Record(key=job.key, files=files, encoding=encoding, bits=bits, originals=originals)


def _recover(record: Record | None, job: Job, stage: Stage, roots: Sequence[Path]) -> Record | None:
    """The record of earlier work, with its files put in place, if all of them are still as they were written."""
    if record is None:
        return None
    files = {}
    for role, earlier in record.files.items():
        files[role] = file = in_split(earlier, job.split)
        if not is_intact(stage.folder / file.path, file):
            places = (root / in_split(file, split).path for root, split in product(roots, ("train", "test")))
            if not (found := next((place for place in places if is_intact(place, file)), None)):
                return None
            (stage.folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(found, stage.folder / file.path)
    return record.model_copy(update={"files": files})


def in_split(file: File, split: str) -> File:
    return File(path=f"{split}/{file.path.partition('/')[2]}", sha256=file.sha256)


def _read_journal(path: Path) -> Iterator[Record]:
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValidationError):
            yield Record.model_validate_json(line)
