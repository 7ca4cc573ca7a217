from pathlib import Path

import pytest

from benchkit.records.runs import TRAINING_FILE, Budget, DatasetLabel, Training
from benchkit.reporting.figures.curves import Bundle, draw_bundles, read_traced
from tests.reporting.records import environment

FINISHED = Budget(steps=3, seconds=1)


def trained(name, losses, seed=0, data="a", budget=FINISHED, **more):
    folder = Path("runs", f"{name}-seed{seed}")
    dataset = DatasetLabel(name=data, fingerprint=data, synthetic=True)
    usual = {"method": name, "label": "fast", "recipe": {}, "split": "test", "environment": environment()}
    record = Training(
        **usual, configuration=name, seed=seed, dataset=dataset, budget=budget, curve={"paired": losses}, **more
    )
    record.save(folder / TRAINING_FILE)
    return folder


def test_each_trace_has_a_panel_with_the_seeds_their_mean_and_the_kept_epoch():
    traces = {"paired/rate": {1: 0.1, 2: 0.1}, "paired/mine:edge": {1: 2, 2: 1}, "validation/psnr": {1: 21, 2: 20}}
    folders = [trained("a", [3 + seed, 1], seed, traces=traces, kept_epoch=1) for seed in (0, 1)]
    figure = draw_bundles([Bundle("_ours", [*map(read_traced, folders)])])
    assert [axes.get_title() for axes in figure.axes] == [
        "Total loss",
        "Loss term mine:edge",
        "Learning rate",
        "Validation PSNR ↑",
    ]
    assert [[*line.get_ydata()] for line in figure.axes[0].lines] == [[3, 1], [4, 1], [3.5, 1]]
    assert [line.get_xydata().tolist() for line in figure.axes[3].lines if line.get_marker() == "*"] == [[[1, 21]]] * 2
    assert figure.legends[0].get_texts()[0].get_text() == "_ours (2 trainings)"


def test_a_partial_epoch_is_left_out():
    folder = trained("a", [3, 2, 0.1], budget=None, traces={"validation/psnr": {2: 20}})
    assert read_traced(folder).training.traces == {"validation/psnr": {2: 20}, "paired/loss": {1: 3, 2: 2}}


@pytest.mark.filterwarnings("error")
def test_runs_get_a_figure_each_or_share_one_if_their_data_agree(cli):
    for name, seed, data in ("a", 0, "x"), ("a", 1, "x"), ("b", 0, "x"), ("c", 0, "y"):
        trained(name, [3, 0.01], seed, data)
    trained("begun", [0.1], budget=None)
    assert len(cli.json("report curves")["files"]) == 6
    both = cli.json("report curves --row a-seed0=A --row b-seed0 --out both.pdf")
    assert [each["label"] for each in both["trainings"]] == ["A", "A", "b fast"] and Path("both.pdf").exists()
    assert "different data" in cli.error("report curves --row a-seed0 --row c-seed0", status=2)
    assert "no whole epoch" in cli.error("report curves --row begun-seed0")
