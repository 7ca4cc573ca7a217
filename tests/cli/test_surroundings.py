"""Disks, consoles and names that are not as a developer's."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchkit.ops import from_float
from tests.pictures import smooth_picture, write_png

QUICK = "run --method lut3d --dataset tiny --recipe fast --set epochs=1 --set model.adaptive=no --set model.size=3"


def test_a_full_disk_during_a_checkpoint_gets_one_line(cli, tiny, monkeypatch):
    def fill(path, content, write=Path.write_bytes):
        if content.startswith(b"PK"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", fill)
        assert "state.pt: No space left" in cli.error(QUICK)
    assert cli.json(QUICK)["count"] == 3


@pytest.mark.slow
def test_a_console_without_greek(tiny):
    command = [sys.executable, "-m", "benchkit", "run", "--method", "auto", "--dataset", "tiny", "--runs", "写真"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert "dE76" in done.stdout.decode("cp1252")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_every_path_may_be_other_than_utf_8(cli, folders, monkeypatch):
    Path(place := "caf\udce9").mkdir()
    for folder in folders:
        (folder / "p00.png").rename(folder / f"{place}.png")
        folder.rename(Path(place, folder.name))
    monkeypatch.chdir(place)
    monkeypatch.setenv("BENCHKIT_HOME", str(Path("home").resolve()))
    cli.json("prepare pairs --name tiny --input input --target target")
    run = cli.json(f"{QUICK} --save-outputs")["path"]
    Path(f"{place}.safetensors").write_bytes(Path(run, "weights.safetensors").read_bytes())
    Path(f"{place}.toml").write_text('base = "fast"\nepochs = 1')
    Path("grid.toml").write_text('methods = "auto"\ndatasets = "tiny"')
    for command in (
        f"run --method lut3d --weights {place}.safetensors",
        f"run --method lut3d --dataset tiny --recipe {place}.toml",
        "score input target",
        "score input --dataset tiny --name theirs",
        "audit tiny",
        "list runs",
        "list datasets",
        "sweep grid.toml --dry-run",
        "report leaderboard",
        f"enhance input --out out --method lut3d --weights {run}",
        f"export cube --method auto --tolerance 99 --image input/{place}.png --out {place}.cube",
    ):
        assert cli.json(command)


def test_pairs_too_small_to_score_are_not_trained_on(cli):
    for index in range(8):
        for role in ("input", "target"):
            write_png(Path(role, f"{index}.png"), from_float(smooth_picture(7, 7, index + 9 * len(role)), torch.uint8))
    cli("prepare pairs --name tiny --input input --target target")
    assert "too small" in cli.error(QUICK) and not any(Path("runs").rglob("state.pt"))
