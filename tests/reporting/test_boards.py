import csv
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchkit.metrics.protocols import METRICS, PROTOCOLS, Metric, Protocol
from benchkit.models.catalog import methods
from benchkit.progress import without_folders
from benchkit.records.runs import Budget
from benchkit.reporting.boards import build_boards
from benchkit.reporting.figures.charts import pareto_front
from benchkit.reporting.published import cited_figures
from benchkit.reporting.tables.formats import to_csv, to_latex, to_markdown
from benchkit.reporting.tables.leaderboard import board_tables, run_table, to_frame
from tests.reporting.records import HOSTILE, IMAGES, NOISE, boards, evaluation, store, store_speed, written


def names(rows):
    return [row.name for row in rows]


def markdown(board):
    return "".join(map(to_markdown, board_tables(board)))


def latex(board):
    return "".join(map(to_latex, board_tables(board)))


def csv_rows(*boards):
    return list(csv.DictReader(to_csv(to_frame(boards)).splitlines()))


def test_ranks_are_ranges_that_agree_with_the_gaps(cli):
    for name, psnrs in {"top": 0, "steady": -0.05, "noisy": 2 * (NOISE - NOISE.mean()) - 0.1, "last": -3}.items():
        store(name, IMAGES + psnrs)
    [board] = boards()
    ranks = [(row.method, row.rank, row.rank_worst, row.tied) for row in board.rows]
    assert ranks == [("top", 1, 2, True), ("steady", 2, 3, False), ("noisy", 1, 3, True), ("last", 4, 4, False)]
    assert [row.gap.high >= 0 for row in board.rows[1:]] == [False, True, False]
    assert [(row["rank"], row["rank_worst"]) for row in csv_rows(board)][1] == ("2", "3")
    assert re.search(r"1–3 +noisy fast .* -0\.10 \[-0\.\d\d, \+0\.\d\d\]", cli("report leaderboard"))
    assert "1--3 & noisy" in latex(board) and "| 4 | last" in markdown(board)


@pytest.mark.parametrize(
    ("count", "groups", "cause"),
    [(5, None, "too few images"), (16, [7] * 16, "form 1 group "), (60, [0] * 54 + [*range(1, 7)], "too unequal")],
)
def test_too_few_groups_show_nothing(count, groups, cause):
    store("one", IMAGES[:count], groups=groups)
    store("other", IMAGES[:count] - 9)  # It does not know its groups.
    [board] = boards()
    assert [(row.rank, row.rank_worst, row.gap) for row in board.rows] == [(1, 2, None)] * 2
    assert cause in markdown(board)


