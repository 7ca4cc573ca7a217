"""How well phase I teaches each operator its slider: `python benchmarks/operators.py METHOD DATASET`.

It trains phase I alone, and then edits the inputs that `--split` holds out, at full size.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchkit.data.dataset import open_dataset
from benchkit.devices import choose_device
from benchkit.imaging.sliders import adjust
from benchkit.models.adapter import as_model
from benchkit.models.catalog import find_method
from benchkit.ops import to_float
from benchkit.reporting.tables.formats import Table, print_table
from benchkit.seeds import seed_everything
from benchkit.training.loop import train
from benchkit.training.objective import Setup
from benchkit.training.phases import FIRST_PHASE, plan_phases
from benchkit.training.resolve import resolve_recipe
from benchkit.training.state import Progress

PAIRS_A_SCENE = 4


@torch.no_grad()
def errors(setup: Setup, operator: str) -> np.ndarray:
    """The mean absolute error in 8-bit levels: of the operator, and of leaving the image unchanged."""
    rng, encoding, found = np.random.default_rng(0), setup.dataset.manifest.input.encoding, []
    for pair in setup.dataset.divide(setup.split)[1]:
        scene = to_float(setup.dataset.read(pair.input)[None].to(setup.device))
        for _ in range(PAIRS_A_SCENE):
            start, end = rng.choice(20, 2, replace=False) / 10 - 1
            before, after = (adjust(scene, operator, position, encoding) for position in (start, end))
            edited = setup.model.operate(operator, before, scene.new_tensor([(end - start) / 2]))
            found.append([(each - after).abs().mean().item() for each in (edited, before)])
    return 255 * np.mean(found, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method")
    parser.add_argument("dataset")
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--split", choices=["val", "test"], default="val")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    method, device = find_method(options.method), choose_device()
    label, recipe = resolve_recipe(method, options.recipe, options.set)
    seed_everything(0)
    setup = Setup(
        as_model(method.build(recipe.model), device), recipe, open_dataset(options.dataset), options.split, device
    )
    progress = Progress()
    with tempfile.TemporaryDirectory() as folder:
        train({FIRST_PHASE: plan_phases(setup)[FIRST_PHASE]}, 0, Path(folder, "state.pt"), progress)
    rows = []
    for name in setup.model.order:
        error, unchanged = errors(setup, name)
        cells = {"Error": f"{error:.2f}", "Unchanged": f"{unchanged:.2f}", "Ratio": f"{error / unchanged:.2f}"}
        rows.append({"Operator": name} | cells)
    print_table(Table(f"{method.name} {label}, after {progress.seconds:.0f} s of phase I", rows, list(cells)))
