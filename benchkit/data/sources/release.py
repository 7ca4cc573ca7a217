"""The source of most cards: ready-made pairs in folders, an archive or Google Drive."""

from collections.abc import Mapping, Sequence

from benchkit.data.cards import Card, NameList, Table
from benchkit.data.dataset import Kept
from benchkit.data.groups import group_key, groups_by, listed_groups
from benchkit.data.pairing import why_unrelated
from benchkit.data.sources.downloads import Offer, offer, state_size
from benchkit.data.sources.files import SourceFile, gather, unwrap, unwrap_named
from benchkit.data.sources.layouts import Layout, find_layout, find_photos
from benchkit.data.sources.lists import find_list, listed_splits
from benchkit.data.sources.pairs import PendingPair, in_groups, pending_copy, without_target
from benchkit.data.sources.request import Assignment, FoundPairs, SourceRequest, WrongSource
from benchkit.download.ranges import NoRanges
from benchkit.imaging.files import decode
from benchkit.progress import note, printable
from benchkit.storage import name_key

_SPLIT_OF_FOLDER = {"train": "train", "val": "test", "test": "test"}


class Settings(Table):
    """Of a card that knows of augmented inputs."""

    augmented: bool | None = None  # None takes them if they are there.


def find_pairs(request: SourceRequest, settings: Table) -> FoundPairs:
    """Pairs that someone has already rendered and laid out in folders."""

    def found_in(offered: Offer) -> FoundPairs:
        if request.card.photos:
            return _photos_in(offered, request)
        return _pairs_in(offered, request, settings.augmented if isinstance(settings, Settings) else None)

    if not (source := request.download):
        return found_in(Offer(gather(request.given, request.scratch)))
    state_size(request, source)
    try:
        return found_in(offer(request, source, in_parts=True))
    except NoRanges as error:
        note(f"Taking the whole file: {error.cause}")
        return found_in(offer(request, source, in_parts=False))


def _photos_in(offered: Offer, request: SourceRequest) -> FoundPairs:
    card = request.card
    files = unwrap(offered.files, lambda seen: find_photos(card, seen, request.is_ours)[0], request.scratch)
    photos, layout = find_photos(card, files, request.is_ours)
    if not photos:
        raise request.lacks(f"pictures in a folder named {card.photos}")
    for line in layout.notes():
        note(line)
    pending = [
        pending_copy(name, "test", {"input": file}, card.input.encoding) for name, file in photos[: request.limit]
    ]
    offered.fetch_ahead(file for photo in pending for file in photo.originals)
    return FoundPairs(pending, sources=offered.sources)


def _laid_out(files: list[SourceFile], request: SourceRequest) -> tuple[list[SourceFile], Layout]:
    """The files, those in archives too where they are needed, and what the card's folders hold of them."""
    card = request.card
    files = unwrap(files, lambda seen: find_layout(card, seen, request.is_ours).has_pairs, request.scratch)
    layout = find_layout(card, files, request.is_ours)
    if not layout.has_pairs:
        raise _no_pairs(layout, request)
    if (more := unwrap_named(files, layout.absent, request.scratch)) != files:
        files, layout = more, find_layout(card, more, request.is_ours)
    for split, found in layout.splits.items():
        if (folders := layout.folders[split].mask) and found.pairs and not found.masks:
            raise request.lacks(f"masks for its pairs in a folder or archive {' or '.join(folders)}")
    return files, layout


def _groups(card: Card, files: Sequence[SourceFile], layout: Layout) -> dict[str, str]:
    """By the pairs' names."""
    names = {
        found.pairs[key][0]: target
        for found in layout.splits.values()
        for key, target in found.matches.target_of.items()
    }
    if card.groups:
        file = find_list(NameList(file=card.groups, split="train"), files)
        return listed_groups(file.read(), file.label, names, card.pair_by)
    return groups_by(card.group_by, [*names]) if card.group_by else {}


