"""Metrics by choice: NIQE, users' own, and what records and reports make of them."""

import json
import sys
from pathlib import Path

import pytest
import torch

import benchkit
from benchkit.errors import BenchkitError
from benchkit.experiments.grids import Sweep, list_jobs
from benchkit.experiments.run import Job, run
from benchkit.experiments.sweep import inspect_jobs
from benchkit.imaging.files import encode_png, read_image
from benchkit.metrics import perceptual
from benchkit.reporting.boards import build_boards
from benchkit.reporting.tables.leaderboard import board_tables

CPU = torch.device("cpu")
MINE = """\
def error(output, target):
    assert output.shape == target.shape and output.shape[:2] == (1, 3) and output.is_floating_point()
    return (output - target).abs().mean((1, 2, 3))
error.higher_is_better = False
def brightness(output):
    return output.mean()
def raises(output, target):
    return 1 / 0
def plane(output, target):
    return output - target
def nan(output, target):
    return float("nan")
"""


def scored(method="identity", *metrics, **options):
    return run(Job(method=method, dataset="tiny", metrics=metrics, **options), Path("runs"), CPU).evaluation


def means(evaluation):
    return evaluation.scores.protocols["standard"].mean


def test_niqe_is_basicsrs(shared):
    for case in json.loads((shared / "golden/niqe.json").read_text()):
        found = benchkit.score(read_image(shared / case["input"]), metrics=["niqe"])
        assert found == {"niqe": pytest.approx(case["niqe"], abs=0.005)}


def test_niqe_of_pictures_that_have_none():
    assert benchkit.score(torch.full((3, 96, 192), 0.3), metrics=["niqe"]) == {"niqe": None}
    with pytest.raises(BenchkitError, match="191×191, too small for NIQE"):
        benchkit.score(torch.rand(3, 191, 191), metrics=["niqe"])


def test_only_what_is_asked_is_computed(monkeypatch):
    monkeypatch.setattr(perceptual, "load_lpips", pytest.fail)
    small = torch.zeros(3, 8, 8)
    assert benchkit.score(small, small + 0.1, metrics=["psnr"]) == {"psnr": pytest.approx(20)}
    with pytest.raises(BenchkitError, match="no targets, and psnr needs them"):
        benchkit.score(small)


def test_a_function_cannot_spoil_the_pictures_for_the_next():
    def vandal(output, target):
        return output.zero_().sum() + target.zero_().sum()

    output, target = torch.rand(2, 2, 3, 16, 16)
    alone = benchkit.score(output, target, "neurop", ["psnr"])
    assert benchkit.score(output, target, "neurop", [vandal, "psnr"]) == {"vandal": 0} | alone
    named = benchkit.score(output, target, "neurop", {"l1": torch.nn.L1Loss()})
    assert named == {"l1": pytest.approx((output - target).abs().mean().item())}
    with pytest.raises(BenchkitError, match="two metrics are called '<lambda>'"):
        benchkit.score(output, metrics=[lambda x: 1, lambda x: 2])


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("mine:raises", r"mine.py:8 \(ZeroDivisionError"),
        ("mine:plane", r"mine.py:9\) returned the shape \(1, 3,"),
        ("mine:nan", "returned NaN"),
        ("mine:absent", "cannot import mine:absent"),
        ("pnsr", "did you mean 'psnr'"),
    ],
)
def test_a_faulty_metric_is_reported_before_training(tiny, users_module, metric, message):
    users_module(MINE)
    with pytest.raises(BenchkitError, match=message):
        scored("lut3d", metric)
    assert not Path("runs").exists()


def test_scoring_again_adds_metrics_and_a_sweep_knows_what_is_left(tiny, users_module):
    users_module(MINE)
    [job] = list_jobs(Sweep(grids={"methods": "auto", "datasets": "tiny", "metrics": ["mine:error", "psnr"]}))
    first = means(scored("auto", "mine:error"))
    assert [*first] == ["mine:error"]
    assert inspect_jobs([job], Path("runs"), False)[job].status == "to do"
    again = scored("auto", "psnr")
    assert means(again) == first | {"psnr": means(again)["psnr"]}
    assert again.scores.users_metrics["mine:error"].higher_is_better is False
    assert inspect_jobs([job], Path("runs"), False)[job].status == "already finished"
    users_module(MINE.replace("abs()", "square()"))
    assert inspect_jobs([job], Path("runs"), False)[job].status == "to do"


def test_boards_keep_editions_apart_and_rank_only_by_psnr(tiny, users_module):
    users_module(MINE)
    first = scored("identity", "mine:error")
    users_module(MINE.replace("abs()", "square()"))
    del sys.modules["mine"]
    second = scored("auto", "mine:error", "psnr")
    Path("mine.py").unlink()
    [board] = build_boards([first, second], None)
    assert [row.method for row in board.ranked] == ["auto"]
    assert len({name for row in board.rows for name in row.mean if name.startswith("mine:error (")}) == 2
    assert [*board_tables(board)][1].notes[0].startswith("Ranks go by PSNR, which these lack: identity")
    seeds = [first.model_copy(update={"seed": 0}), first.model_copy(update={"seed": 1, "scores": second.scores})]
    assert build_boards(seeds, None)[0].rows[0].mean == {}


def test_outputs_with_an_ending_pair_and_keep_scores_only_while_they_are_the_same(tiny, cli):
    def write(divisor):
        for pair in tiny.manifest.splits["test"]:
            Path("out", f"{pair.name}_enhanced.png").write_bytes(encode_png(tiny.read(pair.target) // divisor))

    Path("out").mkdir()
    write(2)
    command = "score out --dataset tiny --name theirs --metric"
    first = cli.json(command, "ssim")["mean"]
    assert cli.json(command, "delta_e")["mean"].items() > first.items()
    write(3)
    assert [*cli.json(command, "psnr")["mean"]] == ["psnr"]


def test_unpaired_data_is_scored_on_its_training_inputs_and_says_so(folders, users_module, cli):
    users_module(MINE)
    cli("prepare unpaired --name loose --input", folders[0], "--target", folders[1])
    command = "run --method identity --dataset loose --metric"
    found = cli.json(command, "mine:brightness")
    alone = cli.json("score", folders[0], "--metric", "mine:brightness")
    assert (found["split"], found["has_targets"], found["ranked"], found["count"]) == ("train", False, False, 12)
    assert found["mean"] == pytest.approx(alone["mean"])
    assert "12 training inputs" in cli(command, "mine:brightness")
    assert "no targets, and psnr needs them" in cli.error(command, "psnr", status=2)


def test_a_baseline_gates_a_users_metric_in_its_direction(tiny, users_module, cli):
    users_module(MINE)
    text = 'cost = {}\nmetrics = ["mine:error"]\ntolerance = { "mine:error" = 0.001 }\n[[runs]]\nmethod = "identity"\n'
    for expected, status in ((0, 1), (1, 0)):
        Path("gate.toml").write_text(f'{text}dataset = "tiny"\nexpected = {{ "mine:error" = {expected} }}')
        assert cli.attempt("check --baseline gate.toml").status == status
