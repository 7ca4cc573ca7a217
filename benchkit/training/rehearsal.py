"""Trying a user's parts on a copy of the model, so that none fails hours into a training."""

import io
import math
import pickle
from collections.abc import Sequence
from contextlib import redirect_stderr

import numpy as np
import torch

from benchkit import users
from benchkit.data.dataset import Pair
from benchkit.errors import BenchkitError
from benchkit.models.adapter import as_model, copy_to_try
from benchkit.seeds import seeded
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.phases import plan_phases
from benchkit.training.validation import Validation


def rehearse(setup: Setup, validation_pairs: Sequence[Pair]) -> None:
    """One step of the last phase, one validation picture, and a checkpoint."""
    if (module := copy_to_try(setup.model.own_module())) is None:
        return
    recipe, rng = setup.recipe.model_copy(update={"operators": None}), np.random.default_rng(0)
    with seeded(0), redirect_stderr(io.StringIO()):
        setup = setup._replace(model=as_model(module, setup.device), recipe=recipe)
        [objective] = plan_phases(setup).values()
        count = min(2, len(objective), recipe.batch_size)
        objective.enter_training()
        with users.blamed(f"a trial step with {', '.join(recipe.users_parts())}", always=bool(recipe.users_parts())):
            examples = [objective.read(index, rng) for index in range(count)]
            objective.learn(Batch(objective.gather(examples, rng), count, 0, 0.5 / recipe.epochs))
        for name in (name for name, value in objective.seen.items() if ":" in name and not math.isfinite(value)):
            place = users.place_of_definition(users.load(name))
            raise BenchkitError(
                f"the loss {name}{place} gave NaN or infinity; guard its roots, logarithms and divisions"
            )
        if validation_pairs:
            Validation(setup, objective, validation_pairs).scores(validation_pairs[:1])
    for name, part in objective.state.items():
        try:
            torch.save(part.state_dict(), saved := io.BytesIO())
            torch.load(io.BytesIO(saved.getvalue()), weights_only=True)
        except (pickle.PickleError, AttributeError, TypeError):
            raise BenchkitError(
                f"the state of the {name}{users.place_of_definition(type(part))} could not be resumed from; "
                "keep only tensors and plain Python values in it"
            ) from None
