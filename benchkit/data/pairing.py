"""The pictures of folders by name, and in pairs. Every picture is accounted for."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import NamedTuple, TypeVar

from torch import Tensor

from benchkit.data.alignment import another_view, grey
from benchkit.data.dataset import Dataset
from benchkit.data.masks import match_masks
from benchkit.data.matching import Matches, match
from benchkit.errors import BenchkitError, UsageError, nearest
from benchkit.imaging.files import read_image
from benchkit.imaging.folders import note_unused, pictures_in
from benchkit.imaging.formats import RAW_SUFFIXES, SUFFIXES
from benchkit.progress import note, printable
from benchkit.storage import home, name_key
from benchkit.threads import map_ahead

Source = TypeVar("Source")
LOOKED_AT = 8  # Of the pairs whose names differ.


class FilePair(NamedTuple):
    name: str
    input: Path
    target: Path
    target_name: str
    mask: Path | None = None


def named_pictures(folder: Path, *leave_out: Path) -> dict[str, Path]:
    """By their paths from `folder`, less the suffix. Of a camera's raw file and its JPEG, the JPEG counts."""
    found: dict[str, tuple[str, Path]] = {}
    doubles = []
    for path in sorted(pictures_in(folder, [*leave_out, home()]).complete(), key=_is_raw):
        bare = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
        name = unicodedata.normalize("NFC", printable(bare.relative_to(folder).as_posix()))
        _, twin = found.setdefault(name_key(name), (name, path))
        if _is_raw(path) and not _is_raw(twin):
            doubles.append(path)
        elif twin != path:
            raise BenchkitError(f"{twin} and {path.relative_to(folder)} have the same name; remove or rename one")
    if not found:
        raise BenchkitError(f"{folder} holds no images; give the folder that has the photos")
    note_unused(doubles, "raw file", "as a finished picture has the same name")
    return dict(found[key] for key in sorted(found))


def find_images(folder: Path) -> dict[str, Path]:
    """By the key of their name."""
    return {name_key(name): path for name, path in named_pictures(folder).items()}


def _is_raw(path: Path) -> bool:
    return path.suffix.lower() in RAW_SUFFIXES


def pair_folders(input_folder: Path, target_folder: Path, mask_folder: Path | None = None) -> list[FilePair]:
    """Any of the folders may lie inside another. A pair is named after its input."""
    folders = [input_folder, target_folder, *filter(None, [mask_folder])]
    inputs, targets, *masks = (named_pictures(folder, *folders) for folder in folders)
    found = match(inputs, targets)
    if not found.target_of:
        first, second = (next(iter(side.values())) for side in (inputs, targets))
        raise BenchkitError(
            f"no name in {input_folder} pairs with one in {target_folder}: they are like {first} and {second}; "
            "give each picture the name and subfolder of its partner"
        )
    lone_inputs, lone_targets = {n: inputs[n] for n in found.lone_inputs}, {n: targets[n] for n in found.lone_targets}
    _refuse_lone(lone_inputs, lone_targets, target_folder)
    _refuse_lone(lone_targets, lone_inputs, input_folder)
    _check_guesses(found, inputs, targets)
    pairs = [FilePair(name, inputs[name], targets[target], target) for name, target in found.target_of.items()]
    return _with_masks(pairs, masks[0], mask_folder) if mask_folder else pairs


def _with_masks(pairs: Sequence[FilePair], masks: Mapping[str, Path], folder: Path) -> list[FilePair]:
    if folder.resolve() in (pairs[0].input.resolve().parent, pairs[0].target.resolve().parent):
        raise UsageError(f"{folder} holds the photos themselves; give --mask the folder of their masks")
    found = match_masks({pair.name: pair.target_name for pair in pairs}, masks)
    if bare := [pair.name for pair in pairs if pair.name not in found]:
        more = f", nor for {len(bare) - 1:,} more" * (len(bare) > 1)
        raise BenchkitError(f"{folder} has no mask for {bare[0]!r}{more}; add one of that name, black if it has nobody")
    if (first := found[pairs[0].name]) not in (pairs[0].name, pairs[0].target_name):
        note(f"Masks are paired by what the names have in common, such as {first!r} with {pairs[0].name!r}.")
    note_unused([masks[name] for name in sorted(masks.keys() - found.values())], "mask", "which no pair is named after")
    return [pair._replace(mask=masks[found[pair.name]]) for pair in pairs]


