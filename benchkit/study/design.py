"""What a study shows. It is fixed when the study is made, so that every participant sees the same pictures."""

import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.ownership import Ledger, replacing_folder
from benchkit.records.runs import DatasetLabel
from benchkit.records.stored import Stored, damaged
from benchkit.storage import Fields, check_folder_name, digest
from benchkit.study.votes import Votes

FOLDER, DESIGN_FILE = "studies", "study.json"
MOST_ROWS = 12
REMEDY = "restore it from a copy, or make a new study under another name"


class Row(Fields):
    label: str
    run: str  # Its folder's name.
    is_ranked: bool


class Photo(Fields):
    name: str
    group: int  # Photos of one group are no independent evidence.
    digests: list[str] = []  # Of its pictures: the input, and then each row's result.


class Study(Stored):
    dataset: DatasetLabel
    split: str
    rows: list[Row]
    photos: list[Photo]
    secret: str = ""  # Of the link.


def study_folder(runs: Path, name: str) -> Path:
    check_folder_name(name, "study")
    return runs / FOLDER / name


def _picture_path(folder: Path, photo: int, picture: int) -> Path:
    return folder / "pictures" / f"{photo}-{picture}.png"


def create_study(folder: Path, design: Study, pictures: Iterable[Sequence[bytes]]) -> Study:
    """`pictures` are each photo's PNG files. A study is never replaced, as its votes cannot be made again."""
    if not 2 <= len(design.rows) <= MOST_ROWS:
        raise UsageError(f"a study compares 2 to {MOST_ROWS} results on one screen; give as many --row")
    with replacing_folder(folder, lambda _: {}) as new:
        if folder.exists():
            raise BenchkitError(f"{folder} already exists, and may hold votes; choose another name")
        photos, ledger = [], Ledger()
        for number, (photo, files) in enumerate(zip(design.photos, pictures, strict=True)):
            ledger.write({_picture_path(new, number, place): file for place, file in enumerate(files)})
            photos.append(photo.model_copy(update={"digests": [*map(digest, files)]}))
        study = design.model_copy(update={"photos": photos, "secret": secrets.token_urlsafe(16)})
        study.save(new / DESIGN_FILE)
        Votes.create(new)
    return study


def open_study(folder: Path) -> Study:
    if not (folder / DESIGN_FILE).is_file():
        known = [path.parent.name for path in folder.parent.glob(f"[!.]*/{DESIGN_FILE}")]
        raise unknown("study", folder.name, known, "make it with `benchkit study create`, or point --runs at it")
    return Study.read(folder / DESIGN_FILE, REMEDY)


def read_picture(folder: Path, study: Study, photo: int, picture: int) -> bytes:
    """Padded to the length of the photo's longest file, since a smooth result would be known by its small size."""
    paths = [_picture_path(folder, photo, each) for each in range(len(study.rows) + 1)]
    if digest(content := paths[picture].read_bytes()) != study.photos[photo].digests[picture]:
        raise damaged(paths[picture], REMEDY)
    return content.ljust(max(path.stat().st_size for path in paths), b"\0")
