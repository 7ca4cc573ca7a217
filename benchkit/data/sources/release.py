"""The source of most cards: ready-made pairs in folders, an archive or Google Drive."""

from collections.abc import Sequence

from benchkit.data.dataset import ROLES
from benchkit.data.pairing import why_unrelated
from benchkit.data.sources.downloads import Offer, offer, state_size
from benchkit.data.sources.files import SourceFile, gather, unwrap
from benchkit.data.sources.layouts import Layout, find_layout
from benchkit.data.sources.lists import listed_splits
from benchkit.data.sources.pairs import pending_copy
from benchkit.data.sources.request import Assignment, FoundPairs, SourceRequest, WrongSource
from benchkit.download.ranges import NoRanges
from benchkit.imaging.files import decode
from benchkit.progress import note, printable


def find_pairs(request: SourceRequest) -> FoundPairs:
    """Pairs that someone has already rendered and laid out in folders."""
    if not (source := request.download):
        return _pairs_in(Offer(gather(request.given, request.scratch)), request)
    state_size(request, source)
    try:
        return _pairs_in(offer(request, source, in_parts=True), request)
    except NoRanges as error:
        note(f"Taking the whole file: {error.cause}")
        return _pairs_in(offer(request, source, in_parts=False), request)


def _pairs_in(offered: Offer, request: SourceRequest) -> FoundPairs:
    card = request.card
    files = unwrap(offered.files, lambda seen: find_layout(card, seen, request.is_ours).has_pairs, request.scratch)
    layout = find_layout(card, files, request.is_ours)
    if not layout.has_pairs:
        raise _no_pairs(layout, request)
    for line in layout.notes():
        note(line)
    if everything := layout.splits.get("all"):
        places = listed_splits(card, files, [*everything.pairs, *everything.lonely], everything.by_target)
    else:
        places = [
            Assignment(key, split)
            for split, found in layout.splits.items()
            for key in sorted({*found.pairs, *found.lonely})
        ]
    pending, rejected, absent = [], {}, []
    for key, split, half in places:
        found = everything or layout.splits[split]
        if key in found.pairs:
            name, *both = found.pairs[key]
            originals = dict(zip(ROLES, both, strict=True))
            pair = pending_copy(name, split, originals, card.input.encoding, card.ignore_target_profiles)
            pending.append(pair._replace(facts={"half": half}))
        elif key in found.lonely:
            rejected[key] = f"{printable(found.lonely[key].label)} has no partner"
        else:
            absent.append(key)
    if not pending:
        raise request.lacks("pair that its lists name")
    if rejected:
        note(f"Skipped {len(rejected):,} without a partner: {next(iter(rejected.values()))}")
    if absent:
        note(f"Skipped {len(absent):,} listed without any file, such as {absent[0]!r}")
    rejected |= dict.fromkeys(absent, "listed, but it has no files")
    pending = [*request.within_limit(pending)]
    offered.fetch_ahead(file for pair in pending for file in pair.originals)
    guessed = {found.pairs[key][1].stamp for found in layout.splits.values() for key in found.matches.guessed}
    _check_guesses([pair.originals for pair in pending if pair.originals[0].stamp in guessed])
    return FoundPairs(pending, rejected, sources=offered.sources)


def _check_guesses(guessed: Sequence[Sequence[SourceFile]]) -> None:
    if reason := why_unrelated(guessed, lambda file: decode(file.read(), file.label).pixels, lambda file: file.label):
        raise WrongSource(reason)


def _no_pairs(layout: Layout, request: SourceRequest) -> WrongSource:
    for found in layout.splits.values():
        if found.inputs and found.targets:
            before, after = (printable(next(iter(side.values())).label) for side in (found.inputs, found.targets))
            remedy = "name partners alike" + ", or say what they share with the card's pair_by" * (not request.is_ours)
            return WrongSource(
                f"the folders are there, but no names pair up: {before} and {after} are examples; {remedy}"
            )
    for folders, found in ((layout.folders[split], found) for split, found in layout.splits.items()):
        if side := found.inputs or found.targets:
            other, example = folders.target if found.inputs else folders.input, next(iter(side.values())).label
            return request.lacks(f"pictures in a folder {other}, to go with those in {example.parent}")
    folders = next(iter(layout.folders.values()))
    unused = next((f" ({files[0].label} is not used)" for files in layout.unused.values()), "")
    return request.lacks(f"pairs in folders such as {folders.input} and {folders.target}{unused}")
