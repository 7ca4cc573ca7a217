"""Source files, alike whether they lie in a folder, in an archive or on a server.

Archives are read in place. No member is ever written under its own name, so none can land outside a folder.
"""

import bz2
import glob
import gzip
import lzma
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from stat import S_ISREG
from typing import IO, Any, NamedTuple

import xxhash

from benchkit.data.sources.listings import Remote
from benchkit.download.files import cache_path, discard, download
from benchkit.download.zips import DAMAGE, MAGIC
from benchkit.errors import BenchkitError
from benchkit.imaging.folders import LITTER
from benchkit.imaging.formats import SUFFIXES
from benchkit.progress import format_bytes, note, printable
from benchkit.storage import check_space, digest, name_key

MAX_FILE_BYTES = 2 * 10**9
# Pictures hardly compress, so an archive of them stays far below a hundred times its own size.
MAX_GROWTH, SPARE_BYTES = 100, 200 * 10**6
MAX_NESTING = 3
QUIET_BYTES = 10**8  # Unpacked too soon to be worth a note.

_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_DRIVE_PART = re.compile(r"(.+-\d{8}T\d{6}Z(?:-\d+)?)-\d{3}\.zip")
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_DAMAGE = (*DAMAGE, tarfile.TarError, gzip.BadGzipFile)
_OTHER_ARCHIVES = (b"Rar!", b"7z\xbc\xaf")

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
Member = tuple[str, int, Opener, str | None]  # Its name, size, content and checksum.


class SourceFile(NamedTuple):
    path: PurePosixPath  # With the folders and archives around it, for matching a layout.
    label: Path  # What messages call it.
    stamp: str  # Changes when its content may have.
    size: int
    content: Path | Remote | Opener
    checksum: str | None = None  # What stands for the content, where reading it would mean unpacking or fetching it.
    top: int = 0  # How many parts of `path` lead to the folder or archive that was given.
    on_damage: Callable[[], None] | None = None  # Only what was downloaded has this, so that it is not used again.

    def version(self) -> str:
        """Surer than the stamp, for a file can change and keep its size and times."""
        return self.checksum or xxhash.xxh3_128_hexdigest(self.read())

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if isinstance(self.content, Remote):
            return download(self.content.url, cache_path(self.content.url), self.content.checksum).open("rb")
        return self.content.open("rb") if isinstance(self.content, Path) else self.content()

    def read(self) -> bytes:
        if self.size > MAX_FILE_BYTES:
            raise BenchkitError(f"{self.label} is {format_bytes(self.size)}, too large for a picture; remove it")
        with reading(self.label, self.on_damage), self.open() as stream:
            return stream.read(self.size if callable(self.content) else -1)


def local_file(path: Path) -> SourceFile:
    absolute, status = Path(os.path.abspath(path)), path.stat()  # noqa: PTH100 (a link keeps its own name)
    stamp = f"{absolute} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return SourceFile(PurePosixPath(absolute.as_posix()), path, stamp, status.st_size, path)


def remote_file(remote: Remote) -> SourceFile:
    stamp = f"{remote.url} {remote.checksum}"
    return SourceFile(remote.path, Path(remote.path), stamp, remote.size, remote, stamp)


