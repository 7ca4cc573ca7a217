"""A damaged file is named, never used, and the remedy given for it works."""

import json
import random
from pathlib import Path

import pytest
import torch

import benchkit
from benchkit.errors import BenchkitError
from benchkit.records.runs import read_evaluation
from tests.models.perturbed import perturbed

QUICK = "run --method lut3d --dataset tiny --recipe fast --set epochs=2"


def zero_a_block(path, share=0.5):
    data = bytearray(path.read_bytes())
    start = int(share * len(data))
    data[start : start + 512] = bytes(len(data[start : start + 512]))
    assert data != path.read_bytes()
    path.write_bytes(data)


@pytest.mark.parametrize("share", [0.0001, 0.5, 0.85])
def test_damaged_weights_are_refused_and_made_again(cli, tiny, share):
    first = cli.json(QUICK)
    zero_a_block(weights := Path(first["path"], "weights.safetensors"), share)
    for command in (
        QUICK,
        f"enhance input --out out --weights {first['path']}",
        f"speed --method lut3d --weights {weights}",
    ):
        line = cli.error(command)
        assert "weights.safetensors is damaged" in line and "delete it and repeat" in line
    weights.unlink()
    assert cli.json(QUICK)["mean"] == first["mean"]


@pytest.mark.parametrize("share", [0.0001, 0.2, 0.9, 0.9999])
def test_a_damaged_state_is_not_resumed_from(cli, tiny, monkeypatch, share):
    with monkeypatch.context() as keeping:
        keeping.setattr(Path, "unlink", lambda *_, **__: None)
        first = cli.json(QUICK)
    Path(first["path"], "weights.safetensors").unlink()
    zero_a_block(state := Path(first["path"], "state.pt"), share)
    line = cli.error(QUICK)
    assert "state.pt is damaged" in line and "move it away" in line
    state.unlink()
    assert cli.json(QUICK)["mean"] == first["mean"]


def test_a_changed_training_record_is_refused_and_made_again(cli, tiny):
    first = cli.json(QUICK)
    record = Path(first["path"], "training.json")
    record.write_text(record.read_text().replace('"seed": 0', '"seed": 1'))
    assert "training.json is damaged; move it away" in cli.error(QUICK)
    record.unlink()
    assert cli.json(QUICK)["mean"] == first["mean"]


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
def test_a_users_own_file_is_never_advised_to_be_deleted(name):
    model = perturbed("lut3d")
    benchkit.save(model, name, "lut3d") if name.endswith("safetensors") else torch.save(model.state_dict(), name)
    zero_a_block(Path(name))
    with pytest.raises(BenchkitError, match=f"^{name} is damaged; copy or save it again"):
        benchkit.load("lut3d", name)


def test_no_changed_byte_of_a_record_passes_but_other_line_ends_do(cli, tiny):
    [path] = Path(cli.json("run --method auto --dataset tiny")["path"]).glob("evaluations/*")
    data, whole, rng = path.read_bytes(), read_evaluation(path), random.Random(0)
    path.write_bytes(data.replace(b"\n", b"\r\n"))
    assert read_evaluation(path) == whole
    unchecked = json.dumps({key: value for key, value in json.loads(data).items() if key != "checksum"}).encode()
    changed = (data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in rng.sample(range(len(data)), 300))
    for each in (*changed, unchecked, data[:-9], b"", b"[]", b"1"):
        path.write_bytes(each)
        with pytest.raises(BenchkitError, match=r"is damaged|newer"):
            read_evaluation(path)
