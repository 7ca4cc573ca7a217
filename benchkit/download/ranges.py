"""Parts of a file on a server. Libraries that read ranges neither resume one nor get past Google Drive's pages."""

import io
import os
import re
from collections.abc import Iterator
from typing import Any

import requests

from benchkit.download.pages import get_file
from benchkit.download.web import CHUNK_BYTES, DownloadError, persist


class NoRanges(DownloadError):
    """The whole file may still be had."""


def first_bytes(url: str, count: int) -> tuple[bytes, int]:
    """How a file begins, and its size."""

    def attempt() -> tuple[bytes, int]:
        response, size = _get_range(url, range(count))
        with response:
            return next(response.iter_content(count), b""), size

    return persist(url, attempt)


def _get_range(url: str, span: range, size: int | None = None) -> tuple[requests.Response, int]:
    """The reply and the file's size, if it is the very range that was asked for, of a file that has not changed."""
    response = get_file(url, {"Range": f"bytes={span[0]}-{span[-1]}"})
    match = re.fullmatch(rf"bytes {span[0]}-{span[-1]}/(\d+)", response.headers.get("Content-Range", ""))
    if response.status_code != requests.codes.partial_content or not match or size not in (None, int(match[1])):
        response.close()
        raise NoRanges(f"{url} did not send the part that was asked for")
    return response, int(match[1])


def _chunks(url: str, span: range, size: int) -> Iterator[bytes]:
    """One request, and another for the rest whenever the connection drops."""

    def rest() -> Iterator[bytes]:
        with _get_range(url, span, size)[0] as response:
            yield from response.iter_content(CHUNK_BYTES)
        raise requests.ConnectionError  # Nobody asks for more once the span is complete.

    chunks = rest()

    def attempt() -> bytes:
        nonlocal chunks
        try:
            return next(chunks)[: len(span)]
        except requests.RequestException:
            chunks = rest()
            raise

    while span:
        chunk = persist(url, attempt)
        span = span[len(chunk) :]
        yield chunk


class RemoteFile(io.RawIOBase):
    """A file of which only the parts that are read get fetched. Each read is a request, unless it was expected."""

    def __init__(self, url: str, size: int) -> None:
        self.url, self.size, self.position = url, size, 0
        self.expect(range(0))

    def expect(self, span: range) -> None:
        """Serve the coming reads, which go forward through `span`, from one request."""
        self._span, self._held, self._chunks = span, bytearray(), _chunks(self.url, span, self.size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readall(self) -> bytes:
        return self.read(max(self.size - self.position, 0))

    def readinto(self, buffer: Any) -> int:
        start, end = self.position, min(self.position + len(buffer), self.size)
        if not 0 <= start < end:
            return 0
        if start < self._span.start or end > self._span.stop:
            self.expect(range(start, end))
        span, self._span = self._span, range(0)  # If the request fails, nothing more is expected of it.
        while len(self._held) < end - span.start:
            self._held += next(self._chunks)
        buffer[: end - start] = self._held[start - span.start : end - span.start]
        del self._held[: end - span.start]
        self._span, self.position = range(end, span.stop), end
        return end - start
