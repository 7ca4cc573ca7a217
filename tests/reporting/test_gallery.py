import json
import shutil
from pathlib import Path

import pytest
import torch
from matplotlib.figure import Figure

from benchkit.metrics.scoring import score_pair
from benchkit.records.runs import read_evaluations
from benchkit.reporting.figures.examples import find_examples
from benchkit.reporting.figures.outputs import Outputs
from tests.models.perturbed import with_own_weights

OWN = "import torch\nclass Double(torch.nn.Module):\n    def forward(self, image):\n        return image * 1.9\n"


def kinds(result):
    return sorted(Path(name).name.split("-tiny")[0] for name in result["files"] if name.endswith(".png"))


def test_the_examples_are_the_outputs_that_were_scored(cli, tiny):
    result = cli.json(f"run --dataset tiny {with_own_weights('neurop', encoding='prophoto', exposure=-1.5)}")
    [evaluation] = read_evaluations([Path(result["path"])])
    examples = find_examples(Outputs(evaluation))
    assert [each.kind for each in examples] == ["best", "median", "worst"]
    for each in examples:
        assert score_pair(each.after, each.target, ["standard"], ["psnr"], "")["standard"]["psnr"] == pytest.approx(
            each.psnr
        )


def test_the_examples_are_found_though_validation_pairs_are_now_drawn_otherwise(cli, tiny, monkeypatch):
    """Format 1 kept only pairs of one input together, so its records may name other pairs than today's."""
    [evaluation] = read_evaluations([Path(cli.json("run --method auto --dataset tiny --split val")["path"])])
    monkeypatch.setattr("benchkit.data.dataset.VALIDATION_FRACTION", 0.5)
    assert [each.name for each in find_examples(Outputs(evaluation))] == evaluation.scores.images


@pytest.mark.slow
def test_results_stages_and_luts_are_drawn(cli, tiny):
    for options in ("lut3d", "bilateralops --set operators=none"):
        cli(f"run --dataset tiny --recipe fast --set epochs=1 --method {options}")
    shutil.move("runs", "moved")
    assert kinds(cli.json("report gallery --runs moved")) == ["gallery", "gallery", "stages"]
    assert kinds(cli.json("report luts --runs moved")) == ["basis-luts", "blended-luts"]


def test_chosen_luts_and_random_photos_are_drawn(cli, tiny, monkeypatch):
    drawn = []

    def draw(title, columns, rows, *_, **options):
        drawn.append((columns, rows))
        return Figure((1, 1))

    for module in ("luts", "gallery"):
        monkeypatch.setattr(f"benchkit.reporting.figures.{module}.draw_grid", draw)
    train = "run --dataset tiny --recipe fast --set epochs=1 --method lut3d --metric psnr --name"
    cli(f"{train} three")
    cli(f"{train} fixed --set model.luts=1 --set model.adaptive=false")
    cli("run --dataset tiny --method auto --metric psnr --name auto")
    cli("report luts --row three --row fixed=One --dataset tiny --split test")
    (_, bases), (columns, blends) = drawn
    assert [label.split()[0] for label, _ in bases] == ["three"] * 3 + ["One"] and columns[-2:] == ["three", "One"]
    assert not torch.equal(*blends[1][1][-2:])
    assert "no basis LUTs" in cli.error("report luts --row auto", status=2)
    assert "--row" in cli.error("report luts --dataset tiny", status=2)
    cli("report gallery --random 2 --difference l2")
    (_, first), (_, second) = drawn[-2:]
    assert all(torch.equal(one[0], other[0]) for (_, one), (_, other) in zip(first, second, strict=True))
    _, output, target, distance = first[0][1]
    assert len(first) == 2 and torch.allclose(distance**2, (output - target).square().sum(0))


def test_code_that_a_record_names_runs_only_when_the_user_names_it(cli, tiny, users_module):
    users_module(OWN)
    cli("run --method mine:Double --dataset tiny")
    outcome = cli.attempt("report gallery")
    assert outcome.status == 1 and "--save-outputs" in outcome.err
    assert "built-in" in cli.error("speed", status=2)
    assert kinds(cli.json("report gallery --method mine:Double")) == ["gallery"]


def test_outside_outputs_join_the_table(cli, tiny):
    ours = cli.json("run --method auto --dataset tiny --save-outputs")
    theirs = cli.json("score --dataset tiny --name", "Their method", ours["outputs"])
    assert theirs["mean"] == ours["mean"]
    cli("score input --dataset tiny --name", "Their method")
    rows = json.loads(cli("report leaderboard --json"))["tables"][0]["rows"]
    assert [(row["method"], row["origin"]) for row in rows] == [
        ("auto", "no training"),
        ("Their method", "outside outputs"),
    ]
    [evaluation] = read_evaluations([Path(theirs["path"])])
    assert all(torch.equal(each.before, each.after) for each in find_examples(Outputs(evaluation)))


def test_outside_outputs_must_be_whole(cli, tiny):
    Path("input", Path(tiny.divide("test")[1][0].input.path).name).unlink()
    assert "has no output for" in cli.error("score input --dataset tiny --name theirs")
    assert "both --dataset and --name" in cli.error("score input --dataset tiny", status=2)


def test_outputs_that_have_changed_are_not_shown_under_the_old_score(cli, tiny):
    cli("score input --dataset tiny --name theirs")
    shutil.copytree("target", "input", dirs_exist_ok=True)
    cli("report leaderboard")
    assert "have changed since" in Path("runs/report/photos.html").read_text("utf-8")
