import json
import tomllib
from pathlib import Path

import pytest
import torch

from benchkit.experiments import relative_cost

MODULE = """
import os, time, torch

class Plain(torch.nn.Module):
    def forward(self, image):
        if image.shape[-1] == 128 and os.environ.get("FAULT") == "time":
            time.sleep(0.25)
        if image.shape[-1] == 128 and os.environ.get("FAULT") == "memory":
            torch.ones(40_000_000).sum()
        if image.shape[-1] == 128 and os.environ.get("FAULT") == "memory kept" and not hasattr(self, "ballast"):
            self.ballast = torch.ones(40_000_000)
        return image * 0.9
"""
GATE = "cost_size = '128x128'\n[[runs]]\nmethod = 'mine:Plain'\ndataset = 'tiny'\n"
CHECK = "check --baseline gate.toml"


@pytest.fixture
def gate(tiny, users_module):
    users_module(MODULE)
    Path("gate.toml").write_text(GATE)
    return Path("gate.toml")


@pytest.mark.parametrize("fault", ["time", "memory", "memory kept"])
def test_a_new_gate_fails_a_model_that_waits_or_hoards(cli, gate, monkeypatch, fault):
    cli(f"{CHECK} --update")
    assert tomllib.loads(gate.read_text())["cost"] == {"time": 3, "memory": 2}
    monkeypatch.setenv("FAULT", fault)
    outcome = cli.attempt(CHECK)
    assert outcome.status == 1 and any(
        fault.split()[0] in line and "worse" in line for line in outcome.out.splitlines()
    )


@pytest.mark.parametrize("text", [f"cost = {{}}\n{GATE}", f"{GATE}expected = {{ psnr = 1 }}"])
def test_an_older_gate_or_one_that_declines_measures_no_cost(cli, gate, text):
    gate.write_text(text)
    cli(f"{CHECK} --update")
    assert "time" not in gate.read_text() and len(cli.json(CHECK)["findings"]) == 4


def test_the_limit_is_a_factor_and_a_little_more(cli, gate, monkeypatch):
    def verdicts(time, memory, more=""):
        monkeypatch.setattr("benchkit.experiments.check.relative_cost", lambda *_: {"time": time, "memory": memory})
        outcome = cli.attempt(f"{CHECK} --json {more}")
        return outcome.status, [each["verdict"] for each in json.loads(outcome.out)["findings"][4:]]

    gate.write_text(f"two_sided = true\n{GATE}")
    verdicts(2, 1, "--update")
    assert verdicts(6.2, 2.2) == (0, ["same", "same"])
    assert verdicts(6.3, 2.3) == (1, ["worse", "worse"])
    assert verdicts(0.1, 1) == (0, ["better", "same"])
    gate.write_text(gate.read_text().replace("'128x128'", "'64x64'"))
    assert verdicts(2, 1) == (1, ["missing", "missing"])


def test_a_machine_that_slows_down_leaves_the_ratio(monkeypatch):
    slowness = iter([1] * 30 + [4] * 1000)
    monkeypatch.setattr(relative_cost, "time_once", lambda call, _: call() * next(slowness))
    assert relative_cost.time_ratio(lambda: 6, lambda: 2, torch.device("cpu")) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"cost = {{ time = 0.5 }}\n{GATE}", "cost.time"),
        (f"cost = {{ tim = 3 }}\n{GATE}", "'time' or 'memory'"),
        (f"{GATE}tolerance = {{ time = 3 }}", "cost = { time = 3 }"),
        (f"{GATE}expected = {{ time = 3 }}", "no `cost` for it"),
        (GATE.replace("128x128", "large"), "no resolution"),
    ],
)
def test_a_bad_cost_gets_one_line(cli, text, message):
    Path("gate.toml").write_text(text)
    assert message in cli.error(CHECK, status=2)
