"""Converting pictures into a hidden folder, with a journal so that no finished one is ever converted twice."""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import ValidationError

from benchkit.data.dataset import MANIFEST, Role, dataset_folder
from benchkit.data.sources.pairs import PendingPair, UnfitPair
from benchkit.data.stored_pictures import File, is_intact, store_bytes
from benchkit.download.web import DownloadError, NotFound
from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import Encoding
from benchkit.progress import note, track
from benchkit.storage import Fields, NoSpace, check_space, replacing_folder
from benchkit.threads import CORES, map_ahead

JOURNAL = ".journal.jsonl"
HOPELESS_AFTER = 10  # Failures before any success, which mean a wrong source and not a few bad files.
NAMED_REJECTIONS = 10


class StagedPair(Fields):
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


def convert_all(
    stage: Stage, pending: Sequence[PendingPair], skip_bad: bool = False, workers: int = CORES
) -> tuple[list[tuple[PendingPair, StagedPair]], dict[str, str]]:
    """The pairs that are done, each with its line in the journal, and why the others were rejected."""
    roots = [stage.destination, stage.folder]
    journal = {staged.key: staged for root in roots for staged in _read_journal(root / JOURNAL)}
    in_stage = {staged.key for staged in _read_journal(stage.folder / JOURNAL)}
    check_space(stage.folder, sum(pair.size for pair in pending if pair.key not in in_stage), stage.name)
    writing = threading.Lock()

    def run(pair: PendingPair) -> StagedPair | BenchkitError:
        try:
            staged = _recover(journal.get(pair.key), pair, stage, roots) or _make(pair, stage)
        except BenchkitError as error:
            says_nothing_of_the_pair = isinstance(error, DownloadError | NoSpace) and not isinstance(error, NotFound)
            if not skip_bad or says_nothing_of_the_pair:
                raise
            outcome: StagedPair | BenchkitError = error
        else:
            outcome = staged
            with writing, (stage.folder / JOURNAL).open("a", encoding="utf-8") as file:
                file.write("\n" + staged.model_dump_json())  # The line before may have been cut short.
        for path in pair.leftovers:
            path.unlink(missing_ok=True)
        return outcome

    done: list[tuple[PendingPair, StagedPair]] = []
    rejected: dict[str, str] = {}
    failures: list[BenchkitError] = []
    with closing(map_ahead(run, pending, workers)) as outcomes:  # No thread may write once the lock is given up.
        for outcome, pair in zip(track(outcomes, "Preparing", len(pending)), pending, strict=True):
            if isinstance(outcome, BenchkitError):
                rejected[pair.name] = str(outcome)
                failures.append(outcome)
                if not done and len(failures) == min(HOPELESS_AFTER, len(pending)):
                    raise failures[0]
            elif outcome.rejected:
                rejected[pair.name] = outcome.rejected
            else:
                done.append((pair, outcome))
    if not done:
        raise BenchkitError(f"no pair is left to prepare; {next(iter(rejected.values()), 'check the source')}")
    for name, reason in islice(rejected.items(), NAMED_REJECTIONS):
        note(f"Skipped {name}: {reason}")
    if len(rejected) > NAMED_REJECTIONS:
        note(f"Skipped {len(rejected) - NAMED_REJECTIONS:,} more, which {MANIFEST} lists.")
    return done, rejected


def _make(pair: PendingPair, stage: Stage) -> StagedPair:
    try:
        pictures, originals = pair.make()
    except UnfitPair as error:
        return StagedPair(key=pair.key, rejected=str(error))
    files = {
        role: store_bytes(data, stage.folder, f"{pair.split}/{role}/{pair.name}{suffix}")
        for role, (data, suffix, _) in pictures.items()
    }
    pixels, encoding, _ = next(iter(pictures.values())).picture
    bits = 16 if pixels.dtype == torch.uint16 else 8
    return StagedPair(key=pair.key, files=files, encoding=encoding, bits=bits, originals=originals)


def _recover(staged: StagedPair | None, pair: PendingPair, stage: Stage, roots: Sequence[Path]) -> StagedPair | None:
    """Earlier work, with its files put in place, if all of them are still as they were written."""
    if staged is None:
        return None
    files = {}
    for role, earlier in staged.files.items():
        files[role] = file = in_split(earlier, pair.split)
        if not is_intact(stage.folder / file.path, file):
            places = (root / in_split(file, split).path for root, split in product(roots, ("train", "test")))
            if not (found := next((place for place in places if is_intact(place, file)), None)):
                return None
            (stage.folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(found, stage.folder / file.path)
    return staged.model_copy(update={"files": files})


def in_split(file: File, split: str) -> File:
    return File(path=f"{split}/{file.path.partition('/')[2]}", sha256=file.sha256)


def _read_journal(path: Path) -> Iterator[StagedPair]:
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValidationError):
            yield StagedPair.model_validate_json(line)
