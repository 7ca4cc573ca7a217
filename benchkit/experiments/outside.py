"""Outputs and weights that were made elsewhere. They are ranked only on their user's word."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from benchkit.data.dataset import Dataset, open_dataset
from benchkit.errors import UsageError
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.evaluate import describe_split
from benchkit.experiments.leaks import declared, is_unseen, overlapping
from benchkit.experiments.scoring import as_scored, earlier_scores, score_outputs, try_metrics, with_earlier
from benchkit.imaging.input_kind import Encoding, InputKind
from benchkit.metrics.protocols import METRICS, Metric
from benchkit.models.catalog import find_method
from benchkit.models.weights import save_weights
from benchkit.progress import note, printable
from benchkit.records.naming import check_free, check_name
from benchkit.records.runs import Evaluation, Provenance, Split
from benchkit.storage import digest, folder_name

SAME_OUTPUTS = 2e-5  # In dB: what the order of a sum can change in the PSNR of one file.

WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel, torch.optim.swa_utils.AveragedModel)


def record_outputs(
    outputs: Path,
    name: str,
    trained_on: str | None,
    dataset: Dataset,
    split: Split,
    runs: Path,
    device: torch.device,
    metrics: Mapping[str, Metric] = METRICS,
) -> Evaluation:
    """Add a row to the dataset's leaderboard. The same name again replaces it, or adds to it, for the same outputs."""
    check_name(name)
    word = {} if trained_on is None else declared(trained_on)
    configuration = digest(["outside outputs", name])
    check_free(runs, name, configuration)
    try_metrics(metrics, dataset, split, device)
    dataset, split = as_scored(dataset, split)
    evaluation = Evaluation(
        method=name,
        origin="outside outputs",
        configuration=configuration,
        outside_folder=printable(outputs.resolve()),
        **word,
        ranked=not dataset.manifest.unpaired and is_unseen(Provenance(method=name, **word), dataset, split),
        overlapping=overlapping(Provenance(method=name, **word), dataset),
        **describe_split(dataset, split),
        scores=score_outputs(outputs, dataset, split, device, metrics),
        environment=describe_environment(device),
        folder=runs / folder_name("outside", name, configuration[:8]),
    )
    if stored := earlier_scores(scores := evaluation.scores, evaluation.file):
        if np.allclose(stored.psnrs(), scores.psnrs(), rtol=0, atol=SAME_OUTPUTS):
            evaluation = evaluation.model_copy(update={"scores": with_earlier(stored, scores)})
        elif lost := [each for each in stored.protocols["standard"].mean if each not in metrics]:
            note(f"These are other outputs than {name!r} had, so its earlier {', '.join(lost)} no longer count.")
    evaluation.save(evaluation.file)
    return evaluation


def save(
    model: nn.Module,
    path: str | Path,
    method: str,
    encoding: Encoding | None = None,
    exposure: float | None = None,
    *,
    trained_on: str | None = None,
    **settings: Any,
) -> None:
    """Write a .safetensors file that says what a bare state dict cannot.

    Args:
        encoding, exposure: of the inputs that the weights expect. By default the model's `input_kind`, or else that
            of `trained_on`, or else sRGB.
        trained_on: your word that the weights saw only this dataset's training pairs, so that they can be ranked.
        settings: the model's own. One from `benchkit.load` knows them, and what it had learned from.
    """
    if Path(path).suffix != ".safetensors":
        raise UsageError(f"{path} would not be read back; end its name with .safetensors")
    while isinstance(model, WRAPPERS) or hasattr(model, "_orig_mod"):  # The last is torch.compile's.
        model = model.get_submodule("module" if isinstance(model, WRAPPERS) else "_orig_mod")
    card, word = find_method(method), {} if trained_on is None else declared(trained_on)
    usual = open_dataset(trained_on).manifest.input if trained_on and word["training_fingerprint"] else InputKind()
    usual = getattr(model, "input_kind", None) or usual
    kind = InputKind(encoding=encoding or usual.encoding, exposure=usual.exposure if exposure is None else exposure)
    loaded: Provenance = getattr(model, "loaded_as", None) or Provenance(method=card.name)
    settings = (loaded.model if loaded.method == card.name else {}) | settings
    word["earlier"] = [lesson for lesson in loaded.lessons if lesson.trained_on]
    # A class from another module, such as a training script's copy of it, says nothing of the factory's code.
    code = None
    if not card.is_users or type(model).__module__ == card.modules()[0]:
        code, settings = card.code(model), card.essential(settings)
    save_weights(Path(path), model, Provenance(method=card.name, code=code, model=settings, input=kind, **word))
