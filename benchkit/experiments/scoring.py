"""Scoring many pairs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from benchkit.data.dataset import MANIFEST, Dataset, Manifest, Pair, name_of
from benchkit.data.groups import given_groups
from benchkit.data.masks import read_mask
from benchkit.data.pairing import FilePair, find_outputs, named_pictures, pair_folders
from benchkit.data.stored_pictures import read_stored
from benchkit.errors import BenchkitError
from benchkit.imaging.files import check_same_size, decode, profile_of, read_image
from benchkit.metrics import niqe
from benchkit.metrics.card import scoring_card
from benchkit.metrics.choice import Asked, check_annotated, check_need_no_target, choose_metrics
from benchkit.metrics.perceptual import TOO_SMALL, why_no_lpips
from benchkit.metrics.protocols import BUILT_IN, METRICS, PROTOCOLS, Metric, find_protocol
from benchkit.metrics.scoring import score_pair, tally, without_lpips
from benchkit.progress import note, printable, track
from benchkit.records.identity import users_digest
from benchkit.records.runs import ProtocolScores, Scored, Split, UsersMetric, read_evaluation
from benchkit.seeds import seeded
from benchkit.storage import digest, home
from benchkit.threads import map_ahead

Item = TypeVar("Item")
LARGE_PIXELS = 1 << 22


class Outcome(NamedTuple):
    output: Tensor
    target: Tensor | None = None
    mask: Tensor | None = None


def as_scored(dataset: Dataset, split: Split) -> tuple[Dataset, Split]:
    """Unrelated folders hold nothing out, so what is scored is all their inputs, each paired with itself."""
    if not dataset.manifest.unpaired:
        return dataset, split
    pairs = [Pair(name=name_of(file), input=file, target=file) for file in dataset.manifest.unpaired["input"]]
    split = dataset.manifest.unpaired_split
    manifest = dataset.manifest.model_copy(update={"splits": {"train": [], "test": [], split: pairs}})
    return dataset._replace(manifest=manifest), split


def metrics_for(asked: Asked | None, dataset: Dataset) -> dict[str, Metric]:
    """Asking for none gives the usual ones and those of its masks and groups, or NIQE for photos alone."""
    manifest = dataset.manifest
    return choose_metrics(asked or ["niqe"] * manifest.is_only_scored, manifest.has_masks, manifest.has_groups)


def group_names(pairs: Iterable[Pair]) -> list[str]:
    return [pair.group for pair in pairs if pair.group]


def try_metrics(metrics: Mapping[str, Metric], dataset: Dataset, split: Split, device: torch.device) -> None:
    """So that no training is spent before a metric fails. An input stands in for the output."""
    dataset, split = as_scored(dataset, split)
    pairs = dataset.divide(split)[1]
    if dataset.manifest.unpaired:
        check_need_no_target(metrics, f"{dataset.manifest.name!r} has no targets", "choose another --dataset")
    remedies = "prepare the dataset with --mask DIR", "prepare the dataset with --groups FILE or --group-by REGEX"
    check_annotated(metrics, dataset.manifest.has_masks, dataset.manifest.has_groups, remedies)
    if BUILT_IN["niqe"] in metrics.values():
        niqe.pristine_model()
        for pair, pixels in zip(pairs, map_ahead(lambda pair: dataset.read(pair.input), pairs), strict=True):
            niqe.check_size(pixels.shape[1], pixels.shape[2], pair.name)
    if own := {name: metric for name, metric in metrics.items() if name not in BUILT_IN}:
        pixels, target = (each.to(device) for each in dataset.read_pair(pairs[0]))
        with seeded(0):
            score_pair(pixels, target, ["standard"], own, pairs[0].name)


def describe_users_metrics(metrics: Mapping[str, Metric]) -> dict[str, UsersMetric]:
    def describe(module: str, metric: Metric) -> UsersMetric:
        code = users_digest([module], package=module.partition(".")[0])
        return UsersMetric(code=code, higher_is_better=metric.higher_is_better)

    return {name: describe(name.partition(":")[0], each) for name, each in metrics.items() if name not in BUILT_IN}


def score_all(
    names: Sequence[str],
    pairs: Iterable[Outcome],
    protocols: Sequence[str],
    device: torch.device,
    download: bool = True,
    metrics: Mapping[str, Metric] = METRICS,
    groups: Sequence[str] = (),
) -> Scored:
    """`pairs` yields each name's outcome, and `groups`, if there are any, has its group."""
    versions = {protocol: find_protocol(protocol).version for protocol in protocols}
    lpips_missing = why_no_lpips(device, download) if "lpips" in metrics else None
    code, users_metrics = scoring_card().revision(), describe_users_metrics(metrics)
    possible, witness, had_target = without_lpips(metrics) if lpips_missing else metrics, [], []

    def score(name: str, pair: Outcome) -> dict[str, dict[str, Any]]:
        output, target = pair[0].to(device), None if pair[1] is None else pair[1].to(device)
        scores = score_pair(output, target, protocols, possible, name, *pair[2:])
        had_target.append(target is not None)
        if "psnr" not in metrics:
            other = output.new_zeros((), dtype=torch.uint8).expand_as(output) if target is None else target
            witness.append(score_pair(output, other, ["standard"], ["psnr"], name)["standard"]["psnr"])
        return scores

    rows = []  # Through `map`, so that no pair is held while the next is read.
    for name, row in track(zip(names, map(score, names, pairs), strict=True), "Scoring", len(names)):
        rows.append(row)
        if not lpips_missing and row[protocols[0]].get("lpips", 0) is None:
            lpips_missing = f"{name} {TOO_SMALL}"

    def gather(protocol: str) -> ProtocolScores:
        return ProtocolScores(
            version=versions[protocol], **tally([row[protocol] for row in rows], metrics, groups)._asdict()
        )

    return Scored(
        images=list(names),
        protocols={p: gather(p) for p in protocols},
        lpips_missing=lpips_missing and printable(lpips_missing),
        code=code,
        users_metrics=users_metrics,
        has_targets=all(had_target),
        group_names=list(groups),
        witness=[each or 0 for each in witness],
    )