def test_notes_say_what_the_ranks_assume():
    store("one", IMAGES)
    store("other", IMAGES - 1)
    assert "taken as independent" in markdown(*boards()) and "leave out the luck of training" in markdown(*boards())
    store("one", IMAGES + 0.1, seed=1, groups=[n // 2 for n in range(60)])
    text = markdown(*boards())
    assert "form 30 groups" in text and "one seed is taken to vary" in text and "independent" not in text


def test_the_order_of_records_and_of_images_changes_nothing():
    random = np.random.default_rng(0)
    runs = [(name, IMAGES + random.normal(0, 1, 60), seed) for name in "abc" for seed in (0, 1, 2)] + [
        ("twin", IMAGES, 0),
        ("same", IMAGES, 0),
    ]
    images, groups = [*map(str, range(60))], [n // 4 for n in range(60)]
    ahead = [evaluation(*run, groups=groups) for run in runs]
    back = [evaluation(name, psnrs[::-1], seed, images=images[::-1], groups=groups[::-1]) for name, psnrs, seed in runs]
    [expected], [reordered] = build_boards(ahead, None), build_boards(ahead[::-1], None)
    assert reordered.model_dump() == expected.model_dump()
    [mixed] = build_boards([*ahead[:4], *back[4:]], None)
    assert [row.gap for row in mixed.rows] == [row.gap for row in expected.rows]


def test_other_images_or_another_version_are_another_board():
    for more in ({}, {"images": [f"other {n}" for n in range(60)]}, {"version": 2}):
        store("any", IMAGES, **more)
    assert len({board.title for board in boards()}) == len({board.file_stem("gaps") for board in boards()}) == 3


def test_a_new_metric_is_one_entry(monkeypatch):
    store("old", IMAGES)
    monkeypatch.setitem(METRICS, "new", Metric("Newness", "", 1))
    store("new", IMAGES + 1)
    store("half", IMAGES - 1)
    store("half", IMAGES - 1, seed=1, metrics=["psnr", "ssim"])
    [table] = board_tables(*boards())
    assert [*table.cells["Newness"]] == ["0.5", "", ""] and [*table.cells["LPIPS"]] == ["0.500", "0.500", ""]
    assert [row["new"] for row in csv_rows(*boards())] == ["0.5", "", ""]


def test_rows_that_lack_a_protocol_are_listed_and_named(cli, monkeypatch):
    for name in ("old", "half"):
        store(name, IMAGES)
    monkeypatch.setitem(PROTOCOLS, "new", Protocol(""))
    assert "no scores under the new protocol" in cli("report leaderboard --protocol new")
    store("half", IMAGES, seed=1)
    [board] = boards("new")
    assert names(board.ranked) == ["half fast"] and len(csv_rows(board)) == 3
    assert all(name in markdown(board).split("new protocol:")[1] for name in ("old fast", "half fast (not scored)"))


def test_unknown_metrics_and_protocols_open():
    store("any", IMAGES, protocols=["standard", "future"], metrics=["psnr", "=mine"])
    assert "0.5000" in markdown(*boards()) and csv_rows(*boards())[0]["'=mine"] == "0.5"


@pytest.mark.slow
def test_times_in_one_column_share_their_conditions(cli):
    for name in ("a", "b", "c"):
        store(name, IMAGES - ord(name))
    for name, milliseconds, conditions in [
        ("a", 1, {}),
        ("b", 2, {}),
        ("c", 3, {"photo": "other"}),
        ("c", 4, {"engine": "f" * 64}),
        ("c", 5, {"size": (9, 9)}),
    ]:
        store_speed(name, milliseconds, **conditions)
    [board] = boards()
    assert [row.milliseconds for row in board.rows] == [
        1,
        2,
        None,
    ] and "photo none, engine unrecorded" in board.timed_on
    assert len({line for line in cli("report speed").splitlines() if line.startswith("Speed on")}) == 3
    assert len([*Path("runs/report").glob("time-*.png")]) == 3


def test_each_machine_has_its_own_training_times():
    for name, seed, seconds, machines in [
        ("a", 0, 10, ["X"]),
        ("a", 1, 20, ["X"]),
        ("b", 0, 30, ["X"]),
        ("b", 1, 70, ["Y"]),
        ("c", 0, 90, ["Y", "X"]),
    ]:
        store(name, IMAGES - ord(name), seed=seed, budget=Budget(steps=1, seconds=seconds, machines=machines))
    [board] = boards()
    assert [row.training_seconds for row in board.rows] == [15, None, None]
    assert [row.training_times for row in board.rows] == [{"X": 15}, {"X": 30, "Y": 70}, {"X and Y": 90}]
    [table] = board_tables(board)
    assert [*table.cells["Training 1"]] == ["15 s", "30 s", ""] and "Training 1 is one seed's time on X." in table.notes
    found = [(row["training_seconds"], row["training_seconds on Y"]) for row in csv_rows(board)]
    assert found == [("", ""), ("", "70.0"), ("", "")]


@pytest.mark.parametrize(
    ("runs", "labels"),
    [
        ([{"code": "version 2"}], ["fast"]),
        ([{"code": "a" * 64}], ["fast"]),
        ([{"code": "edit 1a2b3c4d"}], ["fast edit 1a2b3c4d"]),
        ([{"training_code": "edit 1a2b3c4d"}], ["fast training edit 1a2b3c4d"]),
        ([{}, {"code": "edit 1a2b3c4d"}], ["fast", "fast edit 1a2b3c4d"]),
        ([{}, {"code": "version 2"}], ["fast version 1", "fast version 2"]),
        ([{}, {"training_code": "version 2"}], ["fast training version 1", "fast training version 2"]),
        ([{"code": "a" * 64}, {"code": "b" * 64}], ["fast aaaaaa", "fast bbbbbb"]),
        ([{"configuration": "a" * 64}, {"configuration": "b" * 64}], ["fast aaaaaa", "fast bbbbbb"]),
        ([{}, {"ranked": False}], ["fast", "fast (unranked)"]),
        ([{}, {"training_fingerprint": "other"}], ["fast (1)", "fast (2)"]),
    ],
)
def test_unlike_seeds_are_not_pooled_and_never_share_a_name(runs, labels):
    [board] = build_boards([evaluation("any", IMAGES - n, seed=n, **more) for n, more in enumerate(runs)], None)
    assert [row.label for row in board.rows] == labels


def test_two_results_of_one_seed_are_named(capsys):
    paths = [store("any", IMAGES + gain) for gain in (0, 1)]
    assert boards()[0].rows[0].seeds == [0]
    said = capsys.readouterr().err
    assert all(path.parts[1] in said for path in paths)


def test_a_declaration_is_shown_and_its_absence_explained():
    outside = {"origin": "outside outputs", "label": ""}
    store("said", IMAGES, declared=True, trained_on="studio", **outside)
    store("silent", IMAGES, ranked=False, **outside)
    [board] = boards()
    assert "declared trained on studio" in markdown(board) and csv_rows(board)[0]["declared"] == "True"
    assert (
        "Nobody has declared" in latex(board)
        and "--trained-on" in markdown(board)
        and "--trained-on" not in latex(board)
    )


@pytest.mark.parametrize(("published", "ranked"), [(True, ["old", "new", "rule", "auto"]), (False, ["rule", "auto"])])
def test_overlap_unranks_what_learned_unless_the_split_is_published(published, ranked):
    store("old", IMAGES)
    store("new", IMAGES - 1, overlap=4, published_split=published)
    store("rule", IMAGES - 2, origin="outside outputs", declared=True, trained_on="none")
    store("auto", IMAGES - 3, origin="no training")
    [board] = boards()
    assert [row.method for row in board.ranked] == ranked and "4 overlap training" in board.title
    assert all("4 of the 60 scored pairs" in to_latex(table) for table in board_tables(board))
    assert {row["overlap"] for row in csv_rows(board)} == {"4"}


def test_a_run_shows_its_own_row_beside_better_cited_ones():
    assert [*run_table(evaluation("mine", IMAGES - 9, published_as="fivek"), "lut3d").cells["Method"]] == ["mine fast"]


def test_ablations_compare_only_equal_code(cli):
    for luts, more in enumerate([{}, {"code": "version 2"}, {"training_code": "version 2"}, {"ranked": False}], 1):
        store("lut3d", IMAGES, recipe={"model": {"luts": luts}}, **more)
    outcome = cli.attempt("report ablation")
    assert outcome.status == 1 and "of one code" in outcome.err and "Left out" in outcome.err


def test_infinite_psnr_survives_pooling_and_a_perfect_row_leads():
    for seed in (0, 1, 2):
        store("perfect", [np.inf] * 60, seed=seed)
    store("good", IMAGES)
    store("poor", IMAGES - 1)
    rows = boards()[0].rows
    assert [(row.rank, row.rank_worst, row.gap) for row in rows] == [(1, 1, None), (2, 2, None), (3, 3, None)]
    assert rows[0].mean["psnr"] == np.inf


@pytest.mark.slow
@pytest.mark.parametrize("command", ["report leaderboard --no-photos", "report speed", "list runs"])
def test_records_are_reported_without_pytorch(command):
    for gain, name in enumerate(["lut3d", "mine:Net"]):
        store(name, IMAGES + gain)
        store_speed(name, 1 + gain)
    script = "import sys, benchkit.cli\ntry: benchkit.cli.main()\nfinally: assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", script, *command.split()], capture_output=True, encoding="utf-8")
    assert done.returncode == 0 and "runs" in done.stdout, done.stderr


def test_a_damaged_run_is_listed_with_its_file(cli):
    whole, cut = store("whole", IMAGES), store("cut", IMAGES)
    cut.write_text(cut.read_text()[:200])
    Path("runs/half").mkdir()
    Path("runs/half/training.json").write_text("{")
    assert {Path(run["path"]).name: (run["status"], run["damaged"]) for run in cli.json("list runs")} == {
        whole.parts[1]: ("trained here", []),
        cut.parts[1]: ("damaged", ["evaluations/test.json"]),
        "half": ("damaged", ["training.json"]),
    }
    assert re.search(r"half +damaged +training\.json", cli("list runs"))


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
    line = next(line for line in cli("list methods").splitlines() if "Only cited" in line)
    assert names == {"Camera Raw"} and "Camera Raw" in line


def test_hostile_names_stay_text(cli):
    for gain, name in enumerate(HOSTILE):
        store(name, IMAGES - gain)
        store_speed(name, 1 + gain)
    cli("report leaderboard")
    cli("report speed")
    text = written()
    for name in ("leaderboard.csv", "speed.csv"):
        assert {row["method"] for row in csv.DictReader(text[name].splitlines())} == {*HOSTILE, "'=1+1"} - {"=1+1"}
    for escaped in (r"\textless{}script", r"a\textbar{}b", r"\_first", r"100\%", r"\$\textbackslash{}frac\$"):
        assert escaped in text["leaderboard.tex"]
    assert "<script>alert" not in text["index.html"] + text["leaderboard.md"]
    for name in ("&lt;script&gt;", "_first", r"$\frac$"):  # In the charts' labels and legends.
        assert len(re.findall(rf"<text[^>]*>{re.escape(name)}", text["index.html"])) == 5


def test_a_record_with_scores_missing_is_named_and_skipped(cli):
    store("whole", IMAGES)
    path, record = store("short", IMAGES + 1), evaluation("short", IMAGES + 1)
    record.scores.protocols["standard"].per_image["psnr"].pop()
    record.save(path)  # With a true checksum, so that only the count can give it away.
    outcome = cli.attempt("report leaderboard")
    assert outcome.status == 0 and "short" not in outcome.out and str(path) in outcome.err


def test_ablations_are_found_among_equal_trainings(cli):
    assert "benchkit run" in cli.error("report ablation")
    for gain, recipe in enumerate([{"model": {"luts": 5}}, {}, {"model": {"luts": 1}}, {"loss": {"l2": 1}}]):
        store("lut3d", IMAGES + gain, recipe=recipe)
    store("lut3d", IMAGES, recipe={"epochs": 1, "model": {"luts": 2}})
    result = cli.json("report ablation")
    found = {each["setting"]: [point["value"] for point in each["points"]] for each in result["ablations"]}
    assert found == {"model.luts": [1, 3, 5], "loss": ["l2=1", "l1=1"]} and len(result["files"]) == 6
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
    store_speed("mine:Net", 2, code="new")
    assert boards()[0].rows[0].milliseconds == 2


def test_the_papers_ablation_stands_beside_ours(cli):
    for luts in (1, 2):
        store("lut3d", IMAGES, recipe={"model": {"luts": luts}}, published_as="fivek")
    assert re.search(r"luts=5, cited .* 25\.29", cli("report ablation"))
    assert "cited" not in cli("report ablation --protocol standard")


def test_another_page_is_not_replaced(cli):
    store("any", IMAGES)
    Path("index.html").write_text("<p>Mine</p>")
    assert "index.html is in the way" in cli.error("report leaderboard --out .")


@pytest.mark.parametrize(
    "path",
    [
        "/home/al/lr=0.1/x.pth",
        " /home/al/x.pth",
        "/home/al/Smith, John/x.pth",
        "file:///home/al/x.pth",
        "C:\\al\\x.pth",
    ],
)
def test_no_name_tells_of_folders(path):
    assert without_folders(f"fast model.path={path} model.ratio=1/2") == "fast model.path=…/x.pth model.ratio=1/2"
