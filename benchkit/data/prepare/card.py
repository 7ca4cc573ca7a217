"""Preparing the dataset that a card describes: fetch, find the files, pair, check, convert, write."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from benchkit.data.cards import Card, Download, Table, card_names, find_card
from benchkit.data.dataset import Dataset, Kept, Manifest, open_dataset, prepared_names
from benchkit.data.prepare.staging import Stage, convert_all, staging
from benchkit.data.prepare.writing import Done, finish, input_kind, name_taken, split_pairs, unpaired_fields
from benchkit.data.sources import fivek, hdrplus, release
from benchkit.data.sources.rendering import DECODERS
from benchkit.data.sources.request import FoundPairs, SourceRequest
from benchkit.data.stored_pictures import File, is_intact
from benchkit.download.files import AT_ONCE
from benchkit.download.web import DownloadError
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.progress import note, printable
from benchkit.storage import NoSpace, folder_name
from benchkit.threads import CORES, map_ahead
from benchkit.user_toml import invalid

Finder = Callable[..., FoundPairs]
_RENDERINGS: dict[str, tuple[type[Table], Finder]] = {
    "fivek": (fivek.Settings, fivek.find_pairs),
    "hdrplus": (hdrplus.Settings, hdrplus.find_pairs),
}


class Attempt(NamedTuple):
    """What one source gave."""

    found: FoundPairs
    done: Done
    rejected: dict[str, str]


def prepare_card(
    card_name: str,
    given: Sequence[Path],
    name: str | None,
    limit: int | None,
    changes: Mapping[str, Any],
    keep_originals: bool,
    overwrite: bool,
) -> Dataset:
    """`card_name` is one of ours or a TOML file, `given` replaces the download, and `changes` are from --set."""
    card = find_card(card_name)
    finder, chosen = _choose(card, card_name, changes)
    unusual = [str(word).lower() for setting in chosen.model_dump(exclude_defaults=True).items() for word in setting]
    name = name or folder_name(Path(card_name).stem, *unusual)
    settings = {"card": card.identities(card_name)[0], "limit": limit} | chosen.model_dump()
    if not given and not card.downloads:
        page = f"fetch the files by way of {card.page} and give them" if card.page else "give the files"
        raise UsageError(f"{card_name} names nothing to download; {page} with --from PATH")
    old = open_dataset(name) if not overwrite and name in prepared_names() else None
    is_repeated = old is not None and _was_made_so(old.manifest, card.identities(card_name), settings)
    if old and is_repeated and not given and _is_current(old, card):
        return old
    if old and not old.manifest.partial and (limit or "card" not in old.manifest.settings):
        raise name_taken(name)  # Before the download, since it could only end so.
    if not given:
        note(f"Licence: {card.licence}")

    def find(stage: Stage, download: Download | None) -> FoundPairs:
        about = Path(card_name).stem, card, card_name in card_names()
        found = finder(SourceRequest(*about, given, download, limit, keep_originals, stage.scratch))
        origin = {"url": download.url} if download else {"from": ", ".join(printable(path.resolve()) for path in given)}
        return found._replace(sources=origin | found.sources | (DECODERS if card.rendering else {}))

    with staging(name, overwrite) as stage:
        try:
            best = _convert(stage, find(stage, None)) if given else _best_download(stage, card, limit, find)
        except DownloadError as error:
            options = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
            command = shlex.join(["benchkit", "prepare", card_name, *options, "--from", "PATH"])
            by_hand = "" if given else f"download it from {card.page or card.downloads[0].url} and run `{command}`"
            remedy = by_hand or "put that file among those given with --from"
            raise BenchkitError(f"{error.cause}; run this again to resume, or {remedy}") from None
        was_downloaded = old and is_repeated and old.manifest.partial and "url" in old.manifest.sources
        gain = len(best.done) - sum(old.manifest.counts().values()) if old and was_downloaded and not given else 0
        if gain < 0:
            raise BenchkitError(
                f"the sources now have fewer pairs than {name!r}, which stays as it is; try again later"
            )
        # A fuller download supersedes a partial one, even if it is from another source with other bytes.
        return _write(stage._replace(overwrite=overwrite or gain > 0), card_name, card, best, settings)


def _best_download(
    stage: Stage, card: Card, limit: int | None, find: Callable[[Stage, Download], FoundPairs]
) -> Attempt:
    """The first source that lacks nothing, or else the one that has most."""
    attempts: list[Attempt] = []
    failures: list[BenchkitError] = []
    for download in card.downloads:
        try:
            attempts.append(attempt := _convert(stage, find(stage, download)))
        except (NoSpace, UsageError):
            raise
        except BenchkitError as error:
            failures.append(error)
            cause = _cause(error)
        else:
            if not _lacks(card, limit, Counter(pair.split for pair, _ in attempt.done), attempt.rejected):
                return attempt
            cause = f"{download.url} lacks some pairs"
        if download is not card.downloads[-1]:
            note(f"Trying the next source: {cause}")
        elif attempts and failures:
            note(f"No source is left: {cause}")
    if not attempts:
        raise failures[0] if len(failures) == 1 else DownloadError(", and ".join(map(_cause, failures)))
    best = max(attempts, key=lambda each: len(each.done))
    # Another source may have written over its pictures.
    return best if len(card.downloads) == 1 else _convert(stage, best.found)


def _cause(error: BenchkitError) -> str:
    return str(error).rpartition("; ")[0] or str(error)


def _convert(stage: Stage, found: FoundPairs) -> Attempt:
    workers = max(CORES, AT_ONCE if "url" in found.sources else 1)
    done, rejected = convert_all(stage, found.pending, skip_bad=True, workers=workers)
    return Attempt(found, done, rejected | found.rejected)


def _lacks(card: Card, limit: int | None, counts: Mapping[str, int], rejected: Mapping[str, str]) -> bool:
    """Whether another source, or another day, might give more."""
    if card.rendering:  # Some originals never make a pair.
        return any("could not fetch" in reason or "damaged" in reason for reason in rejected.values())
    if card.whole_by_lists or not card.counts:
        return bool(rejected)
    splits = ((split, count) for split, count in card.counts.items() if split != "augmented")
    return any(counts.get(split, 0) < min(count, limit or count) for split, count in splits)


def _choose(card: Card, card_name: str, changes: Mapping[str, Any]) -> tuple[Finder, Table]:
    """What finds the card's pairs, and its settings."""
    augments = any(folders.augmented for layout in card.layouts for folders in layout.values())
    ready_made = release.Settings if augments else Table, release.find_pairs
    table, finder = _RENDERINGS[card.rendering] if card.rendering else ready_made
    if changes and not table.model_fields:
        raise UsageError(f"{card_name} has no settings; leave out --set")
    for key in changes.keys() - table.model_fields.keys():
        raise unknown("setting", key, table.model_fields)
    try:
        chosen = table(**{key: value.lower() if isinstance(value, str) else value for key, value in changes.items()})
    except ValidationError as error:
        raise invalid(error, "--set", table.model_fields) from None
    return partial(finder, settings=chosen), chosen


