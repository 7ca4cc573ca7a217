"""The pictures in a folder. Every command finds them here, so that all see the same files and none loses one."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchkit.errors import BenchkitError
from benchkit.imaging.formats import is_picture
from benchkit.progress import note, printable

# What Windows, macOS and Synology leave in folders of photos.
LITTER = {"thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "__macosx", "icon\r", "@eadir"}
_KINDS_NAMED = 8


class Found(NamedTuple):
    pictures: list[Path]  # Sorted. Each begins with the folder as it was given.
    unreadable: dict[Path, str]  # For each, a line that names it and gives the cause and the remedy.

    def complete(self) -> list[Path]:
        """The pictures, for a command whose result would be wrong if any were missing."""
        if self.unreadable:
            raise BenchkitError(next(iter(self.unreadable.values())))
        return self.pictures


def pictures_in(folder: Path, leave_out: Iterable[Path] = (), is_wanted: Callable[[Path], bool] = is_picture) -> Found:
    """At any depth and through links, but not in the subfolders `leave_out`. Notes tell of all else."""
    if not folder.is_dir():
        raise BenchkitError(f"{folder} is not a folder; check the path")
    found, barred = Found([], {}), [path for path in leave_out if path.is_dir()]
    others: list[Path] = []
    hidden: list[Path] = []
    loops: list[Path] = []

    def visit(path: Path, above: tuple[Path, ...]) -> None:
        try:
            if above and path.is_dir() and any(map(path.samefile, barred)):
                return
            if above and path.name.startswith("."):
                if path.is_dir() or is_wanted(path):
                    hidden.append(path)
            elif not path.exists():
                found.unreadable[path] = f"{path} is a link to nothing ({path.readlink()}); mend or remove it"
            elif not path.is_dir():
                (found.pictures if path.is_file() and is_wanted(path) else others).append(path)
            elif any(each.is_relative_to(path.resolve()) for each in above):
                loops.append(path)
            else:
                for entry in sorted(path.iterdir()):
                    if entry.name.lower() not in LITTER and not entry.name.startswith("._"):
                        visit(entry, (*above, path.resolve()))
        except OSError as error:
            found.unreadable[path] = f"{path} cannot be read ({error.strerror}); check its permissions, or move it away"

    visit(folder, ())
    if others:
        kinds = ", ".join(sorted({printable(path.suffix.lower() or path.name) for path in others})[:_KINDS_NAMED])
        note(f"Passing over {len(others):,} other file{'s' * (len(others) > 1)} in {printable(folder)}: {kinds}")
    note_unused(hidden, "hidden item")
    note_unused(loops, "circular link")
    return found


def note_unused(paths: Sequence[Path], kind: str, reason: str = "") -> None:
    if paths:
        some = f"the {kind}" if len(paths) == 1 else f"{len(paths):,} {kind}s such as"
        note(f"Passing over {some} {printable(paths[0])}{reason and f', {reason}'}.")
