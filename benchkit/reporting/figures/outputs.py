"""An evaluation's outputs, read or made again from what its run left, and held to the scores that they earned."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchkit.data.dataset import Dataset, Pair, open_dataset
from benchkit.data.pairing import find_images, find_outputs
from benchkit.data.stored_pictures import read_stored
from benchkit.errors import BenchkitError
from benchkit.experiments.evaluate import ROUNDING, outputs_folder
from benchkit.experiments.scoring import as_scored
from benchkit.imaging.encodings import convert, convertible
from benchkit.imaging.files import decode, profile_of
from benchkit.imaging.input_kind import InputKind
from benchkit.metrics.pixelwise import psnr
from benchkit.models.adapter import as_model
from benchkit.models.catalog import find_method, methods
from benchkit.models.contract import Model
from benchkit.models.infer import infer
from benchkit.models.weights import load_weights
from benchkit.ops import from_float, to_float
from benchkit.progress import note
from benchkit.records.runs import Evaluation, fold_folder
from benchkit.seeds import seeded
from benchkit.storage import name_key
from benchkit.users import blamed

LAST_DIGIT = 0.005  # Of a printed PSNR. What may have been edited gets no allowance for another device's rounding.
NEARLY_PERFECT = 50  # In dB. Above it, a few values rounded the other way would count.


class Rebuilt(NamedTuple):
    model: Model[Any]
    has_its_code: bool


def scored_dataset(evaluation: Evaluation) -> Dataset:
    dataset = open_dataset(evaluation.dataset.name)
    if dataset.manifest.fingerprint != evaluation.dataset.fingerprint:
        raise BenchkitError(f"{evaluation.dataset.name!r} is not the dataset that was scored; prepare that one again")
    return as_scored(dataset, evaluation.split)[0]


class Outputs:
    """A record may be anyone's, so a user's code that it names runs only if it is among the `trusted`."""

    def __init__(self, evaluation: Evaluation, trusted: Sequence[str] = ()) -> None:
        self.evaluation, self.trusted = evaluation, trusted
        self._rebuilt: dict[int | None, Rebuilt] = {}

    @cached_property
    def dataset(self) -> Dataset:
        return scored_dataset(self.evaluation)

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        """By the record's names, for format 1 drew its validation pairs by another rule."""
        splits = {"test": ["test"], "all": ["train", "test"]}.get(self.evaluation.split, ["train"])
        splits = splits if self.evaluation.scores.has_targets else [self.dataset.manifest.unpaired_split]
        return {pair.name: pair for split in splits for pair in self.dataset.manifest.splits[split]}

    @cached_property
    def saved(self) -> dict[str, Path]:
        """A file for every scored pair, or none."""
        run, names = self.evaluation, self.evaluation.scores.images
        folder = Path(run.outside_folder or outputs_folder(run.folder, self.dataset, run.split))
        if run.outside_folder:  # Their names need only be like those of the pairs.
            if not folder.is_dir():
                raise BenchkitError(f"the outputs of {run.method} have left {folder}; score them again where they are")
            return find_outputs(folder, self.dataset, names)
        files = find_images(folder) if folder.is_dir() else {}
        return {name: files[name_key(name)] for name in names} if {*map(name_key, names)} <= files.keys() else {}

    def rebuilt(self, name: str) -> Rebuilt:
        """The model that was scored on this pair: in a run of folds, the one that had not seen it."""
        run = self.evaluation
        fold = run.folds[run.scores.images.index(name)] if run.folds else None
        if fold not in self._rebuilt:
            if run.origin == "outside outputs" or run.method not in (*methods(), *self.trusted):
                raise BenchkitError(
                    f"{run.method} left no outputs; use `run --save-outputs`, or `report gallery --method`"
                )
            method, source = find_method(run.method), fold_folder(run.folder, fold) if fold else run.folder
            with blamed(run.method, always=False), seeded(0):
                if run.origin == "no training":
                    module = method.build(run.model)
                else:
                    module = load_weights(method, run.weights or source, run.model, warn=lambda _: None).module
                has_its_code, model = method.code(module) == run.code, as_model(module, torch.device("cpu"))
            if not has_its_code and not self._rebuilt:
                note(
                    f"The code of {run.method} has changed since {run.folder} was scored, "
                    "so a picture is shown only if it still earns its score."
                )
            self._rebuilt[fold] = Rebuilt(model, has_its_code)
        return self._rebuilt[fold]

    def model_input(self, pixels: Tensor) -> Tensor:
        """A stored input -> (1, 3, H, W), as the weights expect it."""
        held, conversion = self.dataset.manifest.input, self.evaluation.conversion
        return convert(to_float(pixels)[None], held, conversion[1] if conversion else held)

    def as_seen(self, pixels: Tensor) -> Tensor:
        """A stored input, for display."""
        held = self.dataset.manifest.input
        shown = InputKind(exposure=held.exposure)
        return convert(to_float(pixels), held, shown if convertible(held, shown) else held)

    @torch.no_grad()
    def output(self, name: str, pixels: Tensor, target: Tensor) -> Tensor:
        """For a pair's stored input and target. All are (3, H, W)."""
        run, remedy = self.evaluation, "score them again"
        if self.saved:
            output, may_be_edited = self._read(name), bool(run.outside_folder)
        else:
            model, has_its_code = self.rebuilt(name)
            with blamed(run.method, always=False), seeded(0):
                output, may_be_edited = infer(model, self.model_input(pixels)).image[0], not has_its_code
            if not has_its_code:
                remedy = "restore the code that made them, or repeat the run"
        scored = run.scores.psnrs()[run.scores.images.index(name)]
        target = target if run.scores.has_targets else torch.zeros_like(target)
        allowance, ceiling = (LAST_DIGIT, math.inf) if may_be_edited else (ROUNDING, NEARLY_PERFECT)
        now = psnr(from_float(to_float(output), torch.uint8), target) if output.shape == target.shape else -1
        if not math.isclose(min(now, ceiling), min(scored, ceiling), abs_tol=allowance):
            raise BenchkitError(f"the outputs of {run.method} have changed since they were scored; {remedy}")
        return output

    def _read(self, name: str) -> Tensor:
        """As it was for scoring, which ignores on an output the profile that the dataset ignores on its target."""
        pair, path, folder = self.pairs[name], self.saved[name], self.dataset.folder
        ignored = pair.ignored_profile or profile_of(read_stored(folder, pair.target), folder / pair.target.path)
        data = path.read_bytes()
        return decode(data, path, "srgb" if profile_of(data, path) == ignored else None, only_srgb=True).pixels
