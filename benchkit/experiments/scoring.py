"""Scoring many pairs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from benchkit.data.dataset import MANIFEST, Dataset, Manifest, Pair
from benchkit.data.pairing import FilePair, find_outputs, pair_folders
from benchkit.data.stored_pictures import read_stored
from benchkit.errors import BenchkitError
from benchkit.imaging.files import check_same_size, decode, profile_of
from benchkit.metrics.card import scoring_card
from benchkit.metrics.perceptual import TOO_SMALL, why_no_lpips
from benchkit.metrics.protocols import METRICS, PROTOCOLS, Scores, find_protocol, mean_score
from benchkit.metrics.scoring import score_pair
from benchkit.progress import note, printable, track
from benchkit.records.runs import ProtocolScores, Scored, Split
from benchkit.storage import digest, home
from benchkit.threads import map_ahead

Item = TypeVar("Item")
LARGE_PIXELS = 1 << 22


def score_all(
    names: Sequence[str],
    pairs: Iterable[tuple[Tensor, Tensor]],
    protocols: Sequence[str],
    device: torch.device,
    download: bool = True,
) -> Scored:
    """`pairs` yields each name's output and target, (3, H, W)."""
    versions = {protocol: find_protocol(protocol).version for protocol in protocols}
    lpips_missing, code = why_no_lpips(device, download), scoring_card().revision()
    with_lpips = not lpips_missing

    def score(name: str, pair: tuple[Tensor, Tensor]) -> dict[str, Scores]:
        return score_pair(pair[0].to(device), pair[1].to(device), protocols, with_lpips, name)

    rows = []  # Through `map`, so that no pair is held while the next is read.
    for name, row in track(zip(names, map(score, names, pairs), strict=True), "Scoring", len(names)):
        rows.append(row)
        if not lpips_missing and rows[-1][protocols[0]]["lpips"] is None:
            lpips_missing = f"{name} {TOO_SMALL}"

    def gather(protocol: str) -> ProtocolScores:
        per_image = {metric: [row[protocol][metric] for row in rows] for metric in METRICS}
        mean = {metric: mean_score(values) for metric, values in per_image.items()}
        return ProtocolScores(version=versions[protocol], mean=mean, per_image=per_image)

    return Scored(
        images=list(names),
        protocols={p: gather(p) for p in protocols},
        lpips_missing=lpips_missing and printable(lpips_missing),
        code=code,
    )


def score_outputs(outputs: Path, dataset: Dataset, split: Split, device: torch.device) -> Scored:
    """A folder of outputs against a split, under every protocol."""
    pairs = dataset.divide(split)[1]
    files = find_outputs(outputs, dataset, [pair.name for pair in pairs])

    def read(pair: Pair) -> tuple[Tensor, Tensor]:
        data, path = read_stored(dataset.folder, pair.target), dataset.folder / pair.target.path
        return _read_both(files[pair.name], path, data, pair.ignored_profile or profile_of(data, path))

    return score_all([pair.name for pair in pairs], _read_in_turn(read, pairs), list(PROTOCOLS), device)


def score_folders(outputs: Path, targets: Path, protocol: str, device: torch.device) -> Scored:
    """A target that a prepared dataset holds is read as it is there, so this agrees with `score_outputs`."""
    held = cache(lambda: _targets_of_cards(targets))
    readings: set[str] = set()

    def read(pair: FilePair) -> tuple[Tensor, Tensor]:
        data, ignored = pair.target.read_bytes(), "srgb"
        profile = profile_of(data, pair.target)
        if profile != "srgb" or profile_of(pair.input.read_bytes(), pair.input) != "srgb":
            if found := held().get(digest(data)):
                ignored = found[1].ignored_profile or profile
            if found and ignored != "srgb":
                readings.add(f"The targets' colour profile is ignored, as it is in the dataset {found[0]!r}.")
            elif profile != "srgb":
                readings.add("The targets are converted to sRGB through their colour profile.")
        return _read_both(pair.input, pair.target, data, ignored)

    files = pair_folders(outputs, targets)
    scored = score_all([pair.name for pair in files], _read_in_turn(read, files), [protocol], device)
    for reading in sorted(readings):
        note(reading)
    return scored


def _read_in_turn(
    read: Callable[[Item], tuple[Tensor, Tensor]], items: Sequence[Item]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Large pairs are read one at a time. After the first small one, the rest are read ahead."""
    for index, item in enumerate(items, 1):
        pair = read(item)
        if pair[1][0].numel() < LARGE_PIXELS:
            yield pair
            yield from map_ahead(read, items[index:])
            return
        yield pair
        del pair


def _read_both(output: Path, target: Path, target_data: bytes, ignored_profile: str) -> tuple[Tensor, Tensor]:
    """Both in sRGB, through their profiles. One that a dataset ignores is ignored on the output that copied it, too."""

    def pixels(data: bytes, path: Path) -> Tensor:
        return decode(data, path, "srgb" if profile_of(data, path) == ignored_profile else None, only_srgb=True).pixels

    first, second = pixels(output.read_bytes(), output), pixels(target_data, target)
    check_same_size(first, second, output, target)
    return first, second


def _targets_of_cards(targets: Path) -> dict[str, tuple[str, Pair]]:
    """By the SHA-256 of a target, stored or as released: its dataset and its pair. Only a card can ignore a profile."""
    held: dict[str, tuple[str, Pair]] = {}
    for folder in [*sorted(home().glob("datasets/[!.]*")), targets.resolve().parent.parent]:
        with suppress(OSError, BenchkitError):
            manifest = Manifest.read(folder / MANIFEST, "")
            for pair in chain(*manifest.splits.values()) if "card" in manifest.settings else ():
                held |= dict.fromkeys([pair.target.sha256, pair.originals.get("target", "")], (folder.name, pair))
    return held
