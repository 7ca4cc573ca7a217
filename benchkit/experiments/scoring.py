"""Scoring many pairs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from benchkit.data.pairing import FilePair, pair_folders
from benchkit.imaging.files import check_same_size, read_image
from benchkit.metrics.perceptual import MIN_SIDE, why_no_lpips
from benchkit.metrics.protocols import METRICS, find_protocol, mean_score
from benchkit.metrics.scoring import score_pair
from benchkit.progress import track
from benchkit.records.runs import ProtocolScores, Scored
from benchkit.threads import map_ahead


def score_all(
    names: Sequence[str],
    pairs: Iterable[tuple[Tensor, Tensor]],
    protocols: Sequence[str],
    device: torch.device,
    download: bool = True,
) -> Scored:
    """`pairs` yields each name's output and target, (3, H, W)."""
    versions = {protocol: find_protocol(protocol).version for protocol in protocols}
    lpips_missing = why_no_lpips(device, download)
    with_lpips = not lpips_missing
    rows = []
    for name, (output, target) in track(zip(names, pairs, strict=True), "Scoring", len(names)):
        rows.append(score_pair(output.to(device), target.to(device), protocols, with_lpips, name))
        if not lpips_missing and rows[-1][protocols[0]]["lpips"] is None:
            lpips_missing = f"{name} is under {MIN_SIDE} pixels a side, too small for AlexNet"

    def gather(protocol: str) -> ProtocolScores:
        per_image = {metric: [row[protocol][metric] for row in rows] for metric in METRICS}
        mean = {metric: mean_score(values) for metric, values in per_image.items()}
        return ProtocolScores(version=versions[protocol], mean=mean, per_image=per_image)

    return Scored(images=list(names), protocols={p: gather(p) for p in protocols}, lpips_missing=lpips_missing)


def score_folders(outputs: Path, targets: Path, protocol: str, device: torch.device) -> Scored:
    def read(pair: FilePair) -> tuple[Tensor, Tensor]:
        output, target = read_image(pair.input), read_image(pair.target)
        check_same_size(output, target, pair.input, pair.target)
        return output, target

    files = pair_folders(outputs, targets)
    return score_all([pair.name for pair in files], map_ahead(read, files), [protocol], device)