def gather(paths: Sequence[Path], scratch: Path) -> list[SourceFile]:
    """The files in folders and archives. One of Google Drive's numbered zips brings the others along."""
    found: dict[Path, list[SourceFile]] = {}
    for path in paths:
        if path.is_dir():
            top = len(local_file(path).path.parts)
            found[path.resolve()] = [local_file(file)._replace(top=top) for file in _walk(path)]
        elif path.is_file():
            match = _DRIVE_PART.fullmatch(path.name)
            for part in sorted(path.parent.glob(f"{glob.escape(match[1])}-[0-9][0-9][0-9].zip")) if match else [path]:
                found[part.resolve()] = members(local_file(part), scratch)
        else:
            raise BenchkitError(f"{path} does not exist; check the path")
    return [file for files in found.values() for file in files]


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Through links, but for those that lead back."""
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        try:
            if not _is_visible([path.name]):
                continue
            if S_ISREG(path.stat().st_mode):
                yield path
            elif path.is_dir() and not any(each.is_relative_to(path.resolve()) for each in above):
                yield from _walk(path, above)
        except OSError as error:
            note(f"Passing over {printable(path)}, which cannot be read ({error.strerror})")


def unwrap(files: list[SourceFile], suffices: Callable[[list[SourceFile]], object], scratch: Path) -> list[SourceFile]:
    """Look inside the archives among `files`, and those inside them, until what is in sight suffices."""
    for _ in range(MAX_NESTING):
        if suffices(files):
            break
        files = [
            inner for file in files for inner in (members(file, scratch) if _ARCHIVE.search(file.path.name) else [file])
        ]
    return files


def unwrap_named(files: list[SourceFile], folders: Sequence[str], scratch: Path) -> list[SourceFile]:
    """Look inside the archives that are named as one of these folders."""
    names = {name_key(PurePosixPath(folder).name) for folder in folders}

    def is_wanted(file: SourceFile) -> bool:
        return bool(_ARCHIVE.search(file.path.name)) and name_key(_ARCHIVE.sub("", file.path.name)) in names

    return [inner for file in files for inner in (members(file, scratch) if is_wanted(file) else [file])]


def members(archive: SourceFile, scratch: Path) -> list[SourceFile]:
    """The files in a zip or a tar, known by its content and not by its name."""
    if isinstance(remote := archive.content, Remote):
        path = download(remote.url, cache_path(remote.url), remote.checksum, announce=True)
        return downloaded_members(path, archive.path, scratch)
    with reading(archive.label, archive.on_damage):
        path = (
            archive.content if isinstance(archive.content, Path) else _spool(archive, archive.open, scratch / "packed")
        )
        with path.open("rb") as file:
            magic = file.read(262)
        if magic[:2] in _DECOMPRESSORS and not magic.endswith(b"ustar"):
            path = _spool(archive, partial(_DECOMPRESSORS[magic[:2]], path), scratch / "plain")
        elif not magic.startswith(b"PK") and not tarfile.is_tarfile(path):
            if archive.on_damage and not magic.startswith(_OTHER_ARCHIVES):
                raise EOFError
            raise BenchkitError(f"{archive.label} is not a zip or tar archive; download it again, or unpack it first")
        return as_files(archive, list(_zip_members(path) if magic.startswith(MAGIC) else _tar_members(path)))


def downloaded_members(path: Path, name: PurePosixPath, scratch: Path) -> list[SourceFile]:
    return members(local_file(path)._replace(path=name, on_damage=partial(discard, path)), scratch)


def as_files(archive: SourceFile, listed: Sequence[Member]) -> list[SourceFile]:
    _check_growth(archive, sum(size for _, size, _, _ in listed))
    # An archive may hold bare what its name would have wrapped.
    root = archive.path.with_name(_ARCHIVE.sub("", archive.path.name) or "archive")
    around = archive.top or len(root.parts), archive.on_damage
    return [
        SourceFile(root / name, archive.label / name, f"{archive.stamp} {name}", size, opener, checksum, *around)
        for written, size, opener, checksum in listed
        if _is_visible((name := PurePosixPath(written.replace("\\", "/").lstrip("/"))).parts)
    ]


def _is_visible(parts: Sequence[str]) -> bool:
    """A hidden picture is, so that it can be told of if it lies among a dataset's."""
    is_picture = parts and parts[-1].lower().endswith(SUFFIXES) and not parts[-1].startswith("._")
    return not any(part.startswith(".") or part.lower() in LITTER for part in (parts[:-1] if is_picture else parts))


def _zip_members(path: Path) -> Iterator[Member]:
    archive = zipfile.ZipFile(path)  # It closes when the last of its members is forgotten.
    for member in archive.infolist():
        if not member.is_dir():
            yield member.filename, member.file_size, partial(archive.open, member), f"{member.CRC:x}"


def _tar_members(path: Path) -> Iterator[Member]:
    @contextmanager
    def open_member(member: tarfile.TarInfo) -> Iterator[IO[bytes]]:
        with tarfile.TarFile(path) as own:  # Threads cannot share one.
            file = own.extractfile(member)
            assert file
            yield file

    with tarfile.TarFile(path) as archive:
        yield from ((each.name, each.size, partial(open_member, each), None) for each in archive if each.isfile())
        if archive.offset + tarfile.BLOCKSIZE > path.stat().st_size:  # Cut between members, it ends quietly.
            raise EOFError


def _spool(archive: SourceFile, opener: Opener, scratch: Path) -> Path:
    """A plain copy of a stream that cannot be read out of order."""
    path = scratch / digest(archive.stamp)
    if not path.exists():
        if archive.size > QUIET_BYTES:
            note(f"Unpacking {archive.label}")
        scratch.mkdir(parents=True, exist_ok=True)
        check_space(scratch, archive.size, f"unpacking {archive.label}")
        unfinished = path.with_suffix(".partial")
        with opener() as source, unfinished.open("wb") as copy:
            while chunk := source.read(1 << 20):
                copy.write(chunk)
                _check_growth(archive, copy.tell())
        unfinished.replace(path)
    return path


def _check_growth(archive: SourceFile, unpacked: int) -> None:
    if unpacked > MAX_GROWTH * archive.size + SPARE_BYTES:
        raise BenchkitError(
            f"{archive.label} unpacks to over {MAX_GROWTH} times its size, as pictures do not; "
            "if you trust it, unpack it yourself and give the folder"
        )


@contextmanager
def reading(label: Path, on_damage: Callable[[], None] | None) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        if on_damage:
            on_damage()
            raise BenchkitError(f"{label} came truncated or damaged; run this again to fetch it anew") from None
        raise BenchkitError(f"{label} is truncated or damaged; delete the archive and download it again") from None
    except RuntimeError:  # What zipfile raises for a password or an unknown method.
        raise BenchkitError(f"{label} is encrypted or packed in an unusual way; unpack the archive first") from None
