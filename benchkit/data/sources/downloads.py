"""The files at one of a card's addresses: a Google Drive folder, a zip that can be read in parts, or any archive."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from benchkit.data.cards import Download
from benchkit.data.sources.files import SourceFile, as_files, downloaded_members, reading, remote_file
from benchkit.data.sources.listings import Remote, direct_url, is_drive_folder, list_drive_folder
from benchkit.data.sources.request import SourceRequest
from benchkit.download.files import cache_path, download, is_downloaded
from benchkit.download.web import DownloadError, url_parts
from benchkit.download.zips import RemoteZip
from benchkit.progress import format_bytes, note
from benchkit.storage import check_space, digest, file_digest, home


class Offer(NamedTuple):
    files: list[SourceFile]
    sources: dict[str, str] = {}  # What identifies them.
    fetch_ahead: Callable[[Iterable[SourceFile]], None] = lambda files: None  # Where that is quicker than one by one.


def state_size(request: SourceRequest, source: Download) -> None:
    """What the card knows, before the first request."""
    total = 0
    for archive in source.archives:
        url = direct_url(archive.url)
        if archive.size and not is_downloaded(url):
            wanted = archive.size if archive.sha256 else round((archive.used or archive.size) * request.share)
            part = f" of its {format_bytes(archive.size)}" * (wanted < archive.size)
            note(
                f"Source: {f'{archive.name} at ' * bool(archive.name)}{archive.url}, about {format_bytes(wanted)}{part}"
            )
            total += wanted
    if total and source.also:
        note(f"Together about {format_bytes(total)}")
    if total:
        check_download_space(request, direct_url(source.url), total)


def check_download_space(request: SourceRequest, url: str, wanted: int) -> None:
    """All that came from this host may count towards it, so only what cannot fit is refused."""
    at_hand = sum(path.lstat().st_size for path in (home() / "downloads" / url_parts(url)[0]).rglob("*"))
    check_space(home(), wanted - at_hand, f"downloading {request.name}")


def offer(request: SourceRequest, source: Download, in_parts: bool) -> Offer:
    """`in_parts`, it may raise NoRanges, now or when a file is read. Only a whole archive shows its SHA-256."""
    if not source.also:
        return _offer(request, source, in_parts)
    offers = {}
    for archive in source.archives:  # Each is found before any member of a zip is fetched.
        try:
            offers[archive.name or archive.url] = _offer(request, archive, in_parts)
        except DownloadError as error:
            raise type(error)(f"{archive.name or 'an archive'} could not be had: {error.cause}") from None

    def fetch_ahead(files: Iterable[SourceFile]) -> None:
        files = [*files]
        for each in offers.values():
            each.fetch_ahead(files)

    sources = {f"{name} {key}": value for name, each in offers.items() for key, value in each.sources.items()}
    return Offer([file for each in offers.values() for file in each.files], sources, fetch_ahead)


def _offer(request: SourceRequest, source: Download, in_parts: bool) -> Offer:
    if is_drive_folder(source.url):
        note(f"Listing {source.url}")
        return Offer([remote_file(remote) for remote in list_drive_folder(source.url)])
    checksum = source.sha256 and f"sha256:{source.sha256}"
    remote = Remote(PurePosixPath(source.name or url_parts(source.url)[-1]), direct_url(source.url), checksum=checksum)
    if in_parts and not checksum and not is_downloaded(remote.url):
        # No damaged member is ever kept, so there is none to discard.
        archive = remote_file(remote)._replace(
            label=Path(source.name or Path(*url_parts(source.url))), on_damage=lambda: None
        )
        return _parts_of_zip(request, archive, remote.url)
    path = download(remote.url, cache_path(remote.url), checksum, announce=True)
    return Offer(downloaded_members(path, remote.path, request.scratch), {"sha256": source.sha256 or file_digest(path)})


def _parts_of_zip(request: SourceRequest, archive: SourceFile, url: str) -> Offer:
    with reading(archive.label, archive.on_damage):
        remote = RemoteZip(url)
    members = {member.filename: member for member in remote.directory.infolist() if not member.is_dir()}
    listed = [(name, each.file_size, partial(remote.open, each), f"{each.CRC:x}") for name, each in members.items()]
    by_opener = {opener: members[name] for name, _, opener, _ in listed}

    def fetch_ahead(files: Iterable[SourceFile]) -> None:
        if missing := remote.missing(by_opener[file.content] for file in files if file.content in by_opener):
            size = format_bytes(sum(member.compress_size for member in missing))
            note(f"Downloading {len(missing):,} of the archive's {len(members):,} files ({size})")
            # They are kept, and the dataset holds a copy.
            check_space(home(), 2 * sum(member.file_size for member in missing), request.name)
            remote.fetch(missing)

    files = as_files(archive._replace(size=remote.file.size), listed)
    return Offer(files, {"members": digest([(name, crc) for name, _, _, crc in listed])}, fetch_ahead)
