"""The one training loop.

Every random choice follows from the seed and the step's number, so a checkpoint needs no generator
state, and a resumed run takes exactly the steps of an unbroken one. Between checkpoints, nothing waits
for the device but validation.
"""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchkit.devices import full_precision
from benchkit.errors import BenchkitError
from benchkit.progress import note, track
from benchkit.seeds import seed_everything
from benchkit.training.feed import Batch, visits
from benchkit.training.journal import Entry, Journal
from benchkit.training.objective import Objective
from benchkit.training.phases import Phases
from benchkit.training.replay import stepper
from benchkit.training.state import Progress, save_state

SECONDS_BETWEEN_CHECKPOINTS = 10
USUAL_SAVE = 0.5  # Seconds. A state that takes longer to write is written as much less often.


class Hooks(NamedTuple):
    validate: Callable[[int], Mapping[str, float]] = lambda epoch: {}  # After each epoch of the last phase.
    after_epoch: Callable[[], object] = lambda: None
    after_checkpoint: Callable[[], object] = lambda: None


NO_HOOKS = Hooks()


@full_precision()
def train(phases: Phases, seed: int, state_path: Path, progress: Progress, hooks: Hooks = NO_HOOKS) -> None:
    """Train the model in place from where `progress` stands, which it advances."""
    if progress.step:
        note(f"Resuming from step {progress.step} of {list(phases)[progress.phase]}.")
    for index, (name, objective) in islice(enumerate(phases.items()), progress.phase, None):
        if index > progress.phase:
            progress.phase, progress.step = index, 0
        objective.enter_training()
        own = hooks if index == len(phases) - 1 else hooks._replace(validate=NO_HOOKS.validate)
        _run_phase(name, objective, seed, progress, state_path, own)
        objective.store.empty()
        objective.model.eval()
        if objective.average:
            objective.networks["model"].load_state_dict(objective.average.weights)


def _run_phase(name: str, objective: Objective, seed: int, progress: Progress, state_path: Path, hooks: Hooks) -> None:
    schedule = objective.schedule
    per_epoch = math.ceil(len(objective) / schedule.batch_size)
    total = schedule.epochs * per_epoch
    order = visits(len(objective), schedule, [seed, progress.phase], *divmod(progress.step, per_epoch))
    parameters = [parameter for network in objective.networks.values() for parameter in network.parameters()]

    def diverged(what: str) -> BenchkitError:
        kept = f", and the last good state is {state_path}" * state_path.exists()
        return BenchkitError(
            f"{what} NaN or infinite at step {progress.step + 1} of {name}{kept}; "
            "lower optimizer.lr, or check the model"
        )

    def read_journal() -> None:
        if not journal.read():
            raise diverged("the loss became")

    journal, take_step = Journal(name, progress, hooks.after_epoch), stepper(objective)
    # The first step is saved, so a run that cannot take it leaves nothing.
    next_save, clock = -math.inf, time.monotonic()
    objective.store.fill()
    with closing(objective.examples(order)) as examples:
        for step in track(range(progress.step, total), f"Training ({name})", total, progress.step):
            epoch, batch = divmod(step, per_epoch)
            size = min(schedule.batch_size, len(objective) - batch * schedule.batch_size)
            rng = np.random.default_rng([seed, progress.phase, step, 1])
            seed_everything(int(rng.integers(1 << 32)), objective.device)

            groups = objective.gather(islice(examples, size), rng)
            seen = objective.learn(Batch(groups, size, epoch, (step + 0.5) / total), take_step)
            journal.unread.append(entry := Entry(epoch, size / len(objective), seen, None))

            due = time.monotonic() > next_save or step + 1 == total
            if batch + 1 == per_epoch:
                progress.spend(time.monotonic() - clock)
                try:
                    journal.unread[-1] = entry._replace(scores=hooks.validate(epoch + 1))
                except BenchkitError:
                    read_journal()  # Which may know the true cause.
                    raise
                clock = time.monotonic()
            if due and not torch.stack([each.isfinite().all() for each in parameters]).all():
                last = journal.unread.pop()
                read_journal()
                raise diverged("a weight became" if math.isfinite(last.seen["loss"]) else "the loss became")
            if due or objective.device.type == "cpu":  # There it costs nothing.
                read_journal()
            if due:
                progress.spend((began := time.monotonic()) - clock)
                save_state(state_path, objective, progress)
                hooks.after_checkpoint()
                clock = time.monotonic()
                next_save = clock + SECONDS_BETWEEN_CHECKPOINTS * max(1, (clock - began) / USUAL_SAVE)
