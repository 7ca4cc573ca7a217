"""The source of most cards: ready-made pairs in folders, an archive or Google Drive."""

from pathlib import PurePosixPath

from benchkit.data.dataset import ROLES
from benchkit.data.sources.files import SourceFile, gather, members, remote_file, unwrap
from benchkit.data.sources.layouts import Assignment, find_layout, listed_splits, shared_name
from benchkit.data.sources.listings import Remote, direct_url, is_drive_folder, list_drive_folder
from benchkit.data.sources.pairs import pending_copy
from benchkit.data.sources.request import FoundPairs, SourceRequest
from benchkit.download.files import cache_path
from benchkit.download.web import url_parts
from benchkit.progress import note
from benchkit.storage import file_digest


def find_pairs(request: SourceRequest) -> FoundPairs:
    """Pairs that someone has already rendered and laid out in folders."""
    card = request.card
    files, sources = _release_files(request)
    files = unwrap(files, lambda seen: find_layout(card, seen), request.scratch)
    if not (layout := find_layout(card, files)):
        folders = next(iter(card.layouts[0].values()))
        raise request.lacks(f"pairs in folders such as {folders.input} and {folders.target}")
    keys = {split: sorted(inputs.keys() | targets.keys()) for split, (inputs, targets) in layout.items()}
    if "all" in layout:
        places = listed_splits(card, files, keys["all"])
    else:
        places = [Assignment(key, split) for split in keys for key in keys[split]]
    pending, rejected, absent = [], {}, []
    for key, split, half in places:
        before, after = (side.get(key) for side in layout.get(split) or layout["all"])
        if before and after:
            name, both = shared_name(card, before.path.stem), dict(zip(ROLES, (before, after), strict=True))
            pair = pending_copy(name, split, both, card.input.encoding, card.ignore_target_profiles)
            pending.append(pair._replace(facts={"half": half}))
        elif lonely := before or after:
            rejected[key] = f"{lonely.label} has no partner"
        else:
            absent.append(key)
    if not pending:
        raise request.lacks("pair that its lists name")
    if rejected:
        note(f"Skipped {len(rejected):,} without a partner: {next(iter(rejected.values()))}")
    if absent:
        note(f"Skipped {len(absent):,} listed without any file, such as {absent[0]!r}")
    rejected |= dict.fromkeys(absent, "listed, but it has no files")
    return FoundPairs([*request.within_limit(pending)], rejected, sources=sources)


def _release_files(request: SourceRequest) -> tuple[list[SourceFile], dict[str, str]]:
    """The files, and the checksum of the archive that they were downloaded in."""
    if request.download is None:
        return gather(request.given, request.scratch), {}
    url, sha256 = request.download.url, request.download.sha256
    if is_drive_folder(url):
        note(f"Listing {url}")
        return [remote_file(remote) for remote in list_drive_folder(url)], {}
    archive = Remote(PurePosixPath(url_parts(url)[-1]), direct_url(url), checksum=sha256 and f"sha256:{sha256}")
    files = members(remote_file(archive), request.scratch)
    return files, {"sha256": sha256 or file_digest(cache_path(archive.url))}
