import importlib
import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

from benchkit.cli import main
from benchkit.data.prepare.folders import prepare_pairs
from tests import stand_in as stand_ins
from tests.pictures import write_pairs

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

# Tests mean the CPU unless they say otherwise: only there do trainings repeat bit for bit.
os.environ["BENCHKIT_DEVICE"] = "cpu"
if not os.environ.get("BENCHKIT_TEST_DEVICE"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

SHARED = Path(os.environ["BENCHKIT_TEST_DATA"]).resolve() if os.environ.get("BENCHKIT_TEST_DATA") else None


def pytest_itemcollected(item):
    """Whole commands take long, so `make quick` runs only a few."""
    if "cli" in item.fixturenames and not item.get_closest_marker("quick"):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folders, and an empty mirror in place of the internet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCHKIT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BENCHKIT_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.delenv("BENCHKIT_LPIPS_WEIGHTS", raising=False)
    torch.manual_seed(0)


@pytest.fixture
def shared(isolated, monkeypatch):
    """The folder of real photos, released weights and the authors' outputs."""
    if SHARED is None:
        pytest.skip("needs real photos and released weights: set BENCHKIT_TEST_DATA")
    monkeypatch.setenv("BENCHKIT_MIRROR", str(SHARED / "mirror"))
    return SHARED


@pytest.fixture
def with_lpips(shared, monkeypatch):
    monkeypatch.setenv("BENCHKIT_LPIPS_WEIGHTS", str(shared / "data/lpips/alexnet_features.safetensors"))


@pytest.fixture
def folders(tmp_path):
    """Twelve synthetic pairs of mixed sizes, as an input folder and a target folder."""
    return write_pairs(tmp_path, count=12)


@pytest.fixture
def tiny(folders):
    """Those pairs prepared as `tiny`: nine to train on and three to test."""
    return prepare_pairs("tiny", *folders, test_fraction=0.25)


@pytest.fixture
def stand_in():
    """A device that is not the CPU."""
    with stand_ins.stand_in() as device:
        yield device


@pytest.fixture
def browser():
    """Headless Chromium, which can reach only loopback."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if "CI" in os.environ else pytest.skip)("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[only_loopback])


@pytest.fixture
def users_module(monkeypatch, tmp_path):
    """Writes `mine.py` into the working directory, and afterwards forgets every module from there."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield Path("mine.py").write_text
    for name, module in list(sys.modules.items()):
        if tmp_path.name in str(getattr(module, "__dict__", {}).get("__spec__")):
            del sys.modules[name]
    importlib.invalidate_caches()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class CommandLine:
    def __init__(self, capsys):
        self.capsys = capsys

    def attempt(self, command, *more):
        self.capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, more)])
        return Outcome(stop.value.code or 0, *self.capsys.readouterr())

    def __call__(self, command, *more):
        outcome = self.attempt(command, *more)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def json(self, command, *more):
        return json.loads(self(command, *more, "--json"), parse_constant=pytest.fail)

    def error(self, command, *more, status=1):
        """The one line that a refused command prints."""
        outcome = self.attempt(command, *more)
        assert (outcome.status, outcome.out) == (status, ""), outcome
        [line] = outcome.err.splitlines()
        return line


@pytest.fixture
def cli(capsys):
    return CommandLine(capsys)
