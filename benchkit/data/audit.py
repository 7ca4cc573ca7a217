"""Faults in prepared datasets. They are reported, and nothing is altered."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from benchkit.data.alignment import MIN_DRIFT, MIN_SHIFT, drift, edges, grey, misalignment, out_of_line
from benchkit.data.dataset import Dataset, Manifest, name_of, pictures_of
from benchkit.data.stored_pictures import File, is_intact, pixel_digest
from benchkit.ops import to_float
from benchkit.progress import track
from benchkit.threads import CORES, map_ahead

SIGNATURE_SIZE = (24, 24)
MIN_LIKENESS = 0.75  # Of signatures. Unrelated photos stay near or below 0.5.
COPY_LIKENESS = 0.98  # That of a picture saved again or resized, and more than the next shot of a burst has.
MAX_UNEDITED_DIFFERENCE = 0.5 / 255
ROWS_AT_ONCE = 512

# From the gravest down. A leak joins training and test pictures; an overlap, two datasets' pictures of one split;
# a repeat, two targets of one split.
Kind = Literal["changed", "leak", "misaligned", "unedited", "overlap", "repeated", "shifted"]


class DatasetFile(NamedTuple):
    dataset: str
    file: File

    def __str__(self) -> str:
        return f"{self.dataset}/{self.file.path}"


class Finding(NamedTuple):
    kind: Kind
    name: str
    detail: str
    suspects: tuple[DatasetFile, ...]


class Signature(NamedTuple):
    name: str
    suspect: DatasetFile
    digest: str
    edges: Tensor


def quick_checks(dataset: Dataset) -> list[str]:
    """What the digests alone show."""
    pairs = [pair for pairs in dataset.manifest.splits.values() for pair in pairs]
    pictures = zip(pairs, pictures_of(dataset.folder, pairs), strict=True)
    found = {
        "Test pairs with a copy of a training picture": [pair.name for pair, _ in dataset.leaks("test")],
        "Inputs equal to their targets": [pair.name for pair, distinct in pictures if len(distinct) == 1],
    }
    return [f"{fault}: {len(names):,}, such as {names[0]!r}" for fault, names in found.items() if names]


def audit(datasets: Sequence[Dataset]) -> list[Finding]:
    findings: list[Finding] = []
    groups: dict[tuple[str, str], list[Signature]] = {}
    for dataset in datasets:
        name, items = dataset.manifest.name, list(_items(dataset.manifest))
        examined = map_ahead(lambda item: _examine(dataset, *item[1:]), items, CORES)  # noqa: B023 (used up here)
        for (found, seen), (split, *_) in zip(track(examined, f"Auditing {name}", len(items)), items, strict=True):
            findings += found
            groups.setdefault((name, split), []).extend(seen)
    for seen in groups.values():
        findings += _repeated_targets(seen)
    for ((_, split), first), ((_, other_split), second) in combinations(groups.items(), 2):
        if first and second:
            tested, known = (first, second) if (split, other_split) == ("test", "train") else (second, first)
            findings += _repeats("overlap" if split == other_split else "leak", tested, known)
    return sorted(findings, key=lambda finding: get_args(Kind).index(finding.kind))


def _items(manifest: Manifest) -> Iterator[tuple[str, str, Sequence[File]]]:
    """The split, name and files of each pair or lone picture."""
    for split, pairs in manifest.splits.items():
        yield from ((split, pair.name, [*pair.files().values()]) for pair in pairs)
    for side in manifest.unpaired.values():
        yield from ((manifest.unpaired_split, name_of(file), (file,)) for file in side)


def _examine(dataset: Dataset, name: str, files: Sequence[File]) -> tuple[list[Finding], list[Signature]]:
    findings, pictures = [], {}
    for file in files:
        suspect = DatasetFile(dataset.manifest.name, file)
        if not is_intact(dataset.folder, file):
            detail = "differs from its recorded hash" if (dataset.folder / file.path).exists() else "is missing"
            findings.append(Finding("changed", name, detail, (suspect,)))
        elif file.role != "mask":
            pictures[suspect] = dataset.read(file)
    if len(pictures) == 2:
        before, after = pictures.values()
        difference = sum((to_float(a) - to_float(b)).abs().mean() for a, b in zip(before, after, strict=True)) / 3
        if difference < MAX_UNEDITED_DIFFERENCE:
            findings.append(Finding("unedited", name, "the input equals its target", tuple(pictures)))
        elif fault := misalignment(before, after):
            findings.append(Finding("misaligned", name, fault, tuple(pictures)))
        elif (shift := drift(before, after)) >= MIN_DRIFT:
            kind: Kind = "misaligned" if shift >= MIN_SHIFT else "shifted"
            findings.append(Finding(kind, name, out_of_line(shift), tuple(pictures)))
    return findings, [
        Signature(name, suspect, pixel_digest(pixels), edges(grey(pixels), SIGNATURE_SIZE).flatten())
        for suspect, pixels in pictures.items()
    ]


def _repeats(kind: Kind, pictures: Sequence[Signature], known: Sequence[Signature]) -> list[Finding]:
    """For each pair among `pictures`, the `known` picture most like either of its two, if that is alike enough."""
    best: dict[str, tuple[float, Finding]] = {}
    for seen, other, likeness in _most_alike(pictures, known):
        if likeness > best.get(seen.name, (MIN_LIKENESS,))[0]:
            best[seen.name] = likeness, Finding(kind, seen.name, _how_alike(likeness), (seen.suspect, other.suspect))
    return [finding for _, finding in best.values()]


def _repeated_targets(pictures: Sequence[Signature]) -> list[Finding]:
    """One file that several pairs use is meant to be shared, and counts once."""
    files = {seen.suspect: seen for seen in pictures if seen.suspect.file.role == "target"}
    targets = list(files.values())
    return [
        Finding("repeated", seen.name, _how_alike(likeness), (seen.suspect, other.suspect))
        for seen, other, likeness in (_most_alike(targets, targets) if targets else ())
        if likeness > COPY_LIKENESS
    ]


def _how_alike(likeness: float) -> str:
    return "the same picture" if likeness == torch.inf else f"nearly the same picture (likeness {likeness:.2f})"


def _most_alike(
    pictures: Sequence[Signature], known: Sequence[Signature]
) -> Iterator[tuple[Signature, Signature, float]]:
    """Each picture, the known one most like it, and their likeness, which is infinite for equal pixels.

    Among themselves, pictures are compared only with earlier ones.
    """
    signatures = torch.stack([seen.edges for seen in known])
    by_digest = {seen.digest: seen for seen in reversed(known)}
    for start in range(0, len(pictures), ROWS_AT_ONCE):
        rows = pictures[start : start + ROWS_AT_ONCE]
        table = torch.stack([seen.edges for seen in rows]) @ signatures.T
        likenesses, nearest = (table.tril(start - 1) if pictures is known else table).max(dim=1)
        for seen, likeness, index in zip(rows, likenesses.tolist(), nearest.tolist(), strict=True):
            copy = by_digest.get(seen.digest, seen)
            yield (seen, known[index], likeness) if copy is seen else (seen, copy, torch.inf)
