"""Scoring a model on a split, and recording the result."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchkit.data.dataset import Dataset
from benchkit.devices import full_precision
from benchkit.errors import BenchkitError, TooLarge
from benchkit.experiments.candidates import Candidate, as_shown, label_dataset
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.leaks import is_unseen, overlapping
from benchkit.experiments.scoring import Outcome, earlier_scores, group_names, largest_move, score_all, with_earlier
from benchkit.imaging.files import decode, encode_png
from benchkit.metrics.pixelwise import psnr
from benchkit.metrics.protocols import METRICS, PROTOCOLS, Metric, mean_score
from benchkit.metrics.scoring import check_size
from benchkit.models.adapter import as_model
from benchkit.models.architectures.identity import Identity
from benchkit.models.catalog import count_parameters, methods
from benchkit.models.contract import Model
from benchkit.models.counting import usual_counts
from benchkit.models.infer import check_size as check_limit
from benchkit.models.infer import infer
from benchkit.models.weights import expected_input
from benchkit.ops import from_float, to_float
from benchkit.ownership import Ledger
from benchkit.records.runs import Evaluation, Split, evaluation_path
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


def check_within_limit(model: nn.Module, dataset: Dataset, split: Split) -> None:
    """So that a model which states a limit spends no hours before it meets a picture that it refuses."""
    if not (isinstance(model, Model) and model.most_pixels):
        return
    pairs = dataset.divide(split)[1]
    for pair, image in zip(pairs, map_ahead(dataset.read, [pair.input for pair in pairs]), strict=True):
        try:
            check_limit(model, image.shape[1], image.shape[2])
        except TooLarge as error:
            raise TooLarge(f"{pair.name}: {error}") from None


def _save_output(path: Path, output: Tensor, ledger: Ledger) -> None:
    """A file that already shows it, to within rounding, can stay whoever wrote it."""
    pixels = from_float(output, torch.uint8).cpu()
    if path.is_file() and not ledger.wrote(path):
        with suppress(BenchkitError):
            shown = decode(path.read_bytes(), path, "srgb").pixels
            if shown.shape == pixels.shape and (shown.int() - pixels).abs().max() <= 1:
                return
    ledger.write({path: encode_png(pixels)})


def evaluate(
    candidate: Candidate,
    dataset: Dataset,
    split: Split,
    device: torch.device,
    save_outputs: bool = False,
    download: bool = True,
    metrics: Mapping[str, Metric] = METRICS,
) -> Evaluation:
    _, pairs = dataset.divide(split)
    held, has_targets = dataset.manifest.input, not dataset.manifest.unpaired
    expected = expected_input(candidate.provenance, held)
    parts = candidate.folds or [(candidate, dataset)]
    model, *_ = models = [as_model(part.module, device, expected) for part, _ in parts]
    fold_of = {pair.name: n for n, (_, view) in enumerate(candidate.folds) for pair in view.manifest.splits["test"]}
    seed_everything(0)  # A user's model may be random.
    identity, ledger, untouched = as_model(Identity(), device, as_shown(held)), Ledger("leave out --save-outputs"), []

    def outputs_and_targets() -> Iterator[Outcome]:
        for pair, (pixels, target) in zip(pairs, map_ahead(dataset.read_pair, pairs), strict=True):
            image, target = to_float(pixels[None].to(device)).contiguous(), target.to(device)
            if has_targets:
                untouched.append(psnr(from_float(infer(identity, image, held).image[0], torch.uint8), target))
            try:
                with full_precision():
                    [output] = infer(models[fold_of.get(pair.name, 0)], image, held).image
            except BenchkitError as error:
                raise BenchkitError(f"{pair.name}: {error}") from None
            if save_outputs:
                _save_output(outputs_folder(candidate.folder, dataset, split) / f"{pair.name}.png", output, ledger)
            yield Outcome(output, target if has_targets else None, dataset.read_mask(pair))

    training, path = candidate.training, evaluation_path(candidate.folder, dataset.manifest.fingerprint, split)
    names, groups = [pair.name for pair in pairs], group_names(pairs)
    scores = score_all(names, outputs_and_targets(), list(PROTOCOLS), device, download, metrics, groups)
    if stored := earlier_scores(scores, path):
        move = largest_move(stored, scores)
        if training and move > ROUNDING:
            raise BenchkitError(
                f"the weights of {candidate.folder} score up to {move:.2f} dB from what they did, so they or a file "
                f"that the model reads have changed; move the run away to train anew, or delete {path} to accept that"
            )
        if move <= ROUNDING:
            scores = with_earlier(stored, scores)
    unseen = (is_unseen(part.provenance, data, "test" if fold_of else split) for part, data in parts)
    evaluation = Evaluation(
        **candidate.provenance.model_dump(
            include={"method", "code", "model", "trained_on", "training_fingerprint", "earlier"}
        ),
        declared=any(lesson.declared for lesson in candidate.provenance.lessons),
        label=candidate.label,
        origin=candidate.origin,
        configuration=candidate.configuration,
        weights=candidate.weights,
        **(training.model_dump(include={"recipe", "decided", "seed", "budget", "curve"}) if training else {}),
        training_code=training.code if training else None,
        parameters=count_parameters(model),
        # A report can count a built-in model itself, which spares a mere scoring a second of imports.
        multiply_adds=usual_counts(model, device) if training or candidate.provenance.method not in methods() else {},
        ranked=has_targets and (candidate.origin == "no training" or all(unseen)),
        overlapping=overlapping(candidate.provenance, dataset),
        folds=[fold_of[pair.name] + 1 for pair in pairs] if fold_of else None,
        **describe_split(dataset, split),
        conversion=None if held == expected else (held, expected),
        scores=scores,
        untouched_psnr=mean_score(untouched),
        environment=describe_environment(device),
        folder=candidate.folder,
    )
    evaluation.save(path)
    return evaluation
