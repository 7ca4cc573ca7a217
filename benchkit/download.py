"""Files from the internet, or from the mirror that stands in for it."""

import os
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pooch

from benchkit.errors import BenchkitError
from benchkit.progress import note
from benchkit.storage import home, replacing


def _host_and_path(url: str) -> str:
    return "".join(urlsplit(url)[1:3])


def cache_path(url: str) -> Path:
    return home() / "downloads" / unquote(_host_and_path(url)).replace(":", "_")


def fetch(url: str, sha256: str) -> Path:
    """The local copy of `url`, fetched unless one with this checksum is already there."""
    path = cache_path(url)
    if path.is_file() and pooch.file_hash(path) == sha256:
        return path
    mirror = os.environ.get("BENCHKIT_MIRROR")
    source = f"{mirror.rstrip('/')}/{_host_and_path(url)}" if mirror else url
    remedy = f"try again, or save {url} as {path}"
    with replacing(path) as temporary:
        try:
            if source.startswith(("http://", "https://")):
                note(f"Downloading {source}")
                pooch.HTTPDownloader(chunk_size=1 << 20)(source, temporary, None)
            else:
                shutil.copyfile(Path(unquote(source.removeprefix("file://"))).expanduser(), temporary)
        except OSError as error:
            response = getattr(error, "response", None)
            cause = error.strerror or type(error).__name__ if response is None else f"HTTP {response.status_code}"
            raise BenchkitError(f"could not fetch {source} ({cause}); {remedy}") from None
        if pooch.file_hash(temporary) != sha256:
            raise BenchkitError(f"{source} does not have the expected checksum; {remedy}")
    return path
