import csv
import shutil
import statistics
from pathlib import Path

import pytest

from benchkit.reporting.tables.formats import Table, print_table, to_markdown
from tests.models.perturbed import with_own_weights

QUICK = "run --method lut3d --dataset tiny --recipe fast --set epochs=1"


def test_seeds_are_pooled_and_rows_ranked(cli, tiny):
    seeds = [cli.json(f"{QUICK} --seed {seed}") for seed in (0, 1)]
    shutil.copytree(seeds[0]["path"], "runs/a-copy")
    cli("run --method auto --dataset tiny")
    [table] = cli.json("report leaderboard")["tables"]
    auto, lut3d = table["rows"]
    psnrs = [result["mean"]["psnr"] for result in seeds]
    assert (auto["rank"], lut3d["rank"], lut3d["rank_worst"], lut3d["seeds"]) == (1, 1, 2, [0, 1])  # Three images.
    assert (lut3d["mean"]["psnr"], lut3d["deviation"]["psnr"]) == pytest.approx(
        (statistics.fmean(psnrs), statistics.stdev(psnrs))
    )

    shown = f"{statistics.stdev(psnrs):.2f}"
    assert shown in cli("report leaderboard") and shown in Path("runs/report/leaderboard.md").read_text("utf-8")
    rows = list(csv.DictReader(Path("runs/report/leaderboard.csv").read_text("utf-8").splitlines()))
    assert [float(row["psnr"]) for row in rows] == pytest.approx([auto["mean"]["psnr"], lut3d["mean"]["psnr"]])


def test_other_data_or_another_split_is_another_table(cli, tiny):
    cli("run --method auto --dataset tiny")
    cli("run --method auto --dataset tiny --split val")
    cli("prepare pairs --name tiny --input input --target target --test-fraction 0.5 --overwrite")
    cli("run --method auto --dataset tiny")
    assert sorted(table["count"] for table in cli.json("report leaderboard")["tables"]) == [1, 3, 6]


def test_weights_from_elsewhere_are_listed_apart(cli, tiny):
    cli("run --method identity --dataset tiny")
    cli(f"run --dataset tiny {with_own_weights('lut3d')}")
    ranked, unranked = cli("report leaderboard").split("unranked")
    assert "identity" in ranked and "lut3d own" not in ranked
    assert "lut3d own" in unranked and "may have seen" in unranked


def test_infinite_psnr_is_valid_json_and_explained(cli, folders):
    shutil.copytree("target", "same")
    cli("prepare pairs --name same --input same --target target")
    assert cli.json("run --method identity --dataset same")["mean"]["psnr"] == "Infinity"
    assert cli.json("score same target")["mean"]["psnr"] == "Infinity"
    assert "∞" in cli("report leaderboard") and "identical" in cli("score same target")


def test_a_damaged_record_is_named_and_skipped(cli, tiny):
    assert "benchkit run" in cli.error("report leaderboard")
    cli("run --method identity --dataset tiny")
    [record] = Path(cli.json("run --method auto --dataset tiny")["path"]).glob("evaluations/*")
    record.write_text(record.read_text()[:200])
    status, out, err = cli.attempt("report leaderboard")
    assert status == 0 and "identity" in out and "auto" not in out and record.name in err


def test_a_formula_stays_text_in_csv(cli, tiny):
    Path("=1+1.toml").write_text("epochs = 1")
    cli("run --method lut3d --dataset tiny --recipe =1+1.toml")
    cli("report leaderboard")
    [row] = csv.DictReader(Path("runs/report/leaderboard.csv").read_text("utf-8").splitlines())
    assert row["label"] == "'=1+1"


@pytest.mark.parametrize(("text", "escaped"), [("a|b\nc", r"a\|b c"), ("<b>_$[/red]", r"\<b\>\_\$\[/red\]")])
def test_markup_stays_text(capsys, text, escaped):
    table = Table(text, [{"Name": text}])
    assert to_markdown(table) == f"## {escaped}\n\n| Name |\n| :-- |\n| {escaped} |\n"
    print_table(table)
    assert capsys.readouterr().out.count(text.splitlines()[0]) == 2
