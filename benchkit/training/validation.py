"""Scoring a model while it trains, on training pairs that are set aside. No test picture is read."""

from collections.abc import Sequence
from typing import Any

from benchkit.data.dataset import Pair, hold_out
from benchkit.errors import BenchkitError, UsageError
from benchkit.metrics.choice import check_annotated, choose_metrics
from benchkit.metrics.scoring import score_pair, tally
from benchkit.models.infer import infer
from benchkit.ops import to_float
from benchkit.seeds import seed_everything
from benchkit.training.average import copy_of
from benchkit.training.gather import CPU
from benchkit.training.objective import Objective, Setup
from benchkit.training.store import Store


def set_aside(setup: Setup) -> tuple[Setup, list[Pair]]:
    """Under `--split val` they are a further share, so that the pairs which are scored choose nothing."""
    if not (settings := setup.recipe.validation):
        return setup, []
    dataset = setup.dataset
    train, scored = dataset.divide(setup.split)
    rest, aside = hold_out(dataset.folder, train, settings.fraction, "val")
    if not (rest and aside):
        raise BenchkitError(f"{dataset.manifest.name!r} has no training pairs to set aside; leave out `validate`")
    others = {pair.name: pair for pair in (*dataset.manifest.splits["test"], *scored, *aside)}
    return setup._replace(dataset=dataset.parted(rest, [*others.values()]), split="test"), aside


class Validation:
    def __init__(self, setup: Setup, objective: Objective, pairs: Sequence[Pair]) -> None:
        self.settings, self.objective, self.pairs = setup.recipe.validation, objective, pairs
        self.read = Store(setup.dataset.read, [file for pair in pairs for file in pair.files().values()], CPU)
        self.best: dict[str, Any] = {}  # Its epoch, its merit and its weights.
        if self.settings:
            self.metrics = choose_metrics([self.settings.metric, "psnr", "ssim"])
            manifest, remedy = setup.dataset.manifest, "choose another validate.metric"
            check_annotated(self.metrics, manifest.has_masks, manifest.has_groups, (remedy, remedy))
            self.direction = self.metrics[self.settings.metric].higher_is_better
            if self.direction is None and self.settings.keep == "best":
                raise UsageError(
                    f"{self.settings.metric} does not say which scores are best; set its `higher_is_better`"
                )
            objective.state["validation"] = self

    def __call__(self, epoch: int) -> dict[str, float]:
        """The scores, if they are due."""
        if not self.settings or (epoch % self.settings.every and epoch < self.objective.schedule.epochs):
            return {}
        self.read.fill()
        with self.objective.as_it_would_end():
            scores = self.scores(self.pairs)
            merit = scores[self.settings.metric] * (1 if self.direction else -1)
            if self.settings.keep == "best" and (not self.best or merit > self.best["merit"]):
                self.best = {"epoch": epoch, "merit": merit, "weights": copy_of(self.objective.networks["model"])}
        return scores

    def scores(self, pairs: Sequence[Pair]) -> dict[str, float]:
        model, device, rows = self.objective.model.eval(), self.objective.device, []
        seed_everything(0)  # A user's model may be random. The next step has a seed of its own.
        for pair in pairs:
            [output] = infer(model, to_float(self.read(pair.input)[None].to(device)).contiguous()).image
            target, mask = self.read(pair.target).to(device), self.read(pair.mask) if pair.mask else None
            rows.append(score_pair(output, target, ["standard"], self.metrics, pair.name, mask)["standard"])
        self.objective.enter_training()
        means = tally(rows, self.metrics, [pair.group for pair in pairs]).mean
        for name in (name for name, mean in means.items() if mean is None):
            raise BenchkitError(f"{name} has no value on the validation pairs; choose another validate.metric")
        return {name: mean for name, mean in means.items() if mean is not None}

    @property
    def kept_epoch(self) -> int | None:
        return self.best.get("epoch")

    def keep_best(self) -> None:
        if self.best:
            self.objective.networks["model"].load_state_dict(self.best["weights"])

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state: dict[str, Any], /) -> None:
        self.best = state
