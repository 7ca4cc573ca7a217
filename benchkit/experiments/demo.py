"""The whole benchmark in miniature, offline."""

from pathlib import Path

import torch

from benchkit.data.synthetic import NAME, prepare_demo
from benchkit.experiments.run import Job, run
from benchkit.experiments.speed import Subject, measure_speeds
from benchkit.progress import note
from benchkit.records.runs import Evaluation
from benchkit.records.speeds import Speed

RECIPES = {"identity": None, "auto": None, "lut3d": "fast"}


def run_demo(runs: Path, device: torch.device) -> tuple[list[Evaluation], list[Speed]]:
    note("Making a synthetic dataset from six sample photos.")
    prepare_demo()
    results = []
    for method, recipe in RECIPES.items():
        note(f"{'Training and scoring' if recipe else 'Scoring'} {method}.")
        results.append(run(Job(method=method, dataset=NAME, recipe=recipe), runs, device, download=False))
    evaluations = [result.evaluation for result in results if result.evaluation]
    subjects = [Subject(each.method, each.model) for each in evaluations if each.method != "identity"]
    return evaluations, list(measure_speeds(subjects, ["1920x1080"], device, runs))
