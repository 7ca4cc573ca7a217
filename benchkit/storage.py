"""Where files live, and how they are written so that none is ever seen half-finished."""

import hashlib
import json
import os
import re
import shutil
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import filelock
import platformdirs
from pydantic import BaseModel, ConfigDict

from benchkit.errors import BenchkitError, UsageError
from benchkit.progress import format_bytes


class NoSpace(BenchkitError):
    pass


def home() -> Path:
    """The folder of prepared datasets and downloads."""
    return Path(os.environ.get("BENCHKIT_HOME") or platformdirs.user_cache_path("benchkit")).expanduser()


def shipped(folder: str) -> Path:
    """A folder of the cards and sources that are installed with the package."""
    return Path(str(files("benchkit") / "catalog" / folder))


def digest(content: object) -> str:
    """The SHA-256 of bytes, or of anything else as canonical JSON."""
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def check_space(folder: Path, needed: int, purpose: object) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise NoSpace(
            f"{purpose} needs {format_bytes(needed)} but the disk of {home()} has {format_bytes(free)} free; "
            "make room, or set BENCHKIT_HOME to a larger disk"
        )


def name_key(name: str) -> str:
    """macOS stores accents apart from their letters; other systems do not."""
    return unicodedata.normalize("NFC", name).casefold()


def check_folder_name(name: str, of_what: str) -> None:
    if not re.fullmatch(r"[^\W_][\w.-]{0,79}", name):
        raise UsageError(f"{name!r} cannot name a {of_what}; use up to 80 letters, digits, '.', '_' and '-'")


def folder_name(*words: object) -> str:
    return "-".join(re.sub(r"[^\w.]+", "-", str(word)).strip("-.")[:40] for word in words)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block finishes. Whether it may is for `ownership` to say."""
    real = path.resolve()  # A link stays one.
    real.parent.mkdir(parents=True, exist_ok=True)
    temporary = real.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, temporary)
        temporary.replace(real)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def lock_file(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.lock")


@contextmanager
def exclusive(folder: Path, wait: bool = False) -> Iterator[None]:
    """Keep other processes out of `folder`. The system frees the lock of one that is killed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(lock_file(folder)).acquire(blocking=wait)
    except filelock.Timeout:
        raise BenchkitError(f"another benchkit is writing {folder}; wait for it to finish") from None
    with lock:
        yield


class Fields(BaseModel):
    """An immutable group of values. JSON has no infinity, so it is written as the string "Infinity"."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")
