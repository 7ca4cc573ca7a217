"""Whole files, downloaded once, resumed where they broke off, and checked."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from urllib.parse import urlsplit

import requests

from benchkit.download.pages import get_file, page_instead
from benchkit.download.web import CHUNK_BYTES, DownloadError, locate, persist, url_parts
from benchkit.errors import BenchkitError
from benchkit.progress import format_bytes, note, track
from benchkit.storage import check_space, digest, exclusive, file_digest, home

AT_ONCE = 4
_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
_turns = threading.Semaphore(AT_ONCE)
_is_offline = ContextVar("is_offline", default=False)


class NotFetched(BenchkitError):
    pass


@contextmanager
def offline() -> Iterator[None]:
    """Within it, only what is already here can be had."""
    token = _is_offline.set(True)
    try:
        yield
    finally:
        _is_offline.reset(token)


def cache_path(url: str) -> Path:
    query = urlsplit(url).query
    name = "/".join(url_parts(url)) + (f"-{digest(query)[:16]}" if query else "")
    return home() / "downloads" / name.replace(":", "_")


def fetch(url: str, sha256: str) -> Path:
    """The local copy of `url`, fetched unless one with this checksum is already there."""
    path = cache_path(url)
    try:
        return download(url, path, f"sha256:{sha256}", announce=not isinstance(locate(url), Path))
    except DownloadError as error:
        raise BenchkitError(f"{error.cause}; try again, or save {url} as {path}") from None


def download(url: str, path: Path, checksum: str | None = None, announce: bool = False) -> Path:
    """A copy of `url` at `path`, or beside it if a wrong file of somebody else's lies there.

    A checksum is written `sha256:<hex>` or `md5:<hex>`.
    """
    # A few hundred locks serve all files, where one beside each would be left in thousands.
    with exclusive(home() / "downloads" / ".locks" / digest(url)[:2], wait=True):
        path, is_sound = _place(path, checksum)
        if is_sound:
            return path
        if _is_offline.get():
            raise NotFetched(f"{url} has not been downloaded")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial, version = _beside(path, "partial"), _beside(path, "version")
        with _turns:
            persist(url, lambda: _resume(url, partial, version, announce), lambda: _size(partial))
        version.unlink(missing_ok=True)
        with partial.open("rb") as file:
            is_page = _PAGE.match(file.read(1024))
        if is_page or not _matches(partial, checksum):
            partial.unlink()
            raise page_instead(url) if is_page else DownloadError(f"{url} does not have the expected checksum")
        _beside(path, "fetched").write_text(_stamp(partial))
        _beside(path, "damaged").unlink(missing_ok=True)
        return partial.replace(path)


def find_copy(url: str) -> Path:
    """Where the cache has `url`, if it does."""
    return _place(cache_path(url), None)[0]


def is_downloaded(url: str) -> bool:
    return _place(cache_path(url), None)[1]


def discard(path: Path) -> None:
    """Never use this damaged copy again. It is deleted only if we fetched it, and nobody has changed it since."""
    with suppress(OSError):  # It may be gone already, or open, which on Windows keeps it.
        _beside(path, "damaged").write_text(_stamp(path))
        if _is_marked(path, "fetched"):
            path.unlink()


def _place(path: Path, checksum: str | None) -> tuple[Path, bool]:
    """Where a sound copy is, or else where one may go."""
    while os.path.lexists(path):
        if path.is_file() and not _is_marked(path, "damaged") and _matches(path, checksum):
            return path, True
        if _is_marked(path, "fetched"):
            break
        path = path.with_name(f"new-{path.name}")
    return path, False


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(f".{path.name}.{ending}")


def _stamp(path: Path) -> str:
    status = path.lstat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _is_marked(path: Path, mark: str) -> bool:
    return _beside(path, mark).is_file() and _beside(path, mark).read_text() == _stamp(path)


def _matches(path: Path, checksum: str | None) -> bool:
    algorithm, _, expected = (checksum or "").partition(":")
    return not checksum or file_digest(path, algorithm) == expected.lower()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _resume(url: str, partial: Path, version: Path, announce: bool) -> None:
    """Add the rest of the file to `partial`. `version` keeps a changed file from being joined to an old one."""
    start = _size(partial)
    headers = {"Range": f"bytes={start}-"} if start else {}
    if start and _size(version):
        headers["If-Range"] = version.read_text()
    with get_file(url, headers) as response:
        if response.status_code == requests.codes.ok:  # The range was ignored, or the file has changed.
            start = 0
            partial.unlink(missing_ok=True)
            tag = response.headers.get("ETag", "W/")  # A weak tag may not stand in If-Range.
            version.write_text(response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag)
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            partial.unlink(missing_ok=True)
            raise requests.ConnectionError
        left = int(response.headers.get("Content-Length", 0))
        check_space(partial.parent, left, url)
        chunks = response.iter_content(CHUNK_BYTES)
        if announce:
            note(f"Downloading {url}" + (f" ({format_bytes(start + left)})" if left else ""))
            chunks = track(chunks, "Downloading", start + left, start, size=len) if left else chunks
        with partial.open("ab") as file:
            file.writelines(chunks)
