"""`report table`, and the tables of ablations."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchkit.models.catalog import find_method
from benchkit.records.runs import UsersMetric
from benchkit.storage import digest
from tests.reporting.records import HOSTILE, IMAGES, NOISE, evaluation, store_speed, written


def keep(method, psnrs, dataset="one", scores=None, users=None, **more):
    """`scores` are further metrics, each the same for every image."""
    record = evaluation(method, psnrs, **{"metrics": ["psnr"], "overlap": 0} | more)
    for each in record.scores.protocols.values():
        each.mean.update(scores or {})
        each.per_image.update({name: [value] * len(psnrs) for name, value in (scores or {}).items()})
    record.scores.users_metrics.update(users or {})
    record.scores.__dict__["lpips_missing"] = "no backbone in /home/someone"
    label = record.dataset.model_copy(update={"name": dataset, "fingerprint": digest(dataset), "synthetic": False})
    folder = Path("runs", f"{method.partition(':')[0]}{record.seed or ''}")
    record.model_copy(update={"dataset": label}).save(folder / "evaluations" / f"{dataset}-{record.split}.json")


@pytest.fixture
def table(cli):
    def make(rows, *options, out="t.md"):
        cli("report", "table", *(f"--row={row}" for row in rows), *options, "--out", out)
        return Path(out).read_text("utf-8")

    return make


def cells(markdown):
    heads, _, *lines = (line[2:-2].split(" | ") for line in markdown.splitlines() if line.startswith("|"))
    return {head: [line[index] for line in lines] for index, head in enumerate(heads)}


def test_places_follow_each_metrics_direction_and_the_printed_digits(table):
    users = {
        "m:up": UsersMetric(code="a", higher_is_better=True),
        "m:any": UsersMetric(code="b", higher_is_better=None),
    }
    for name, psnr, other in (("a", 20.001, 3), ("b", 20.004, 2), ("c", 19, 1), ("d", 9, 10)):
        keep(name, [psnr] * 8, scores=dict.fromkeys(["delta_e", *users], other), users=users)
    keep("seen", [30] * 8, scores={"delta_e": 0.1}, ranked=False)
    text = table(["a", "b", "c", "d", "seen"])
    found = cells(text)
    assert found["PSNR ↑"] == ["**20.00**", "**20.00**", "<ins>19.00</ins>", "9.00", "30.00†"]
    assert found["ΔE76 ↓"] == ["3.00", "<ins>2.00</ins>", "**1.00**", "10.00", "0.10†"]
    assert found["m:up ↑"] == ["<ins>3.0000</ins>", "2.0000", "1.0000", "**10.0000**", "–"]
    assert found["m:any"] == ["3.0000", "2.0000", "1.0000", "10.0000", "–"]
    assert "†May have been trained" in text


def test_a_leak_in_the_dataset_marks_every_row_that_learned(table):
    keep("a", IMAGES, overlap=3)
    keep("b", IMAGES - 1, overlap=3, origin="no training")
    assert [cell[-1] == "†" for cell in cells(table(["a", "b"]))["PSNR ↑"]] == [True, False]


def test_any_seed_stands_for_all(table):
    for seed, psnr in enumerate([20, 21, 22]):
        keep("a", [psnr] * 8, seed=seed)
    keep("b", [10] * 8)
    text = table(["a2=Ours", "b"], out="t.tex")
    assert r"Ours & \textbf{21.00} & {\scriptsize\,$\pm$1.00}" in text and "over 3 seeds" in text


def test_the_interval_of_two_rows_is_a_paired_t_interval(table):
    keep("a", IMAGES + 1 + NOISE)
    keep("b", IMAGES[::-1], images=[*map(str, range(60))][::-1])
    table(["a=A", "b=B"], "--against", "A", out="t.csv")
    found = pd.read_csv("t.csv", index_col="label")
    expected = stats.ttest_rel(IMAGES, IMAGES + 1 + NOISE).confidence_interval()
    assert [*found.loc["B", ["psnr_gap_low", "psnr_gap_high"]]] == pytest.approx(expected, abs=2e-3)
    assert np.isnan(found.loc["A", "psnr_gap_mean"])


def test_other_data_protocols_and_editions_get_columns_of_their_own(table):
    keep("a", [20] * 8)
    keep("b", [21] * 8, "two")
    keep("c", [22] * 8, version=2)
    keep("d", [23] * 8, split="val")
    keep("e", [24] * 7)
    found = cells(table("abcde", "--column", "psnr"))
    assert len(found) == 6 and all(column.count("–") == 4 for column in [*found.values()][1:])
    for name in "ab":
        keep(name, [20] * 8, "three", {"m:f": 1}, {"m:f": UsersMetric(code=name * 8, higher_is_better=True)})
    found = cells(table("ab", "--column", "m:f", "--dataset", "three"))
    assert [*found.values()][1:] == [["1.0000", "–"], ["–", "1.0000"]]


def test_one_label_joins_the_runs_of_several_datasets(table):
    keep("a", [20] * 8, parameters=36_489)
    keep("b", [21] * 8, "two", parameters=36_489)
    assert cells(table(["a=Ours", "b=Ours"], "--dataset", "two", "--dataset", "one")) == {
        "Method": ["Ours"],
        "two: PSNR ↑": ["21.00"],
        "one: PSNR ↑": ["20.00"],
        "Params (M)": ["0.036"],
    }
    assert r"\cmidrule(lr){2-2}\cmidrule(lr){3-3}" in table(["a=Ours", "b=Ours"], out="t.tex")
    keep("b", [21] * 8, "two", parameters=1_000_000)
    assert {"one: Params (M)", "two: Params (M)"} <= cells(table(["a=Ours", "b=Ours"])).keys()


def test_costs_are_for_the_stated_size_and_no_record_makes_code_run(cli, table):
    Path("planted.py").write_text("open('ran', 'w')")
    keep("planted:Net", IMAGES, multiply_adds={"1920x1080": 5 * 10**9})
    keep("csrnet", IMAGES, parameters=36_489, code=find_method("csrnet").revision())
    keep("lut3d", IMAGES, parameters=593_516, code="edit gone")
    for size, milliseconds in (((1920, 1080), 9), ((64, 48), 2)):
        store_speed("planted:Net", milliseconds, size)
    options = "--row=planted", "--row=csrnet", "--row=lut3d", "--column=macs", "--column=time", "--out=t.tex", "--json"

    def costs(*more):
        rows = json.loads(cli("report table", *options, *more))["rows"]
        return [(row["multiply_adds"], row["milliseconds"]) for row in rows]

    assert costs() == [(5 * 10**9, 9), (13_200_286_016, None), (None, None)]
    assert costs("--size", "64x48")[0] == (None, 2) and "one 64$\\times$48 image" in Path("t.tex").read_text()
    assert not Path("ran").exists()


def test_labels_stay_text(table):
    labels = [*HOSTILE, "λ=0.1 --x"]
    for number in range(len(labels)):
        keep(f"m{number}x", IMAGES + number)
    rows = [f"m{number}x={label}" for number, label in enumerate(labels)]
    latex = table(rows, "--against", "100%", out="t.tex")
    assert latex.isascii() and not re.search(r"(?<!\\)%.", latex.partition("\n")[2])
    assert r"\$\textbackslash{}frac\$" in latex and r"$\lambda$=0.1 -{}-x" in latex
    assert "<script>" not in table(rows) and "\n'=1+1," in table(rows, out="t.csv")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("--row a=X --row b=X", "stands for both"),
        ("--row a=X --row a=Y", "are the same run"),
        ("--row a=", "incomplete"),
        ("--row a --column psrn", "did you mean 'psnr'"),
        ("--row a --column niqe", "--metric niqe"),
        ("--row a=Ours --against ours2", "did you mean 'Ours'"),
        ("--row a=A --row b --against A --column params", "needs a metric"),
        ("--row a --dataset two", "choose from one"),
        ("--row a --row c --dataset one", "has no scores on"),
        ("--row a --size 64x64", "--size is for"),
        ("--row a --out t.pdf", "end --out with"),
        ("--row a --out mine.tex", "in the way"),
    ],
)
def test_bad_requests_get_one_line(cli, options, says):
    keep("a", IMAGES)
    keep("b", IMAGES)
    keep("c", IMAGES, "two")
    Path("mine.tex").write_text("mine")
    outcome = cli.attempt("report table --out t.tex", *options.split())
    [line] = outcome.err.splitlines()
    assert outcome.status and says in line
    assert Path("mine.tex").read_text() == "mine" and not Path("t.tex").exists()


def test_ablations_have_spreads_and_no_caption_has_a_hint(cli, table):
    for luts, seed in np.ndindex(2, 2):
        record = evaluation("lut3d", [20 + luts + seed] * 8, seed, {"model": {"luts": luts + 1}})
        record.save(Path(f"runs/{luts}-{seed}/evaluations/test.json"))
    keep("a", IMAGES, overlap=None)
    keep("b", IMAGES, ranked=False, origin="outside outputs")
    cli("report", "ablation")
    cli("report", "leaderboard", "--no-photos")
    files = written()
    assert r"2 & \textbf{21.50} & {\scriptsize\,$\pm$0.71}" in files["ablations.tex"]
    assert "**21.50** ± 0.71" in files["ablations.md"] and "No LPIPS" in files["leaderboard.tex"]
    own = table("ab", "--column=psnr", "--column=time", "--column=macs", out="t.tex")
    assert not re.search(r"benchkit|-\{\}-|again|someone", files["leaderboard.tex"] + files["ablations.tex"] + own)


def test_a_run_counts_a_users_model_and_a_table_does_so_again_only_if_asked(cli, tiny, users_module):
    source = "import torch\ndef net(): return torch.nn.Conv2d(3, 3, 1)\n"
    users_module(source)
    run = cli.json("run --method mine:net --dataset tiny --recipe fast --set epochs=1 --metric psnr")["path"]

    def counted(options=""):
        return cli.json(f"report table --column macs --out t.md {options} --row", run)["rows"][0]["multiply_adds"]

    assert counted() == 9 * 1920 * 1080
    assert (counted("--size 50x40"), counted("--size 50x40 --method mine:net")) == (None, 9 * 50 * 40)
