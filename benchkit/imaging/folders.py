"""The pictures in a folder. Every command finds them here, so that all see the same files and none loses one."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchkit.errors import BenchkitError
from benchkit.imaging.files import is_picture
from benchkit.progress import note

# What Windows, macOS and Synology leave in folders of photos, besides hidden files.
_LITTER = {"thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "__macosx", "icon\r", "@eadir"}
_KINDS_NAMED = 8


class Found(NamedTuple):
    pictures: list[Path]  # Sorted. Each begins with the folder as it was given.
    unreadable: dict[Path, str]  # For each, a line that names it and gives the cause and the remedy.

    def complete(self) -> list[Path]:
        """The pictures, for a command whose result would be wrong if any were missing."""
        if self.unreadable:
            raise BenchkitError(next(iter(self.unreadable.values())))
        return self.pictures


def pictures_in(folder: Path, leave_out: Iterable[Path] = ()) -> Found:
    """At any depth and through links, but not in the subfolders `leave_out`. A note tells of other files."""
    if not folder.is_dir():
        raise BenchkitError(f"{folder} is not a folder; check the path")
    found, others = Found([], {}), []
    barred = [path for path in leave_out if path.is_dir()]

    def visit(path: Path, above: tuple[Path, ...]) -> None:
        try:
            if path.is_dir():
                real = path.resolve()
                leads_back = any(each.is_relative_to(real) for each in above)
                if not (leads_back or (above and any(map(path.samefile, barred)))):
                    for entry in _entries(path):
                        visit(entry, (*above, real))
            elif not path.exists():
                found.unreadable[path] = f"{path} is a link to nothing ({path.readlink()}); mend or remove it"
            else:
                (found.pictures if path.is_file() and is_picture(path) else others).append(path)
        except OSError as error:
            found.unreadable[path] = f"{path} cannot be read ({error.strerror}); check its permissions, or move it away"

    visit(folder, ())
    if others:
        kinds = ", ".join(sorted({printable(path.suffix.lower() or path.name) for path in others})[:_KINDS_NAMED])
        note(f"Passing over {len(others):,} other file{'s' * (len(others) > 1)} in {printable(folder)}: {kinds}")
    return found


def _entries(folder: Path) -> Iterator[Path]:
    names = sorted(os.listdir(folder))
    return (folder / name for name in names if not name.startswith(".") and name.lower() not in _LITTER)


def printable(path: Path | str) -> str:
    """Text that JSON and a console can hold: each byte of a file's name that is not UTF-8 is written like %E9."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", str(path))
