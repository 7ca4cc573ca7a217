"""benchkit replaces or deletes only what it can show that it wrote, and no flag changes that.

A record shows it by its own header, a file of a prepared folder by its manifest, and any other by the `Ledger`.
"""

import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from benchkit.errors import BenchkitError
from benchkit.progress import note
from benchkit.storage import digest, exclusive, file_digest, name_key, replacing, write_file

LEDGER = ".benchkit-wrote"

Proof = Callable[[Path], object]  # True of a file that benchkit wrote.
Facts = Mapping[str, Any]


class NotOurs(BenchkitError, FileExistsError):
    pass


def _is_ours(path: Path, proof: Proof) -> bool:
    return not os.path.lexists(path) or (path.is_file() and bool(proof(path)))


def check_ours(*paths: Path, proof: Proof, or_else: str = "") -> None:
    """Refuse unless each place is free, or holds a file of which there is `proof`."""
    if foreign := [path for path in paths if not _is_ours(path, proof)]:
        more = f" (as are {len(foreign) - 1} more, such as {foreign[-1].name})" * (len(foreign) > 1)
        raise NotOurs(
            f"{foreign[0]} is in the way{more}, and benchkit replaces only files that it knows it wrote, unchanged; "
            f"move {'them' if more else 'it'}{or_else and f', or {or_else}'}"
        )


class Ledger:
    """What was written into users' folders. Each has a hidden list of names and digests, which travels with it."""

    def __init__(self, or_else: str = "choose another --out") -> None:
        self.or_else, self._entries, self._appending = or_else, cache(_read_ledger), threading.Lock()

    def facts(self, path: Path) -> Facts | None:
        """What was noted with this file, or None unless it is just as it was written."""
        path = path.resolve()
        with suppress(OSError):
            if (versions := self._entries(path.parent).get(name_key(path.name))) and path.is_file():
                return versions.get(file_digest(path))
        return None

    def wrote(self, path: Path) -> bool:
        return self.facts(path) is not None

    def check(self, *paths: Path) -> None:
        check_ours(*paths, proof=self.wrote, or_else=self.or_else)

    def write(self, files: Mapping[Path, str | bytes], facts: Mapping[str, Any] = {}) -> list[Path]:
        """None is written if any may not be. A file that already has its content is left alone."""
        contents = {path: each.encode() if isinstance(each, str) else each for path, each in files.items()}
        digests = {path: digest(content) for path, content in contents.items()}
        changed = [path for path in files if not (path.is_file() and file_digest(path) == digests[path])]
        self.check(*changed)
        for path in files:
            if path in changed or self.wrote(path):  # A user's own copy of the same content stays theirs.
                self._enter(path.resolve(), digests[path], facts)  # First, so that no interruption disowns a file.
            if path in changed:
                write_file(path, contents[path])
        return [*files]

    @contextmanager
    def writing(self, path: Path, facts: Facts) -> Iterator[Path]:
        """For a file too large to hold: yield a hidden path, which becomes `path` if the block finishes."""
        self.check(path)
        with replacing(path) as temporary:
            yield temporary
            self.check(path)  # Hours may have passed.
            self._enter(path.resolve(), file_digest(temporary), facts)

    def write_beside(self, path: Path, content: bytes) -> Path:
        """For a picture whose name nobody relies on: under the first name that is not another's."""
        names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
        free = next(name for name in names if _is_ours(name, lambda p: self.wrote(p) or p.read_bytes() == content))
        return self.write({free: content})[0]

    def remove(self, path: Path) -> None:
        if not path.is_symlink() and self.wrote(path):
            path.unlink()

    def _enter(self, path: Path, sha256: str, facts: Facts) -> None:
        with self._appending:
            versions = self._entries(path.parent).setdefault(name_key(path.name), {})
            if versions.get(sha256) != facts:
                path.parent.mkdir(parents=True, exist_ok=True)
                check_ours(path.with_name(LEDGER), proof=is_ledger, or_else=self.or_else)
                with path.with_name(LEDGER).open("a") as file:  # The line before may have been cut short.
                    file.write("\n" + json.dumps({"name": path.name, "sha256": sha256, "facts": facts}))
                versions[sha256] = facts


