"""Preparing the dataset that a card describes: fetch, find the files, pair, check, convert, write."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchkit.data.cards import Card, Download, Table, card_names, find_card
from benchkit.data.dataset import Dataset, open_dataset, prepared_names
from benchkit.data.prepare.staging import Stage, convert_all, staging
from benchkit.data.prepare.writing import finish, input_kind, name_taken, split_pairs
from benchkit.data.sources import fivek, hdrplus, release
from benchkit.data.sources.layouts import WrongSource
from benchkit.data.sources.rendering import DECODERS
from benchkit.data.sources.request import FoundPairs, SourceRequest
from benchkit.data.stored_pictures import is_intact
from benchkit.download.files import AT_ONCE
from benchkit.download.web import DownloadError
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.progress import note
from benchkit.storage import digest, folder_name
from benchkit.threads import CORES, map_ahead
from benchkit.user_toml import invalid

Finder = Callable[..., FoundPairs]
_RENDERINGS: dict[str, tuple[type[Table], Finder]] = {
    "fivek": (fivek.Settings, fivek.find_pairs),
    "hdrplus": (hdrplus.Settings, hdrplus.find_pairs),
}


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
    unusual = [word for setting in chosen.model_dump(exclude_defaults=True).items() for word in setting]
    name = name or folder_name(Path(card_name).stem, *unusual)
    settings = {"card": digest(card.model_dump(mode="json")), "limit": limit} | chosen.model_dump()
    if not given and not card.downloads:
        raise UsageError(f"{card_name} names nothing to download; give the files with --from PATH")
    if not overwrite and name in prepared_names():
        old = open_dataset(name)
        if not given and _is_current(old, settings):
            return old
        if not old.manifest.partial and (limit or "card" not in old.manifest.settings):
            raise name_taken(name)  # Before the download, since it could only end so.
    if not given:
        note(f"Licence: {card.licence}")

    def attempt(stage: Stage, download: Download | None) -> Dataset:
        found = finder(SourceRequest(Path(card_name).stem, card, given, download, limit, keep_originals, stage.scratch))
        origin = {"url": download.url} if download else {"from": ", ".join(str(path.resolve()) for path in given)}
        found = found._replace(sources=origin | found.sources | (DECODERS if card.rendering else {}))
        return _write(stage, card_name, card, found, settings, max(CORES, AT_ONCE if download else 1))

    with staging(name, overwrite) as stage:
        for download in [] if given else card.downloads[:-1]:
            try:
                return attempt(stage, download)
            except (DownloadError, WrongSource) as error:
                note(f"Trying the next source: {str(error).rpartition('; ')[0]}")
        try:
            return attempt(stage, None if given else card.downloads[-1])
        except DownloadError as error:
            options = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
            command = shlex.join(["benchkit", "prepare", card_name, *options, "--from", "PATH"])
            by_hand = f"download it from {card.page or card.downloads[0].url} and run `{command}`"
            remedy = "put that file among those given with --from" if given else by_hand
            raise BenchkitError(f"{error.cause}; run this again to resume, or {remedy}") from None


def _choose(card: Card, card_name: str, changes: Mapping[str, Any]) -> tuple[Finder, Table]:
    """What finds the card's pairs, and its settings."""
    if not card.rendering:
        if changes:
            raise UsageError(f"{card_name} has no settings; leave out --set")
        return release.find_pairs, Table()
    table, finder = _RENDERINGS[card.rendering]
    for key in changes.keys() - table.model_fields.keys():
        raise unknown("setting", key, table.model_fields)
    try:
        chosen = table(**{key: value.lower() if isinstance(value, str) else value for key, value in changes.items()})
    except ValidationError as error:
        raise invalid(error, "--set", table.model_fields) from None
    return partial(finder, settings=chosen), chosen


def _is_current(dataset: Dataset, settings: dict[str, Any]) -> bool:
    """Whether a download would add nothing. It may well complete what was made from a few files at hand."""
    if dataset.manifest.settings != settings or (dataset.manifest.partial and "from" in dataset.manifest.sources):
        return False
    return all(map_ahead(lambda file: is_intact(dataset.folder, file), dataset.manifest.files(), CORES))


def _write(
    stage: Stage, card_name: str, card: Card, found: FoundPairs, settings: dict[str, Any], workers: int
) -> Dataset:
    done, rejected = convert_all(stage, found.pending, skip_bad=True, workers=workers)
    rejected |= found.rejected
    kind, splits = input_kind(done, card.input.exposure), split_pairs(stage, done)
    counts = {split: len(pairs) for split, pairs in splits.items()} | found.counts
    differing = [f"{what} {counts.get(what, 0):,} of {n:,}" for what, n in card.counts.items() if counts.get(what) != n]
    if differing:
        note(f"Counts differ from the card's: {', '.join(differing)}")
    bits = card.input.bits
    if other_depth := sum(bits not in (None, staged.bits) for _, staged in done):
        note(f"{other_depth:,} inputs do not have the release's {bits} bits, so this is not the papers' data")
    is_partial = bool(differing or settings["limit"] or (rejected and not card.counts))
    is_ours = card_name in card_names()
    return finish(
        stage,
        "put both in one split, in the folders or lists that the card names, or remove one",
        input=kind,
        partial=is_partial,
        published_as=card_name if is_ours and not (card.rendering or is_partial or other_depth) else None,
        published_split=is_ours,
        sources=found.sources | {"licence": card.licence, "citation": card.citation},
        settings=settings,
        splits=splits,
        rejected=rejected,
    )
