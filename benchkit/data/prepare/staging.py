"""Converting pictures into a hidden folder, with a journal so that an interruption costs no finished one."""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import ValidationError

from benchkit.data.dataset import MANIFEST, Kept
from benchkit.data.prepare.places import JOURNAL, free_folder, own_files
from benchkit.data.sources.pairs import PendingPair, UnfitPair
from benchkit.data.stored_pictures import File, is_intact
from benchkit.download.web import DownloadError, NotFound
from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import Encoding
from benchkit.ownership import replacing_folder
from benchkit.progress import note, track
from benchkit.storage import Fields, NoSpace, check_space, digest, file_digest
from benchkit.threads import CORES, map_ahead

HOPELESS_AFTER = 10  # Failures before any success, which mean a wrong source and not a few bad files.
NAMED_REJECTIONS = 10
_CONVERTING_CODE = (
    "imaging/*.py",
    "data/sources/*.py",
    "data/alignment.py",
    "data/masks.py",
    "data/stored_pictures.py",
)
_CONVERTING_PACKAGES = ("photo-benchkit", "pyvips", "pyvips-binary", "rawpy", "colour-science", "torch")


class StagedPair(Fields):
    """A line of the journal."""

    key: str
    versions: list[str]  # Of its originals.
    files: dict[Kept, File] = {}
    encoding: Encoding = "srgb"  # Of the input.
    bits: int = 8  # Of the input.
    facts: dict[str, Any] = {}
    is_mask_resized: bool = False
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
    """With `overwrite`, the only earlier work that counts is that of an unfinished overwrite."""
    destination = free_folder(name)
    with replacing_folder(destination, own_files, resumable=True) as folder:
        stage, overwriting = Stage(name, folder, destination, overwrite), folder.with_name("overwriting")
        if not overwrite:
            overwriting.unlink(missing_ok=True)
        elif not overwriting.exists():
            (folder / JOURNAL).unlink(missing_ok=True)
            shutil.rmtree(stage.scratch, ignore_errors=True)
            overwriting.touch()
        yield stage


@cache
def _converter() -> str:
    """Changes with the code and the libraries that decide what is stored."""
    code = (path for pattern in _CONVERTING_CODE for path in sorted(Path(__file__).parents[2].glob(pattern)))
    return digest([*map(file_digest, code), *map(version, _CONVERTING_PACKAGES)])


def _key(pair: PendingPair) -> str:
    return digest([_converter(), pair.name, pair.identity])


def convert_all(
    stage: Stage, pending: Sequence[PendingPair], skip_bad: bool = False, workers: int = CORES
) -> tuple[list[tuple[PendingPair, StagedPair]], dict[str, str]]:
    """The pairs that are done, each with its line in the journal, and why the others were rejected."""
    roots = [stage.folder] if stage.overwrite else [stage.destination, stage.folder]
    journal = {staged.key: staged for root in roots for staged in _read_journal(root / JOURNAL)}
    in_stage = {staged.key for staged in _read_journal(stage.folder / JOURNAL)}
    check_space(stage.folder, sum(pair.size for pair in pending if _key(pair) not in in_stage), stage.name)
    writing = threading.Lock()

    def run(pair: PendingPair) -> StagedPair | BenchkitError:
        try:
            earlier, versions = journal.get(_key(pair)), [file.version() for file in pair.originals]
            staged = _recover(earlier, pair, stage, roots) if earlier and earlier.versions == versions else None
            staged = staged or _convert(pair, stage, versions)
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
    if resized := [pair.name for pair, staged in done if staged.is_mask_resized]:
        note(f"Resized {len(resized):,} of the masks to their photos' size, such as that of {resized[0]!r}.")
    return done, rejected


def _convert(pair: PendingPair, stage: Stage, versions: list[str]) -> StagedPair:
    try:
        pictures, facts, is_resized = pair.convert()
    except UnfitPair as error:
        return StagedPair(key=_key(pair), versions=versions, rejected=str(error))
    files = {role: each.store(stage.folder, f"{pair.split}/{role}/{pair.name}") for role, each in pictures.items()}
    pixels, encoding, _ = next(iter(pictures.values())).picture
    bits = 16 if pixels.dtype == torch.uint16 else 8
    return StagedPair(
        key=_key(pair),
        versions=versions,
        files=files,
        encoding=encoding,
        bits=bits,
        facts=facts,
        is_mask_resized=is_resized,
    )


def _recover(staged: StagedPair, pair: PendingPair, stage: Stage, roots: Sequence[Path]) -> StagedPair | None:
    """Earlier work, with its files put in place, if all of them are still as they were written."""
    files = {}
    for role, earlier in staged.files.items():
        files[role] = file = earlier.in_split(pair.split)
        if not is_intact(stage.folder, file):
            places = product(roots, (file.in_split("train"), file.in_split("test")))
            if not (found := next((root / copy.path for root, copy in places if is_intact(root, copy)), None)):
                return None
            (stage.folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(found, stage.folder / file.path)
    return staged.model_copy(update={"files": files})


def _read_journal(path: Path) -> Iterator[StagedPair]:
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValidationError):
            yield StagedPair.model_validate_json(line)
