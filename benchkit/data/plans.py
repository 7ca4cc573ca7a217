"""What a card's source is asked for, and what it answers with. Also the source of most cards: ready-made pairs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from benchkit.data.cards import Card, Download
from benchkit.data.entries import Entry, gather, members, remote_entry, unwrap
from benchkit.data.layouts import Place, WrongSource, find_layout, listed_places, shared_name
from benchkit.data.prepare import copy_job
from benchkit.data.staging import Job
from benchkit.download.files import cache_path
from benchkit.download.listings import Remote, direct_url, is_drive_folder, list_drive_folder
from benchkit.download.web import url_parts
from benchkit.progress import note
from benchkit.storage import file_digest

Placed = TypeVar("Placed", Job, Place)


class Request(NamedTuple):
    name: str
    card: Card
    given: Sequence[Path]  # What the user fetched by hand.
    download: Download | None
    limit: int | None
    keep_originals: bool
    scratch: Path


class Plan(NamedTuple):
    jobs: list[Job]
    rejected: dict[str, str] = {}
    counts: dict[str, int] = {}  # Whatever the card counts besides pairs.
    sources: dict[str, str] = {}


def first_of_each_split(items: Iterable[Placed], limit: int | None) -> list[Placed]:
    seen: Counter[str] = Counter()
    kept = []
    for item in items:
        seen[item.split] += 1
        if limit is None or seen[item.split] <= limit:
            kept.append(item)
    return kept


def wrong_source(request: Request, expected: str) -> WrongSource:
    where = " and ".join(map(str, request.given)) or (request.download and request.download.url)
    page = f", which is at {request.card.page}" if request.card.page else ""
    return WrongSource(f"{where} holds no {expected}; give --from the files of {request.name}{page}")


def plan_release(request: Request) -> Plan:
    """Pairs that someone has already rendered and laid out in folders."""
    card = request.card
    entries, sources = _release_files(request)
    entries = unwrap(entries, lambda seen: find_layout(card, seen), request.scratch)
    if not (layout := find_layout(card, entries)):
        folders = next(iter(card.layouts[0].values()))
        raise wrong_source(request, f"pairs in folders such as {folders.input} and {folders.target}")
    keys = {split: sorted(inputs.keys() | targets.keys()) for split, (inputs, targets) in layout.items()}
    if "all" in layout:
        places = listed_places(card, entries, keys["all"])
    else:
        places = [Place(key, split) for split in keys for key in keys[split]]
    jobs, rejected, absent = [], {}, []
    for key, split, half in places:
        before, after = (side.get(key) for side in layout.get(split) or layout["all"])
        if before and after:
            name = shared_name(card, before.path.stem)
            job = copy_job(
                name, split, {"input": before, "target": after}, card.input.encoding, card.ignore_target_profiles
            )
            jobs.append(job._replace(facts={"half": half}))
        elif lonely := before or after:
            rejected[key] = f"{lonely.label} has no partner"
        else:
            absent.append(key)
    if not jobs:
        raise wrong_source(request, "pair that its lists name")
    if rejected:
        note(f"Skipped {len(rejected):,} without a partner: {next(iter(rejected.values()))}")
    if absent:
        note(f"Skipped {len(absent):,} listed without any file, such as {absent[0]!r}")
    rejected |= dict.fromkeys(absent, "listed, but it has no files")
    return Plan(first_of_each_split(jobs, request.limit), rejected, sources=sources)


def _release_files(request: Request) -> tuple[list[Entry], dict[str, str]]:
    """The files, and the checksum of the archive that they were downloaded in."""
    if request.download is None:
        return gather(request.given, request.scratch), {}
    url, sha256 = request.download.url, request.download.sha256
    if is_drive_folder(url):
        note(f"Listing {url}")
        return [remote_entry(remote) for remote in list_drive_folder(url)], {}
    archive = Remote(PurePosixPath(url_parts(url)[-1]), direct_url(url), checksum=sha256 and f"sha256:{sha256}")
    entries = members(remote_entry(archive), request.scratch)
    return entries, {"sha256": sha256 or file_digest(cache_path(archive.url))}
