"""The sweeps that ship: the papers' tables, and the released weights."""

from pathlib import Path

import pytest

from benchkit.data.cards import card_names
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.experiments import sweep
from benchkit.experiments.grids import list_jobs, named_sweeps, read_sweep
from benchkit.models.catalog import find_method
from benchkit.records.runs import read_evaluations, run_folders
from benchkit.reporting.boards import build_boards
from benchkit.reporting.published import cited_figures
from benchkit.training.phases import is_unpaired
from benchkit.training.resolve import resolve_recipe
from tests.models.perturbed import light
from tests.pictures import write_pairs

PAPERS = sorted(named_sweeps().keys() - {"released"})
SHORTER = {
    "bilateralops": {"operators": "none", "model.thumbnail": 64},
    "neurop": {"operators.epochs": 1, "operators.scenes": 1, "operators.levels": 2, "model.thumbnail": 16},
    "lut3d": {"model.size": 5},
    "dpe": {"model.width": 1},
    "pix2pix": {"model.width": 2, "model.blocks": 1, "augment.resize": 32, "augment.patch": "none"},
    "cyclegan": {"model.width": 2, "augment.resize": 32},
    "whitebox": {"algorithm.burst": 1},
}


def recipe_of(job):
    return resolve_recipe(find_method(job.method), job.recipe, job.set)[1]


@pytest.mark.parametrize("name", PAPERS)
def test_a_papers_sweep_has_every_row_of_its_table(name):
    jobs, (first, kind, number, *full) = list_jobs(read_sweep(name)), [*name.split("-"), ""][:4]
    for job in jobs:
        assert (job.dataset or recipe_of(job).dataset) in (*card_names(), "fivek-full")
    table = {"lut3d": number, "bilateralops": "I"}[first] if kind == "table" else None
    cited = [each for each in cited_figures() if each.table == table and ("full" in each.dataset) == any(full)]
    assert {job.method for job in jobs} == ({each.method for each in cited} or {first}) - {"Camera Raw"}


@pytest.mark.parametrize("name", PAPERS)
def test_the_fast_recipes_fit_it_and_learn_from_the_same_kind_of_data(name):
    def kinds(**changes):
        jobs = list_jobs(read_sweep(name), **changes)
        return {(job.method, is_unpaired(recipe_of(job).objective)) for job in jobs if not job.weights}

    assert kinds(recipe="fast") == kinds()


@pytest.mark.parametrize("name", named_sweeps())
def test_it_runs_to_a_leaderboard_with_its_recipes_shortened(shared, tmp_path, cli, monkeypatch, name):
    prepare_pairs("tiny", *write_pairs(tmp_path, count=3), test_fraction=0.34)

    def shortened(*arguments):
        for job in list_jobs(*arguments):
            small = {f"model.{key}": str(value).lower() for key, value in light(job.method).items()}
            small |= {"epochs": 1, "batch_size": 2, "critic_steps": 1} | SHORTER.get(job.method, {})
            own = () if job.weights else tuple(f"{key}={value}" for key, value in small.items())
            yield job.model_copy(update={"set": job.set + own, "metrics": ("psnr",)})

    # Other tests have processes and timings, which would take minutes here.
    monkeypatch.setattr(sweep, "_here", lambda jobs, place: (sweep._work(job, place) for job in jobs))
    monkeypatch.setattr(sweep, "time_models", lambda *_: [])
    monkeypatch.setattr("benchkit.experiments.grids.list_jobs", lambda *arguments: [*shortened(*arguments)])
    outcomes = cli.json(f"sweep {name} --dataset tiny")["jobs"]
    [board] = build_boards(read_evaluations(run_folders(Path("runs"))), None)
    assert len(board.scored) == len({each["path"] for each in outcomes}) > 2
