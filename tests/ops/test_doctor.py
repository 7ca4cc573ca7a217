import json
from pathlib import Path

import pytest

from benchkit.ops import backend
from benchkit.ops.cpu import Cpu
from tests.ops.layouts import on_cpu_kernels

pytestmark = on_cpu_kernels


def test_doctor_checks_every_operator(cli):
    findings = cli.json("doctor")
    assert {row["self_check"] for row in findings["operators"] if row["device"] == "cpu"} == {"passed"}
    listed = [row["operator"] for row in findings["operators"]]
    assert listed[:5] == ["apply_lut", "curve_guide", "slice_apply", "slice_chain", "resample"]
    assert findings["data"]["home"] == str(Path("home").resolve()) and "torch" in cli("doctor")


@pytest.mark.parametrize(
    ("kernel", "failing"),
    [
        ("resample", ["resample"]),
        ("slice_forward", ["slice_apply", "slice_chain"]),
        ("guide_backward", ["curve_guide"]),
    ],
)
def test_doctor_fails_on_a_wrong_kernel(cli, monkeypatch, kernel, failing):
    def launch(self, name, *arguments, real=Cpu.launch):
        real(self, name, *arguments)
        if name == kernel:
            arguments[-1].zero_()

    monkeypatch.setattr(Cpu, "launch", launch)
    outcome = cli.attempt("doctor --json")
    failed = [row for row in json.loads(outcome.out)["operators"] if row["self_check"] == "failed"]
    assert outcome.status == 1 and [row["operator"] for row in failed] == failing
    assert "differs from the plain twin" in failed[0]["why"]


def test_doctor_says_when_the_plain_operators_are_in_use(cli, monkeypatch):
    monkeypatch.setattr(backend, "_kernels", {})
    monkeypatch.setitem(backend._absent, "cpu", "no compiler")
    assert "plain operators: no compiler" in cli("doctor")