def earlier_scores(scores: Scored, path: Path) -> Scored | None:
    """Those stored for the same images, under the same definitions."""
    with suppress(FileNotFoundError, BenchkitError):
        stored = read_evaluation(path).scores
        versions = {each.protocols["standard"].version for each in (stored, scores)}
        if (stored.images, stored.code, len(versions)) == (scores.images, scores.code, 1):
            return stored
    return None


def largest_move(stored: Scored, scores: Scored) -> float:
    """In dB, up to the PSNR at which a few values rounded the other way would count."""
    return np.ptp(np.array([stored.psnrs(), scores.psnrs()]).clip(max=50), axis=0).max()


def with_earlier(stored: Scored, scores: Scored) -> Scored:
    """Scoring the same outputs again, by other metrics or with no backbone for LPIPS, must not lose what was known."""
    has_lpips = "lpips" in scores.protocols["standard"].mean and not scores.lpips_missing
    had_lpips = "lpips" in stored.protocols["standard"].mean and not stored.lpips_missing
    protocols = dict(scores.protocols)
    for name, old in stored.protocols.items():
        if (new := protocols.get(name)) and new.version == old.version:
            kept = {"lpips": old.per_image["lpips"]} if had_lpips and not has_lpips else {}
            protocols[name] = ProtocolScores(
                version=new.version,
                mean=old.mean | new.mean | {metric: old.mean[metric] for metric in kept},
                per_image=old.per_image | new.per_image | kept,
                per_group=old.per_group | new.per_group,
            )
    return scores.model_copy(
        update={
            "protocols": protocols,
            "lpips_missing": None if has_lpips or had_lpips else scores.lpips_missing or stored.lpips_missing,
            "users_metrics": stored.users_metrics | scores.users_metrics,
        }
    )


