"""The best, median and worst image of an evaluation, made again from what its run left."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.data.alignment import scaled
from benchkit.data.dataset import open_dataset
from benchkit.data.pairing import find_images, find_outputs
from benchkit.errors import BenchkitError
from benchkit.experiments.evaluate import outputs_folder
from benchkit.imaging.encodings import convert, convertible
from benchkit.imaging.files import read_image
from benchkit.imaging.input_kind import InputKind
from benchkit.metrics.pixelwise import psnr, to_lab
from benchkit.models.adapter import as_model
from benchkit.models.catalog import find_method, methods
from benchkit.models.contract import Model, Stage
from benchkit.models.infer import infer
from benchkit.models.weights import load_weights
from benchkit.ops import from_float, to_float
from benchkit.records.runs import Evaluation
from benchkit.storage import name_key

LONG_SIDE = 720


class Example(NamedTuple):
    """Pictures are float (3, H, W) for display, no larger than LONG_SIDE."""

    kind: str
    name: str
    psnr: float
    before: Tensor
    after: Tensor
    target: Tensor
    error: Tensor  # (H, W), ΔE76.
    model_input: Tensor  # (1, 3, H, W), as the weights expect it.


def rebuild_model(evaluation: Evaluation, trusted: Sequence[str] = ()) -> Model[Any]:
    """A record may be anyone's, so a user's code that it names runs only if the caller has named it too."""
    if evaluation.origin == "outside outputs" or evaluation.method not in (*methods(), *trusted):
        raise BenchkitError(
            f"{evaluation.method} left no outputs; use `run --save-outputs`, or `report gallery --method`"
        )
    method = find_method(evaluation.method)
    if evaluation.origin == "no training":
        module = method.build(evaluation.model)
    else:
        module = load_weights(method, evaluation.weights or evaluation.folder, evaluation.model).module
    return as_model(module, torch.device("cpu"))


def _shrunk(image: Tensor) -> Tensor:
    size = scaled(image.shape[1:], LONG_SIDE / max(image.shape[1:]))
    return F.interpolate(to_float(image)[None].clamp(0, 1), size, mode="bilinear", antialias=True)[0]


@torch.no_grad()
def find_examples(evaluation: Evaluation, protocol: str = "standard", trusted: Sequence[str] = ()) -> list[Example]:
    dataset = open_dataset(evaluation.dataset.name)
    if dataset.manifest.fingerprint != evaluation.dataset.fingerprint:
        raise BenchkitError(f"{evaluation.dataset.name!r} is not the dataset that was scored; prepare that one again")
    # By the record's names, for format 1 drew its validation pairs by another rule.
    by_name = {pair.name: pair for pair in dataset.manifest.splits["test" if evaluation.split == "test" else "train"]}
    pairs, held = [by_name[name] for name in evaluation.scores.images], dataset.manifest.input
    folder = Path(evaluation.outside_folder or outputs_folder(evaluation.folder, dataset, evaluation.split))
    if evaluation.outside_folder and folder.is_dir():  # Their names need only be like those of the pairs.
        saved = {name_key(name): path for name, path in find_outputs(folder, dataset, evaluation.scores.images).items()}
    else:
        saved = find_images(folder) if folder.is_dir() else {}
    model = None if all(name_key(pair.name) in saved for pair in pairs) else rebuild_model(evaluation, trusted)
    as_seen = InputKind(exposure=held.exposure)
    psnrs = [value or 0 for value in evaluation.scores.protocols[protocol].per_image["psnr"]]
    order = sorted(range(len(pairs)), key=psnrs.__getitem__)
    examples = []
    for index, kind in {order[len(order) // 2]: "median", order[0]: "worst", order[-1]: "best"}.items():
        pixels, target = dataset.read_pair(pairs[index])
        image = convert(to_float(pixels)[None], held, evaluation.conversion[1] if evaluation.conversion else held)
        output = read_image(saved[name_key(pairs[index].name)]) if model is None else infer(model, image).image[0]
        scored = evaluation.scores.protocols["standard"].per_image["psnr"][index] or 0
        rounded = to_float(from_float(to_float(output), torch.uint8))
        if output.shape != target.shape or not math.isclose(psnr(rounded, to_float(target)), scored, abs_tol=0.05):
            raise BenchkitError(
                f"the outputs of {evaluation.method} have changed since they were scored; score them again"
            )
        before = convert(_shrunk(pixels), held, as_seen if convertible(held, as_seen) else held)
        after, target = _shrunk(output), _shrunk(target)
        error = (to_lab(after) - to_lab(target)).square().sum(0).sqrt()
        examples.append(Example(kind, pairs[index].name, psnrs[index], before, after, target, error, image))
    return sorted(examples, key=lambda example: -example.psnr)


@torch.no_grad()
def find_stages(evaluation: Evaluation, example: Example) -> list[Stage]:
    """After each operator of a sequential method, as (3, H, W) for display; none for any other method."""
    if evaluation.origin == "outside outputs" or evaluation.method not in methods():
        return []
    stages = rebuild_model(evaluation).stages(example.model_input)
    return [stage._replace(image=_shrunk(stage.image[0])) for stage in stages]
