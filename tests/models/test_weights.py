from pathlib import Path

import pytest
import safetensors.torch
import torch

import benchkit
from benchkit.errors import BenchkitError
from benchkit.models.weights import save_weights
from benchkit.records.runs import Provenance


class MakesAFile:
    def __reduce__(self):
        return Path.touch, (Path("made"),)


def test_a_checkpoint_cannot_run_code():
    torch.save({"luts": MakesAFile()}, "model.pth")
    with pytest.raises(BenchkitError, match="holds no PyTorch tensors"):
        benchkit.load("lut3d", "model.pth")
    assert not Path("made").exists()


@pytest.mark.parametrize(("save", "name"), [(torch.save, "a.pth"), (safetensors.torch.save_file, "a.safetensors")])
def test_bare_state_dicts(save, name):
    state = benchkit.load("lut3d", luts=2).state_dict()
    save(state, name)
    assert torch.equal(benchkit.load("lut3d", name, luts=2).head.weight, state["head.weight"])
    with pytest.raises(BenchkitError, match=f"{name} does not hold weights that fit lut3d"):
        benchkit.load("lut3d", name)
    Path(name).write_bytes(Path(name).read_bytes()[:-100])
    with pytest.raises(BenchkitError, match=f"{name} is damaged"):
        benchkit.load("lut3d", name, luts=2)


@pytest.mark.parametrize("content", [torch.zeros(3), [1, 2], {1: 2}, {"luts": "text"}, {}])
def test_an_unrelated_checkpoint_is_named(content):
    torch.save(content, "other.pth")
    with pytest.raises(BenchkitError, match=r"^other\.pth"):
        benchkit.load("lut3d", "other.pth")


def test_weights_remember_their_settings_and_method():
    save_weights(Path("a.safetensors"), benchkit.load("lut3d", luts=2), Provenance(method="lut3d", model={"luts": 2}))
    assert len(benchkit.load("lut3d", "a.safetensors").luts) == 2
    with pytest.raises(BenchkitError, match="use --method lut3d"):
        benchkit.load("auto", "a.safetensors")


def test_released_weights_say_what_they_expect(shared):
    assert benchkit.load("lut3d", "fivek-xyz").input_kind.encoding == "fivek-xyz"