def score_outputs(
    outputs: Path, dataset: Dataset, split: Split, device: torch.device, metrics: Mapping[str, Metric] = METRICS
) -> Scored:
    """A folder of outputs against a split, under every protocol."""
    pairs = dataset.divide(split)[1]
    files = find_outputs(outputs, dataset, [pair.name for pair in pairs])

    def read(pair: Pair) -> Outcome:
        if dataset.manifest.unpaired:
            return Outcome(read_image(files[pair.name]))
        data, path = read_stored(dataset.folder, pair.target), dataset.folder / pair.target.path
        both = _read_both(files[pair.name], path, data, pair.ignored_profile or profile_of(data, path))
        return Outcome(*both, dataset.read_mask(pair))

    names, outcomes = [pair.name for pair in pairs], _read_in_turn(read, pairs)
    return score_all(names, outcomes, [*PROTOCOLS], device, metrics=metrics, groups=group_names(pairs))


class Annotations(NamedTuple):
    """The masks and groups of a folder's pictures, as the options give them."""

    masks: Path | None = None
    group_list: Path | None = None
    group_by: str | None = None

    @property
    def has(self) -> tuple[bool, bool]:
        return bool(self.masks), bool(self.group_list or self.group_by)

    def groups(self, targets: Mapping[str, str], metrics: Mapping[str, Metric]) -> list[str]:
        check_annotated(metrics, *self.has, ("give --mask DIR", "give --groups FILE or --group-by REGEX"))
        return [*given_groups(targets, self.group_list, self.group_by).values()]


NONE = Annotations()


def score_alone(
    outputs: Path, protocol: str, device: torch.device, metrics: Mapping[str, Metric], given: Annotations = NONE
) -> Scored:
    """Every picture of a folder, by metrics that need no target."""
    check_need_no_target(metrics, "no targets are given", "give their folder, or --dataset and --name")
    files = named_pictures(outputs)
    groups = given.groups({name: name for name in files}, metrics)
    pictures = _read_in_turn(lambda path: Outcome(read_image(path)), [*files.values()])
    return score_all([*files], pictures, [protocol], device, metrics=metrics, groups=groups)


def score_folders(
    outputs: Path,
    targets: Path,
    protocol: str,
    device: torch.device,
    metrics: Mapping[str, Metric] = METRICS,
    given: Annotations = NONE,
) -> Scored:
    """A target that a prepared dataset holds is read as it is there, so this agrees with `score_outputs`."""
    held = cache(lambda: _targets_of_cards(targets))
    readings: set[str] = set()

    def read(pair: FilePair) -> Outcome:
        data, ignored = pair.target.read_bytes(), "srgb"
        profile = profile_of(data, pair.target)
        if profile != "srgb" or profile_of(pair.input.read_bytes(), pair.input) != "srgb":
            if found := held().get(digest(data)):
                ignored = found[1].ignored_profile or profile
            if found and ignored != "srgb":
                readings.add(f"The targets' colour profile is ignored, as it is in the dataset {found[0]!r}.")
            elif profile != "srgb":
                readings.add("The targets are converted to sRGB through their colour profile.")
        output, target = _read_both(pair.input, pair.target, data, ignored)
        if not pair.mask:
            return Outcome(output, target)
        mask, is_resized = read_mask(pair.mask.read_bytes(), pair.mask, (target.shape[1], target.shape[2]))
        readings.update(["Masks of another size are resized to their photos."] * is_resized)
        return Outcome(output, target, mask)

    files = pair_folders(outputs, targets, given.masks)
    names = {pair.name: pair.target_name for pair in files}
    groups = given.groups(names, metrics)
    scored = score_all([*names], _read_in_turn(read, files), [protocol], device, metrics=metrics, groups=groups)
    for reading in sorted(readings):
        note(reading)
    return scored


def _read_in_turn(read: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """Large pairs are read one at a time. After the first small one, the rest are read ahead."""
    for index, item in enumerate(items, 1):
        pair = read(item)
        if pair[0][0].numel() < LARGE_PIXELS:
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
