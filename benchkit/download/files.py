"""Whole files, downloaded once, resumed where they broke off, and checked."""

import re
import threading
from pathlib import Path
from urllib.parse import urlsplit

import requests

from benchkit.download.web import DownloadError, get, locate, persist, url_parts
from benchkit.errors import BenchkitError
from benchkit.progress import format_bytes, note, track
from benchkit.storage import check_space, digest, exclusive, file_digest, home

AT_ONCE = 4
CHUNK_BYTES = 1 << 16
_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
_turns = threading.Semaphore(AT_ONCE)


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
    """Make `path` a copy of `url`, unless it is one. A checksum is written `sha256:<hex>` or `md5:<hex>`."""
    # A few hundred locks serve all files, where one beside each would be left in thousands.
    with exclusive(home() / "downloads" / ".locks" / digest(url)[:2], wait=True):
        if path.is_file() and _matches(path, checksum):
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        partial, version = (path.with_name(f".{path.name}.{ending}") for ending in ("partial", "version"))
        with _turns:
            persist(url, lambda: _resume(url, partial, version, announce), lambda: _size(partial))
        version.unlink(missing_ok=True)
        with partial.open("rb") as file:
            is_page = _PAGE.match(file.read(1024))
        if is_page or not _matches(partial, checksum):
            partial.unlink()
            raise _page_instead(url) if is_page else DownloadError(f"{url} does not have the expected checksum")
        return partial.replace(path)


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
    with _get_file(url, headers) as response:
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


def _get_file(url: str, headers: dict[str, str]) -> requests.Response:
    response = get(url, headers)
    if _is_page(response) and urlsplit(url).netloc == "drive.google.com":
        response = get(_confirmed(url, response.text), headers)
    if _is_page(response):
        response.close()
        raise _page_instead(url)
    return response


def _is_page(response: requests.Response) -> bool:
    is_html = response.headers.get("Content-Type", "").startswith("text/html")
    return is_html and response.ok and "Content-Disposition" not in response.headers


def _confirmed(url: str, page: str) -> str:
    """Google Drive asks before it sends a file too large for its virus scan."""
    from gdown.download import get_url_from_gdrive_confirmation  # Slow to import.
    from gdown.exceptions import FileURLRetrievalError

    try:
        return get_url_from_gdrive_confirmation(page)
    except FileURLRetrievalError:
        raise DownloadError(f"Google Drive refuses {url} (its daily quota is spent, or the link is closed)") from None


def _page_instead(url: str) -> DownloadError:
    return DownloadError(f"{url} answered with a web page in place of the file")
