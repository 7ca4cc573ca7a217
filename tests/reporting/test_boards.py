import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from benchkit.models.catalog import methods
from benchkit.records.runs import read_evaluations, run_folders
from benchkit.records.speeds import read_speeds
from benchkit.reporting.boards import build_boards
from benchkit.reporting.figures.charts import pareto_front
from benchkit.reporting.published import cited_figures
from benchkit.reporting.ranking import intervals
from tests.reporting.records import HOSTILE, store, store_speed

IMAGES = np.random.default_rng(0).normal(22, 4, 60)
NOISE = np.random.default_rng(1).normal(0, 1, 60)


def boards(protocol=None):
    return build_boards(read_evaluations(run_folders(Path("runs"))), protocol, read_speeds(Path("runs")))


def test_the_interval_is_scipys():
    expected = stats.bootstrap((NOISE,), np.mean, method="percentile", rng=0).confidence_interval
    assert intervals(NOISE[None])[0] == pytest.approx(expected, abs=0.03)


def test_equal_methods_are_told_apart_about_one_time_in_twenty():
    low, high = intervals(np.random.default_rng(0).normal(size=(1000, 100))).T
    assert np.mean((low > 0) | (high < 0)) == pytest.approx(0.05, abs=0.02)


def test_a_small_steady_gap_is_real_and_a_larger_noisy_one_a_tie(cli):
    for name, psnrs in {"top": 0, "steady": -0.05, "noisy": 2 * (NOISE - NOISE.mean()) - 0.1, "last": -3}.items():
        store(name, IMAGES + psnrs)
    ranks = [(row.method, row.rank, row.tied) for row in boards()[0].rows]
    assert ranks == [("top", 1, True), ("steady", 3, False), ("noisy", 1, True), ("last", 4, False)]
    assert re.search(r"=1 +noisy fast .* -0\.10 \[-0\.\d\d, \+0\.\d\d\]", cli("report leaderboard"))


def test_a_few_images_give_no_interval(cli):
    store("one", [20, 21, 22])
    store("other", [19, 20, 21])
    assert [row.gap for row in boards()[0].rows] == [None, None] and "cannot show" in cli("report leaderboard")


def test_cited_rows_need_the_same_dataset_and_protocol():
    for published_as in ("fivek", "fivek-dark", None):
        store("lut3d", IMAGES + 2, published_as=published_as)

    def cited(protocol):
        return {
            (board.dataset.published_as, board.protocol): {
                row.name: row.mean["psnr"] for row in board.rows if row.citation
            }
            for board in boards(protocol)
        }

    found = cited(None)
    assert (found["fivek", "lut3d"]["lut3d"], found["fivek", "lut3d"]["lut3d unpaired"]) == (25.21, 22.86)
    assert (found["fivek-dark", "neurop"]["bilateralops"], found[None, "standard"]) == (24.22, {})
    assert not any(cited("standard").values())


def test_timings_are_of_one_machine_and_cited_only_beside_the_same(cli):
    for name in ("lut3d", "hdrnet"):
        store(name, IMAGES)
        store_speed(name, 10)
    store_speed("lut3d", 1, hardware="NVIDIA TITAN RTX", device="cuda")
    assert [row.milliseconds for row in boards()[0].rows] == [10, 10]
    ours, titan = cli("report speed").split("Speed on NVIDIA")
    assert "cited" not in ours and "1.66" in titan and "Bao" not in titan


def test_the_pareto_front():
    for name, (gain, milliseconds) in {"a": (0, 1), "b": (2, 5), "c": (1, 6), "d": (3, 50)}.items():
        store(name, IMAGES + gain)
        store_speed(name, milliseconds)
    assert [row.method for row in pareto_front(boards()[0].rows)] == ["a", "b", "d"]


