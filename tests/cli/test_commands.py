import subprocess
import sys
from pathlib import Path

import pytest

from benchkit.imaging.files import read_image


@pytest.mark.parametrize("command", ["--help", "run --help", "prepare pairs --help"])
@pytest.mark.slow
def test_help_does_not_import_torch(command):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "benchkit", *command.split()], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "Usage" in result.stdout and "typer" in imported and "torch" not in imported


@pytest.mark.parametrize(
    ("what", "entry"),
    [("datasets", "tiny"), ("methods", "lut3d"), ("weights", "fivek-xyz"), ("protocols", "neurop"), ("runs", "auto")],
)
def test_list(cli, tiny, what, entry):
    cli("run --method auto --dataset tiny")
    assert entry in cli(f"list {what}")
    assert any(entry in str(row) for row in cli.json(f"list {what}"))


def test_score_reports_every_metric(cli, folders, with_lpips):
    result = cli.json("score input target")
    assert (result["protocol"], result["count"], result["lpips_missing"]) == ("standard", 12, None)
    assert list(result["mean"]) == ["psnr", "ssim", "delta_e", "delta_e2000", "lpips"]
    assert all(value > 0 for value in result["mean"].values())


def test_score_never_averages_over_fewer_images(cli, folders):
    Path("input/p03.png").unlink()
    assert "target/p03.png has no partner" in cli.error("score input target")


def test_an_unwritable_folder_gets_one_line(cli, tiny):
    Path("file").touch()
    assert "file" in cli.error("run --method auto --dataset tiny --runs file")


def test_the_demo_runs_offline_and_says_that_it_is_synthetic(cli, monkeypatch):
    monkeypatch.setattr("benchkit.data.synthetic.CROPS", {"astronaut": 1, "coffee": 3})
    monkeypatch.setattr("benchkit.models.pretrained.fetch", pytest.fail)
    *table, last_line = cli("demo").splitlines()
    assert "(synthetic)" in table[0] and "lut3d fast" in "".join(table)
    assert read_image(Path(last_line.partition(": ")[2])).shape[2] > 600