def _refuse_lone(lone: Mapping[str, Path], others: Mapping[str, Path], other_folder: Path) -> None:
    for name, path in lone.items():
        more = f", nor have {len(lone) - 1:,} more" * (len(lone) > 1)
        guess = nearest(name, others)
        remedy = f"if that is {others[guess]}, name them alike" if guess else "add it, or move this file away"
        raise BenchkitError(f"{path} has no partner in {other_folder}{more}; {remedy}")


def why_unrelated(
    guessed: Sequence[Sequence[Source]], read: Callable[[Source], Tensor], label: Callable[[Source], object] = str
) -> str | None:
    """Two unrelated numberings can fit each other perfectly, and only the pictures tell."""

    def is_wrong(pair: Sequence[Source]) -> bool:
        with suppress(BenchkitError):  # Whoever reads the file in earnest will report it.
            return bool(another_view(*(grey(read(each)) for each in pair)))
        return False

    sample = guessed[:: max(1, len(guessed) // LOOKED_AT)]
    wrong = [*compress(sample, map_ahead(is_wrong, sample))]
    if len(wrong) <= len(sample) / 3:  # Of two folders that seem to share targets, one may be right.
        return None
    before, after = (printable(label(each)) for each in wrong[0])
    return (
        f"{before} and {after} have like names but show different things, "
        f"as do {len(wrong)} of the {len(sample)} pairs looked at; give each picture the name of its partner"
    )


def _check_guesses(found: Matches, inputs: Mapping[str, Path], targets: Mapping[str, Path]) -> None:
    if reason := why_unrelated([(inputs[name], targets[found.target_of[name]]) for name in found.guessed], read_image):
        raise BenchkitError(reason)
    if found.how:
        note(found.how)


def find_outputs(folder: Path, dataset: Dataset, wanted: Collection[str]) -> dict[str, Path]:
    """The one picture in `folder` for each of these pairs. A note tells of the rest."""
    files = named_pictures(folder)
    # All the pairs, lest the output of a training pair be taken for that of another with a shorter name.
    pairs = {pair.name: pair for split in dataset.manifest.splits.values() for pair in split}
    keys = {name_key(name) for name in wanted}
    named_alike = [name for name in files if name_key(name) in keys]
    found = match(named_alike if len(named_alike) == len(keys) else files, pairs)
    used = {name: pair for name, pair in found.target_of.items() if name_key(pair) in keys}
    claims = Counter(used.values())
    if missing := [name for name in wanted if name not in claims]:
        more = f", nor for {len(missing) - 1:,} more" * (len(missing) > 1)
        remedy = (
            "every scored pair needs one" if used else f"name each after its pair, unlike {next(iter(files.values()))}"
        )
        raise BenchkitError(f"{folder} has no output for {missing[0]!r}{more}; {remedy}")
    for pair, count in claims.most_common(1):
        if count > 1:
            first, second, *_ = (files[name] for name in used if used[name] == pair)
            raise BenchkitError(f"{first} and {second} may both be the output for {pair!r}; move one away")
    targets = {name: dataset.folder / pairs[name].target.path for name in claims}
    _check_guesses(Matches(used, [], [], [name for name in found.guessed if name in used]), files, targets)
    others = [path for name, path in files.items() if name not in used]
    note_unused(others, "picture", "which no scored pair is named after")
    return {pair: files[name] for name, pair in used.items()}