def _places(card: Card, files: Sequence[SourceFile], layout: Layout, groups: Mapping[str, str]) -> list[Assignment]:
    keys = {split: sorted({*found.pairs, *found.lonely}) for split, found in layout.splits.items()}
    if not (found := layout.splits.get("all")):
        return [Assignment(key, split) for split in keys for key in keys[split]]
    if not card.test_groups:
        return listed_splits(card, files, keys["all"], found.by_target)
    tested = {*map(group_key, card.test_groups.keys())}
    splits = {key: "test" if groups[name] in tested else "train" for key, (name, _, _) in found.pairs.items()}
    if moved := [
        file.label
        for key, (_, file, _) in found.pairs.items()
        if _SPLIT_OF_FOLDER.get(name_key(file.path.parent.parent.name), splits[key]) != splits[key]
    ]:
        note(f"Split by group, {len(moved):,} pairs leave the split of their folder, such as {printable(moved[0])}")
    return [Assignment(key, splits.get(key, "train")) for key in keys["all"]]


def _pairs_in(offered: Offer, request: SourceRequest, augmented: bool | None) -> FoundPairs:
    card = request.card
    files, layout = _laid_out(offered.files, request)
    groups = _groups(card, files, layout)
    for line in layout.notes():
        note(line)
    pending, rejected, absent, maskless = [], {}, [], []
    for key, split, half in _places(card, files, layout, groups):
        found = layout.splits.get("all") or layout.splits[split]
        if key in found.lonely:
            rejected[key] = f"{printable(found.lonely[key].label)} has no partner"
        elif key not in found.pairs:
            absent.append(key)
        elif found.masks and key not in found.masks:
            maskless.append(found.pairs[key][0])
        else:
            name, before, after = found.pairs[key]
            originals: dict[Kept, SourceFile] = {"input": before, "target": after}
            originals |= {"mask": found.masks[key]} if found.masks else {}
            pair = pending_copy(name, split, originals, card.input.encoding, card.ignore_target_profiles)
            pending.append(pair._replace(facts={"half": half}))
    if not pending:
        raise request.lacks("pair that its lists name")
    pending = in_groups(pending, groups, "put each group in one split, in the folders or lists that the card names")
    if rejected:
        note(f"Skipped {len(rejected):,} without a partner: {next(iter(rejected.values()))}")
    if absent:
        note(f"Skipped {len(absent):,} listed without any file, such as {absent[0]!r}")
    if maskless:
        note(f"Skipped {len(maskless):,} without a mask, such as {maskless[0]!r}")
    rejected |= dict.fromkeys(absent, "listed, but it has no files") | dict.fromkeys(maskless, "it has no mask")
    pending = [*request.within_limit(pending)]
    variants = [] if augmented is False else _variants(card, layout, pending)
    if augmented and not variants:
        raise request.lacks("augmented inputs")
    offered.fetch_ahead(file for pair in pending + variants for file in pair.originals)
    guessed = {found.pairs[key][1].stamp for found in layout.splits.values() for key in found.matches.guessed}
    _check_guesses([pair.originals[:2] for pair in pending if pair.originals[0].stamp in guessed])
    return FoundPairs(pending + variants, rejected, sources=offered.sources)


def _variants(card: Card, layout: Layout, pairs: Sequence[PendingPair]) -> list[PendingPair]:
    """The augmented inputs of the training pairs. Each takes the stored target and mask of its pair."""
    variants, of_tests = [], []
    for pair in pairs:
        found = layout.splits.get("all") or layout.splits[pair.split]
        for name, file in found.variants.get(name_key(pair.name), ()):
            if pair.split == "test":
                of_tests.append(name)
                continue
            both: dict[Kept, SourceFile] = {"input": file, "target": pair.originals[1]}
            variant = pending_copy(name, "train", both, card.input.encoding, card.ignore_target_profiles)
            variants.append(without_target(variant)._replace(facts=pair.facts | {"variant_of": pair.name}))
    if of_tests:
        note(f"Passing over {len(of_tests):,} augmented inputs of test pairs, such as {of_tests[0]!r}")
    return variants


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
