"""Some members of a zip on a server, each fetched once, checked by its CRC-32 and kept in the cache."""

import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import IO

from benchkit.download.files import cache_path
from benchkit.download.ranges import NoRanges, RemoteFile, first_bytes
from benchkit.download.web import CHUNK_BYTES
from benchkit.progress import track
from benchkit.storage import check_space, digest, exclusive

MAGIC = b"PK\x03\x04"
GAP_BYTES = 1 << 14  # Between two members, so few are cheaper to fetch than to skip.
QUIET_BYTES = 10**7  # Fetched too soon to be worth a progress bar.
# A name in a damaged header may not decode, which is a ValueError.
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)


class RemoteZip:
    def __init__(self, url: str) -> None:
        magic, size = first_bytes(url, len(MAGIC))
        if magic != MAGIC:
            raise NoRanges(f"{url} is not a zip")
        self.file, self.folder = RemoteFile(url, size), members_folder(url)
        self.directory = zipfile.ZipFile(self.file)
        starts = {member.header_offset for member in self.directory.infolist()}
        if not all(0 <= start < self.directory.start_dir for start in starts):
            raise zipfile.BadZipFile
        self._ends = dict(pairwise(sorted({*starts, self.directory.start_dir})))

    def missing(self, members: Iterable[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
        return [member for member in {*members} if not self._path(member).exists()]

    def fetch(self, members: Sequence[zipfile.ZipInfo]) -> None:
        """Neighbours come in one request. One that comes damaged is left for `open` to ask for again."""

        def sizes() -> Iterator[int]:
            for span, run in self._runs(members):
                self.file.expect(span)
                for member in run:
                    with suppress(*DAMAGE, RuntimeError):
                        yield from self._copy(member)

        total = sum(member.file_size for member in members)
        self.folder.mkdir(parents=True, exist_ok=True)
        check_space(self.folder, total, self.file.url)
        with exclusive(self.folder, wait=True):
            for _ in track(sizes(), "Downloading", total, size=int) if total > QUIET_BYTES else sizes():
                pass

    def open(self, member: zipfile.ZipInfo) -> IO[bytes]:
        path, attempts = self._path(member), 0
        while not path.exists() or _crc(path) != member.CRC:
            if (attempts := attempts + 1) > 2:
                raise zipfile.BadZipFile
            self.fetch([member])
        return path.open("rb")

    def _path(self, member: zipfile.ZipInfo) -> Path:
        return self.folder / digest([member.filename, member.CRC])[:32]

    def _runs(self, members: Iterable[zipfile.ZipInfo]) -> Iterator[tuple[range, list[zipfile.ZipInfo]]]:
        runs: list[list[zipfile.ZipInfo]] = []
        for member in sorted(members, key=lambda member: member.header_offset):
            if not runs or member.header_offset > self._ends[runs[-1][-1].header_offset] + GAP_BYTES:
                runs.append([])
            runs[-1].append(member)
        return ((range(run[0].header_offset, self._ends[run[-1].header_offset]), run) for run in runs)

    def _copy(self, member: zipfile.ZipInfo) -> Iterator[int]:
        """`zipfile` checks the CRC as it reads the last bytes."""
        unfinished = self.folder / ".partial"
        with self.directory.open(member) as source, unfinished.open("wb") as copy:
            while chunk := source.read(CHUNK_BYTES):
                yield copy.write(chunk)
        unfinished.replace(self._path(member))


def members_folder(url: str) -> Path:
    return cache_path(url).with_name(f"{cache_path(url).name}.members")


def _crc(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            value = zlib.crc32(chunk, value)
    return value