def test_every_published_figure_is_in_its_table(shared):
    papers = {"Zeng et al. 2020": "lut3d", "Bao": "bilateralops"}
    texts = {paper: (shared / "papers" / f"{name}.txt").read_text("utf-8") for paper, name in papers.items()}
    for cited in cited_figures():
        if cited.psnr and "=" not in cited.variant:
            assert re.search(rf"\t{cited.psnr:.2f}\t{cited.ssim:.3f}\t{cited.delta_e:g}", texts[cited.paper]), cited
    counts = {"2": 6, "3": 9, "4": 11, "5": 8, "6": 14, "7": 21, "I": 11, "II": 7}
    assert Counter(cited.table for cited in cited_figures()) == counts


def test_methods_that_are_only_cited_are_said_to_be(cli):
    names = {cited.method for cited in cited_figures()} - methods().keys()
    line = next(line for line in cli("list methods").splitlines() if "cannot be run yet" in line)
    assert len(names) == 7 and all(name in line for name in names)


def test_hostile_names_stay_text(cli):
    for gain, name in enumerate(HOSTILE):
        store(name, IMAGES - gain)
        store_speed(name, 1 + gain)
    cli("report leaderboard")
    cli("report speed")
    text = {
        path.name: path.read_text("utf-8")
        for path in Path("runs/report").iterdir()
        if path.suffix not in (".png", ".pdf")
    }
    for name in ("leaderboard.csv", "speed.csv"):
        assert {row["method"] for row in csv.DictReader(text[name].splitlines())} == {*HOSTILE, "'=1+1"} - {"=1+1"}
    for escaped in (r"\textless{}script", r"a\textbar{}b", r"\_first", r"100\%", r"\$\textbackslash{}frac\$"):
        assert escaped in text["leaderboard.tex"]
    assert "<script>alert" not in text["index.html"] + text["leaderboard.md"]
    for name in ("&lt;script&gt;", "_first", r"$\frac$"):  # In the charts' labels and legends.
        assert len(re.findall(rf"<text[^>]*>{re.escape(name)}", text["index.html"])) == 5


def test_a_record_with_scores_missing_is_named_and_skipped(cli):
    store("whole", IMAGES)
    store("short", IMAGES + 1)
    [path] = (path for path in Path("runs").glob("*/evaluations/*") if '"short"' in path.read_text())
    path.write_text(path.read_text().replace("0.5,", "", 9))
    outcome = cli.attempt("report leaderboard")
    assert outcome.status == 0 and "short" not in outcome.out and str(path) in outcome.err


def test_ablations_are_found_among_equal_trainings(cli):
    assert "benchkit run" in cli.error("report ablation")
    for gain, recipe in enumerate([{"model": {"luts": 5}}, {}, {"model": {"luts": 1}}, {"loss": {"l2": 1}}]):
        store("lut3d", IMAGES + gain, recipe=recipe)
    store("lut3d", IMAGES, recipe={"epochs": 1, "model": {"luts": 2}})
    result = cli.json("report ablation")
    found = {each["setting"]: [point["value"] for point in each["points"]] for each in result["ablations"]}
    assert found == {"model.luts": [1, 3, 5], "loss": ["l2=1", "l1=1"]} and len(result["files"]) == 5
    assert "did you mean 'model.luts'" in cli.error("report ablation --setting luts", status=2)


def test_one_unedited_pair_does_not_make_a_leader_of_doing_nothing():
    store("identity", [np.inf, *IMAGES[1:] - 5])
    store("good", IMAGES)
    assert [(row.method, row.rank, row.gap and round(row.gap.mean)) for row in boards()[0].rows] == [
        ("good", 1, None),
        ("identity", 2, -5),
    ]


def test_a_timing_belongs_to_the_code_that_was_timed():
    store("mine:Net", IMAGES, code="new")
    store_speed("mine:Net", 1)
    assert boards()[0].rows[0].milliseconds is None


def test_the_papers_ablation_stands_beside_ours(cli):
    for luts in (1, 2):
        store("lut3d", IMAGES, recipe={"model": {"luts": luts}}, published_as="fivek")
    assert re.search(r"luts=5, cited .* 25\.29", cli("report ablation"))
    assert "cited" not in cli("report ablation --protocol standard")


def test_another_page_is_not_replaced(cli):
    store("any", IMAGES)
    Path("index.html").write_text("<p>Mine</p>")
    assert "not a page of benchkit's" in cli.error("report leaderboard --out .")
