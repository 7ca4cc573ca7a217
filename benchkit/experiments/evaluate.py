"""Scoring a model on a split, and recording the result."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from benchkit.data.dataset import Dataset
from benchkit.devices import full_precision
from benchkit.errors import BenchkitError
from benchkit.experiments.candidates import Candidate, label_dataset
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.scoring import score_all
from benchkit.imaging.encodings import convert
from benchkit.imaging.files import write_png
from benchkit.metrics.protocols import PROTOCOLS
from benchkit.models.catalog import count_parameters, find_method
from benchkit.models.weights import expected_input
from benchkit.ops import from_float, to_float
from benchkit.records.runs import EVALUATIONS, Evaluation, Scored, Split, read_evaluation
from benchkit.threads import map_ahead
from benchkit.training.loop import seed_everything
from benchkit.training.objective import check_output


def outputs_folder(run: Path, dataset: Dataset, split: Split) -> Path:
    return run / "outputs" / _record_name(dataset, split)


def evaluation_path(run: Path, dataset: Dataset, split: Split) -> Path:
    return run / EVALUATIONS / f"{_record_name(dataset, split)}.json"


def _record_name(dataset: Dataset, split: Split) -> str:
    return f"{split}-{dataset.manifest.fingerprint[:10]}"


def _is_unseen(candidate: Candidate, dataset: Dataset, split: Split) -> bool:
    """Only training on this very dataset, without the scored pairs, proves that they are new to a model.

    Released weights were trained on the published split, so that is proof for the published dataset.
    """
    provenance, published = candidate.provenance, label_dataset(dataset).published_as
    if candidate.weights in find_method(provenance.method).weights:
        return split == "test" and provenance.trained_on == published
    clean = {dataset.training_fingerprint(split), dataset.training_fingerprint("val")}
    return candidate.origin == "no training" or provenance.training_fingerprint in clean


def _with_stored_lpips(scores: Scored, path: Path) -> Scored:
    """Scoring the same outputs again, where there is no backbone, must not lose what was known."""

    def others(scored: Scored) -> object:
        return [(each.version, each.per_image | {"lpips": None}) for each in scored.protocols.values()]

    with suppress(FileNotFoundError, BenchkitError):
        if scores.lpips_missing and not (stored := read_evaluation(path).scores).lpips_missing:
            return stored if others(stored) == others(scores) else scores
    return scores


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
    model = candidate.model.to(device).eval()
    seed_everything(0)  # A user's model may be random.

    @torch.no_grad()
    def outputs_and_targets() -> Iterator[tuple[Tensor, Tensor]]:
        for pair, (pixels, target) in zip(pairs, map_ahead(dataset.read_pair, pairs), strict=True):
            image = convert(to_float(pixels[None].to(device)), held, expected).contiguous()
            with full_precision():
                output = check_output(model(image), image)[0]
            if save_outputs:
                saved = outputs_folder(candidate.folder, dataset, split) / f"{pair.name}.png"
                write_png(saved, from_float(to_float(output), torch.uint8))
            yield output, target

    training, path = candidate.training, evaluation_path(candidate.folder, dataset, split)
    scores = score_all([pair.name for pair in pairs], outputs_and_targets(), list(PROTOCOLS), device, download)
    evaluation = Evaluation(
        **candidate.provenance.model_dump(include={"method", "code", "model", "trained_on", "training_fingerprint"}),
        label=candidate.label,
        origin=candidate.origin,
        configuration=candidate.configuration,
        weights=candidate.weights,
        **(training.model_dump(include={"recipe", "seed", "budget", "curve"}) if training else {}),
        parameters=count_parameters(model),
        ranked=_is_unseen(candidate, dataset, split),
        dataset=label_dataset(dataset),
        split=split,
        conversion=None if held == expected else (held, expected),
        scores=_with_stored_lpips(scores, path),
        environment=describe_environment(device),
        folder=candidate.folder,
    )
    evaluation.save(path)
    return evaluation
