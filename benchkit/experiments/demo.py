"""The whole benchmark in miniature, offline."""

from pathlib import Path

from benchkit.data.dataset import Dataset
from benchkit.data.synthetic import NAME, prepare_demo
from benchkit.experiments.run import Result, run
from benchkit.progress import note

RECIPES = {"identity": None, "auto": None, "lut3d": "fast"}


def run_demo(runs: Path, device_name: str | None) -> tuple[Dataset, list[Result]]:
    note("Making a synthetic dataset from four sample photos.")
    dataset = prepare_demo()
    results = []
    for method, recipe in RECIPES.items():
        note(f"{'Training and scoring' if recipe else 'Scoring'} {method}.")
        results.append(
            run(
                method,
                NAME,
                recipe_name=recipe,
                runs=runs,
                device_name=device_name,
                save_outputs=True,
                download=False,
            )
        )
    return dataset, results