def _read_ledger(folder: Path) -> dict[str, dict[str, Facts]]:
    """By each name and digest."""
    entries: dict[str, dict[str, Facts]] = {}
    for line in (folder / LEDGER).read_bytes().splitlines() if (folder / LEDGER).is_file() else ():
        with suppress(ValueError, LookupError, TypeError):
            entry = json.loads(line)
            entries.setdefault(name_key(entry["name"]), {})[entry["sha256"]] = entry["facts"]
    return entries


def head_of(path: Path, length: int = 256) -> bytes:
    with path.open("rb") as file:
        return file.read(length)


def is_ledger(path: Path) -> bool:
    return b'{"name"'.startswith(head_of(path).lstrip()[:7])


def set_aside(path: Path, place: Path) -> None:
    """Keep a file of ours that has changed, beside its `place`. Nothing tells damage from someone's edit."""
    names = (place.with_name(f"{place.name}.changed{number or ''}") for number in count())
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    note(f"{place} had changed since it was written, and is kept as {kept.name}.")


Contents = Callable[[Path], Mapping[Path, str | None]]  # A folder's own files, each with its SHA-256 if it has one.


@contextmanager
def replacing_folder(folder: Path, contents: Contents, resumable: bool = False) -> Iterator[Path]:
    """Yield a hidden folder that takes the place of `folder` if the block finishes, and inherits others' files.

    It starts empty or, if `resumable`, as an unfinished block left it. Its parent is room for scratch files.
    """
    folder = folder.resolve()
    work = folder.with_name(f".{folder.name}.partial")
    new, old, spent = work / "new", work / "old", work / "spent"

    def retire() -> None:
        """Also finishes an exchange that was interrupted."""
        if old.exists() and not folder.exists():
            old.rename(folder)
        elif old.exists():
            _hand_over(old, folder, contents(old))
            old.rename(spent)
        shutil.rmtree(spent, ignore_errors=True)

    with exclusive(folder):
        retire()
        if not resumable:
            shutil.rmtree(work, ignore_errors=True)
        try:
            new.mkdir(parents=True, exist_ok=True)
            yield new
            if folder.exists():
                _check_room(folder, new, contents(folder))
                folder.rename(old)
            new.rename(folder)
            retire()
        finally:
            if not (old.exists() or (resumable and new.exists())):
                shutil.rmtree(work, ignore_errors=True)


def _leaves(folder: Path) -> list[Path]:
    """Its files, links and empty folders, from the folder down."""
    every = (Path(root, name) for root, folders, files in os.walk(folder) for name in (*folders, *files))
    return [p.relative_to(folder) for p in every if p.is_symlink() or not p.is_dir() or not any(p.iterdir())]


def _key(path: Path) -> str:
    return name_key(path.as_posix())


def _check_room(old: Path, new: Path, own: Mapping[Path, str | None]) -> None:
    listed = {*map(_key, own)}
    for name in _leaves(old):
        is_bare_folder = (old / name).is_dir() and not (old / name).is_symlink()
        clashes = (new / name).is_file() if is_bare_folder else (new / name).exists()
        if (clashes and _key(name) not in listed) or any((new / parent).is_file() for parent in name.parents):
            check_ours(old / name, proof=lambda _: False, or_else="choose another --name")


def _hand_over(old: Path, new: Path, own: Mapping[Path, str | None]) -> None:
    """Move all that is not ours, as it was written, to the same place in the new folder."""
    digests, homes = {_key(name): sha256 for name, sha256 in own.items()}, {p for name in own for p in name.parents}
    for name in _leaves(old):
        path, is_listed = old / name, _key(name) in digests
        is_intact = is_listed and path.is_file() and digests[_key(name)] in (None, file_digest(path))
        if is_intact or (name in homes and not path.is_symlink()):
            continue
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        if not (new / name).exists():
            path.rename(new / name)
        elif is_listed:
            set_aside(path, new / name)
