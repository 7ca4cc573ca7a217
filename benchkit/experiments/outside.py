"""Outputs and weights that were made elsewhere. They are ranked only on their user's word."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from benchkit.data.dataset import Dataset, open_dataset
from benchkit.errors import UsageError
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.evaluate import describe_split
from benchkit.experiments.leaks import declared, is_unseen
from benchkit.experiments.scoring import score_outputs
from benchkit.imaging.input_kind import Encoding, InputKind
from benchkit.models.catalog import find_method
from benchkit.models.weights import save_weights
from benchkit.progress import printable
from benchkit.records.runs import Evaluation, Provenance, Split
from benchkit.storage import digest, folder_name

MAX_NAME = 200


def record_outputs(
    outputs: Path, name: str, trained_on: str | None, dataset: Dataset, split: Split, runs: Path, device: torch.device
) -> Evaluation:
    """Add a row to the dataset's leaderboard. The same name again replaces it."""
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable():
        raise UsageError(f"--name must be one line of up to {MAX_NAME} characters")
    word = {} if trained_on is None else declared(trained_on)
    configuration = digest(["outside outputs", name])
    evaluation = Evaluation(
        method=name,
        origin="outside outputs",
        configuration=configuration,
        outside_folder=printable(outputs.resolve()),
        **word,
        ranked=is_unseen(Provenance(method=name, **word), dataset, split),
        **describe_split(dataset, split),
        scores=score_outputs(outputs, dataset, split, device),
        environment=describe_environment(device),
        folder=runs / folder_name("outside", name, configuration[:8]),
    )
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
        settings: the model's own.
    """
    if Path(path).suffix != ".safetensors":
        raise UsageError(f"{path} would not be read back; end its name with .safetensors")
    card, word = find_method(method), {} if trained_on is None else declared(trained_on)
    usual = open_dataset(trained_on).manifest.input if trained_on and word["training_fingerprint"] else InputKind()
    usual = getattr(model, "input_kind", None) or usual
    kind = InputKind(encoding=encoding or usual.encoding, exposure=usual.exposure if exposure is None else exposure)
    # A class from another module, such as a training script's copy of it, says nothing of the factory's code.
    code = None
    if not card.is_users or type(model).__module__ == card.modules()[0]:
        code, settings = card.code(model), card.essential(settings)
    save_weights(Path(path), model, Provenance(method=card.name, code=code, model=settings, input=kind, **word))