def _was_made_so(manifest: Manifest, identities: Sequence[str], settings: dict[str, Any]) -> bool:
    named = str(manifest.settings.get("card"))
    return not {named, named[:12]}.isdisjoint(identities) and manifest.settings | {"card": identities[0]} == settings


def _is_current(dataset: Dataset, card: Card) -> bool:
    """Whether a download would add nothing. It may well complete what was made from a few files at hand."""
    manifest, limit = dataset.manifest, dataset.manifest.settings["limit"]
    if manifest.partial:
        is_meant = limit or card.rendering
        if "from" in manifest.sources or not is_meant or _lacks(card, limit, manifest.counts(), manifest.rejected):
            return False
    return all(map_ahead(lambda file: is_intact(dataset.folder, file), manifest.files(), CORES))


def _with_shared_targets(done: Done) -> Done:
    """One stored file for a target that several inputs have. A variant goes if its own pair was rejected."""
    first: dict[tuple[str, ...], File] = {}
    trained: dict[str, dict[Kept, File]] = {}
    shared = []
    for pair, staged in done:
        if not (parent := pair.facts.get("variant_of")):
            key = pair.split, *(file.stamp for file in pair.originals[1:2])
            files: dict[Kept, File] = {**staged.files, "target": first.setdefault(key, staged.files["target"])}
            trained |= {pair.name: files} if pair.split == "train" else {}
        elif parent in trained:
            files = trained[parent] | staged.files
        else:
            continue
        shared.append((pair, staged.model_copy(update={"files": files})))
    return shared


def _write(stage: Stage, card_name: str, card: Card, attempt: Attempt, settings: dict[str, Any]) -> Dataset:
    found, done, rejected = attempt
    done = done if card.photos else _with_shared_targets(done)
    kind = input_kind(done, card.input.exposure)
    pictures = unpaired_fields(done) if card.photos else {"splits": split_pairs(stage, done)}
    counts = {**Counter("augmented" if "variant_of" in pair.facts else pair.split for pair, _ in done), **found.counts}
    expected = {what: n for what, n in card.counts.items() if what != "augmented" or what in counts}
    differing = [f"{what} {counts.get(what, 0):,} of {n:,}" for what, n in expected.items() if counts.get(what, 0) != n]
    if differing:
        note(f"Counts differ from the card's: {', '.join(differing)}")
    bits = card.input.bits
    if other_depth := sum(bits not in (None, staged.bits) for _, staged in done):
        note(f"{other_depth:,} inputs do not have the release's {bits} bits, so this is not the papers' data")
    is_partial = bool(settings["limit"] or (differing if card.counts and not card.whole_by_lists else rejected))
    credit = {"licence": card.licence, "citation": card.citation}
    is_ours = card_name in card_names()
    return finish(
        stage,
        "put both in one split, in the folders or lists that the card names, or remove one",
        input=kind,
        partial=is_partial,
        published_as=card_name
        if is_ours and not (card.rendering or card.photos or is_partial or other_depth)
        else None,
        published_split=is_ours,
        sources=found.sources | credit | ({"counts": ", ".join(differing)} if differing else {}),
        settings=settings,
        rejected=rejected,
        **pictures,
    )
