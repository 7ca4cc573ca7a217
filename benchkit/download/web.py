"""Requests that go through the mirror, and are tried again when a server falters."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from time import sleep
from typing import TypeVar
from urllib.parse import parse_qs, unquote, urlsplit

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader, MaxRetryError

from benchkit.errors import BenchkitError
from benchkit.progress import note

T = TypeVar("T")

PAUSES = (1, 2, 4, 8, 16, 32)  # Seconds before each further attempt.
LONGEST_PAUSE = 600
TIMEOUT = 60
CHUNK_BYTES = 1 << 16
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_answering_hosts: set[str] = set()


class DownloadError(BenchkitError):
    """The remedy depends on what was wanted, so callers add theirs to `cause`."""

    def __init__(self, cause: str, remedy: str = "try again later") -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause


class NotFound(DownloadError):
    pass


def url_parts(url: str) -> list[str]:
    """The host and the path, as names that stay inside a folder."""
    address = urlsplit(url)
    parts = unquote(f"{address.netloc}/{address.path}").replace("\\", "/").split("/")
    return [part for part in parts if part not in ("", ".", "..")]


def locate(url: str) -> str | Path:
    """Where `url` is looked up. A folder has no queries, so there Google Drive's `?id=` becomes a file name."""
    mirror = os.environ.get("BENCHKIT_MIRROR", "").rstrip("/")
    if not mirror:
        return url
    if mirror.startswith(("http://", "https://")):
        return f"{mirror}/{url.partition('://')[2]}"
    identifier = parse_qs(urlsplit(url).query).get("id", [])
    return Path(unquote(mirror.removeprefix("file://")), *url_parts(url), *identifier).expanduser()


def ask(url: str, headers: Mapping[str, str] = {}) -> requests.Response:
    """One attempt, whatever its status. The body is still to be read."""
    source = locate(url)
    if isinstance(source, Path):
        return _from_folder(source, headers)
    # Offsets and lengths must count the file's own bytes, and Google Drive's refusals are known by their words.
    always = {"Accept-Encoding": "identity", "Accept-Language": "en"}
    response = requests.get(source, headers={**always, **headers}, stream=True, timeout=TIMEOUT)
    _answering_hosts.add(urlsplit(source).netloc)
    return response


def checked(response: requests.Response) -> requests.Response:
    if not response.ok and response.status_code != requests.codes.range_not_satisfiable:
        response.close()
        response.raise_for_status()
    return response


def _from_folder(path: Path, headers: Mapping[str, str]) -> requests.Response:
    """A folder answers as a server that sends parts, and does not resume."""
    if not path.is_file():
        raise NotFound(f"could not fetch {path} (No such file or directory)")
    response, size = requests.Response(), path.stat().st_size
    response.status_code, response.raw = HTTPStatus.OK, path.open("rb")
    if (part := re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", ""))) and int(part[2]) < size:
        response.status_code = HTTPStatus.PARTIAL_CONTENT
        response.headers["Content-Range"] = f"bytes {part[1]}-{part[2]}/{size}"
        response.raw.seek(int(part[1]))
    else:
        response.headers["Content-Length"] = str(size)
    return response


def persist(url: str, attempt: Callable[[], T], reached: Callable[[], int] = int) -> T:
    """Repeat `attempt` through passing faults. Patience is renewed whenever it has `reached` further than before."""
    pauses, furthest = iter(PAUSES), reached()
    while True:
        try:
            return attempt()
        except requests.RequestException as error:
            if reached() > furthest:
                pauses, furthest = iter(PAUSES), reached()
            source = str(locate(url))
            cause, asked = _diagnose(error, source)
            pause = next(pauses, None)
            if asked is None or pause is None or asked > LONGEST_PAUSE:
                kind = NotFound if cause == "HTTP 404" else DownloadError
                raise kind(f"could not fetch {source} ({cause})") from None
            note(f"Trying {source} again in {max(pause, asked):.0f} s ({cause})")
            sleep(max(pause, asked))


def _diagnose(error: requests.RequestException, source: str) -> tuple[str, float | None]:
    """What went wrong, and the least time to wait, or None if waiting will not help."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        cause = f"HTTP {error.response.status_code}"
        if error.response.status_code not in _PASSING_STATUSES:
            return cause, None
        with suppress(KeyError, InvalidHeader):
            asked = Retry().parse_retry_after(error.response.headers["Retry-After"])
            return f"{cause}, Retry-After {asked:.0f} s", asked
        return cause, 0
    if isinstance(error, ValueError):
        return "not a valid address", None
    if error.args and isinstance(error.args[0], MaxRetryError):
        # A machine that is offline should hear so at once.
        cause = "certificate refused" if isinstance(error, requests.exceptions.SSLError) else "no connection"
        return cause, 0 if urlsplit(source).netloc in _answering_hosts else None
    return "the connection dropped", 0


def read_url(url: str) -> bytes:
    """A listing or an index, which is not worth keeping."""
    return persist(url, lambda: checked(ask(url)).content)
