"""What a Google Drive folder or a Cloud Storage bucket holds."""

import json
import os
import re
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from bs4 import BeautifulSoup

from benchkit.download.web import TIMEOUT, DownloadError, locate, persist, read_url, url_parts

_FILE_URL = "https://drive.google.com/uc?id="
_DRIVE_FILE = re.compile(r"https://drive\.google\.com/(?:file/d/|open\?id=)([\w-]+)")
_DRIVE_FOLDER = re.compile(r"https://drive\.google\.com/drive/(?:u/\d+/)?folders/([\w-]+)")


class Remote(NamedTuple):
    path: PurePosixPath
    url: str
    size: int = 0  # 0 when it is not known.
    checksum: str | None = None


def is_drive_folder(url: str) -> bool:
    return bool(_DRIVE_FOLDER.match(url))


def direct_url(url: str) -> str:
    """The address of a file's bytes, given the link that Google Drive shares or any other."""
    return _FILE_URL + match[1] if (match := _DRIVE_FILE.match(url)) else url


def list_drive_folder(url: str) -> list[Remote]:
    """gdown keeps up with Drive's pages, but cannot be pointed at a mirror."""
    found = [*_list_mirrored_folder(url)] if locate(url) != url else persist(url, lambda: _list_with_gdown(url))
    if not found:
        raise DownloadError(f"Google Drive shows no files in {url} (the link may be closed)")
    return found


def _list_with_gdown(url: str) -> list[Remote]:
    import gdown  # Slow to import.

    try:  # Nothing is written. The output only makes each path begin with the folder's own name.
        files: Any = gdown.download_folder(
            url, output=os.sep, quiet=True, use_cookies=False, skip_download=True, timeout=TIMEOUT
        )
    except gdown.DownloadError:
        return []
    return [Remote(PurePosixPath(*Path(file.local_path).parts[1:]), _FILE_URL + file.id) for file in files]


def _list_mirrored_folder(url: str, under: PurePosixPath | None = None) -> Iterator[Remote]:
    match = _DRIVE_FOLDER.match(url)
    assert match
    page = BeautifulSoup(read_url(f"https://drive.google.com/embeddedfolderview?id={match[1]}"), "html.parser")
    links = [(str(link["href"]), link.get_text(strip=True)) for link in page.select("a[href]")]
    links = [(href, name) for href, name in links if _DRIVE_FILE.match(href) or is_drive_folder(href)]
    under = under or PurePosixPath(page.title.get_text() if page.title else "")
    for href, name in links:
        if is_drive_folder(href):
            yield from _list_mirrored_folder(href, under / name)
        else:
            yield Remote(under / name, direct_url(href))


def list_bucket(url: str) -> Iterator[Remote]:
    """Every object under https://storage.googleapis.com/<bucket>/<folder>, page after page."""
    host, bucket, *folders = url_parts(url)
    query = {"prefix": "".join(f"{folder}/" for folder in folders), "maxResults": "1000"}
    while True:
        try:
            page = json.loads(read_url(f"https://{host}/storage/v1/b/{bucket}/o?{urlencode(query)}"))
        except ValueError:
            raise DownloadError(f"{url} answered with a web page in place of its listing") from None
        for item in page.get("items", []):
            checksum = f"md5:{b64decode(item['md5Hash']).hex()}" if "md5Hash" in item else None
            address = f"https://{host}/{bucket}/{quote(item['name'])}"
            yield Remote(PurePosixPath(item["name"]), address, int(item["size"]), checksum)
        if "nextPageToken" not in page:
            return
        query["pageToken"] = page["nextPageToken"]
