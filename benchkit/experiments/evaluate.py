"""Scoring a model on a split, and recording the result."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchkit.data.dataset import Dataset
from benchkit.devices import full_precision
from benchkit.errors import BenchkitError
from benchkit.experiments.candidates import Candidate, as_shown, label_dataset
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.leaks import is_unseen
from benchkit.experiments.scoring import score_all
from benchkit.imaging.files import decode, encode_png
from benchkit.metrics.pixelwise import psnr
from benchkit.metrics.protocols import PROTOCOLS, mean_score
from benchkit.metrics.scoring import check_size
from benchkit.models.adapter import as_model
from benchkit.models.architectures.identity import Identity
from benchkit.models.catalog import count_parameters
from benchkit.models.infer import infer
from benchkit.models.weights import expected_input
from benchkit.ops import from_float, to_float
from benchkit.ownership import Ledger
from benchkit.records.runs import Evaluation, Scored, Split, evaluation_path, read_evaluation
from benchkit.seeds import seed_everything
from benchkit.threads import map_ahead

ROUNDING = 0.05  # In dB: more than devices differ by on an image.


def outputs_folder(run: Path, dataset: Dataset, split: Split) -> Path:
    return run / "outputs" / evaluation_path(run, dataset.manifest.fingerprint, split).stem


def describe_split(dataset: Dataset, split: Split) -> dict[str, Any]:
    """The fields of an `Evaluation` that say what was scored."""
    return {
        "dataset": label_dataset(dataset),
        "split": split,
        "overlap": dataset.overlap(split),
        "groups": dataset.groups(split),
    }


def check_scorable(dataset: Dataset, split: Split) -> None:
    """So that no training is spent on pairs that scoring will refuse."""
    pairs = dataset.divide(split)[1]
    for pair, (_, target) in zip(pairs, map_ahead(dataset.read_pair, pairs), strict=True):
        check_size(target.shape[1], target.shape[2], pair.name)


def _save_output(path: Path, output: Tensor, ledger: Ledger) -> None:
    """A file that already shows it, to within rounding, can stay whoever wrote it."""
    pixels = from_float(output, torch.uint8).cpu()
    if path.is_file() and not ledger.wrote(path):
        with suppress(BenchkitError):
            shown = decode(path.read_bytes(), path, "srgb").pixels
            if shown.shape == pixels.shape and (shown.int() - pixels).abs().max() <= 1:
                return
    ledger.write({path: encode_png(pixels)})


def _earlier_scores(scores: Scored, path: Path) -> Scored | None:
    """Those stored for the same images, by the same metrics."""
    with suppress(FileNotFoundError, BenchkitError):
        stored = read_evaluation(path).scores
        versions = {each.protocols["standard"].version for each in (stored, scores)}
        if (stored.images, stored.code, len(versions)) == (scores.images, scores.code, 1):
            return stored
    return None


def _largest_move(stored: Scored, scores: Scored) -> float:
    """In dB, up to the PSNR at which a few values rounded the other way would count."""
    psnrs = np.array([each.protocols["standard"].per_image["psnr"] for each in (stored, scores)], float)
    return np.ptp(psnrs.clip(max=50), axis=0).max()


def _with_lpips_of(stored: Scored, scores: Scored) -> Scored:
    """Scoring the same outputs again, where there is no backbone, must not lose what was known."""
    protocols = scores.model_dump()["protocols"]
    for name, old in stored.protocols.items():
        if name in protocols and old.version == protocols[name]["version"]:
            protocols[name]["mean"]["lpips"] = old.mean["lpips"]
            protocols[name]["per_image"]["lpips"] = old.per_image["lpips"]
    return Scored(images=scores.images, protocols=protocols, lpips_missing=None, code=scores.code)


def evaluate(
    candidate: Candidate,
    dataset: Dataset,
    split: Split,
    device: torch.device,
    save_outputs: bool = False,
    download: bool = True,
) -> Evaluation:
    _, pairs = dataset.divide(split)
    held = dataset.manifest.input
    expected = expected_input(candidate.provenance, held)
    model = as_model(candidate.module, device, expected)
    seed_everything(0)  # A user's model may be random.
    identity, ledger, untouched = as_model(Identity(), device, as_shown(held)), Ledger("leave out --save-outputs"), []

    def outputs_and_targets() -> Iterator[tuple[Tensor, Tensor]]:
        for pair, (pixels, target) in zip(pairs, map_ahead(dataset.read_pair, pairs), strict=True):
            image, target = to_float(pixels[None].to(device)).contiguous(), target.to(device)
            untouched.append(psnr(from_float(infer(identity, image, held).image[0], torch.uint8), target))
            try:
                with full_precision():
                    [output] = infer(model, image, held).image
            except BenchkitError as error:
                raise BenchkitError(f"{pair.name}: {error}") from None
            if save_outputs:
                _save_output(outputs_folder(candidate.folder, dataset, split) / f"{pair.name}.png", output, ledger)
            yield output, target

    training, path = candidate.training, evaluation_path(candidate.folder, dataset.manifest.fingerprint, split)
    scores = score_all([pair.name for pair in pairs], outputs_and_targets(), list(PROTOCOLS), device, download)
    if stored := _earlier_scores(scores, path):
        move = _largest_move(stored, scores)
        if training and move > ROUNDING:
            raise BenchkitError(
                f"the weights of {candidate.folder} score up to {move:.2f} dB from what they did, so they or a file "
                f"that the model reads have changed; move the run away to train anew, or delete {path} to accept that"
            )
        if scores.lpips_missing and not stored.lpips_missing and move <= ROUNDING:
            scores = _with_lpips_of(stored, scores)
    evaluation = Evaluation(
        **candidate.provenance.model_dump(
            include={"method", "code", "model", "trained_on", "training_fingerprint", "declared"}
        ),
        label=candidate.label,
        origin=candidate.origin,
        configuration=candidate.configuration,
        weights=candidate.weights,
        **(training.model_dump(include={"recipe", "decided", "seed", "budget", "curve"}) if training else {}),
        training_code=training.code if training else None,
        parameters=count_parameters(model),
        ranked=candidate.origin == "no training" or is_unseen(candidate.provenance, dataset, split),
        **describe_split(dataset, split),
        conversion=None if held == expected else (held, expected),
        scores=scores,
        untouched_psnr=mean_score(untouched),
        environment=describe_environment(device),
        folder=candidate.folder,
    )
    evaluation.save(path)
    return evaluation
