"""Checkpoints as training code saves them."""

import argparse
import collections
import copy
import os
import random
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import benchkit
from benchkit.download.files import fetch
from benchkit.errors import BenchkitError
from benchkit.models.catalog import find_method, methods
from benchkit.models.checkpoints import read_checkpoint, tensors_digest
from benchkit.models.weights import implied_method, load_weights

RELEASES = [(method.name, name) for method in methods().values() for name in method.weights]


class Options(dict):
    """As EasyDict and OmegaConf are, it is a class that the reader does not have."""


class Runs:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def same(model, other):
    return tensors_digest(model.state_dict()) == tensors_digest(other.state_dict())


def under(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def clutter(model):
    optimizer = torch.optim.Adam(model.parameters())
    sum(each.sum() for each in model.parameters()).mul(0).backward()
    optimizer.step()
    return {
        "optimizer": optimizer.state_dict(),
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [1]).state_dict(),
        "args": argparse.Namespace(root=Path("data"), device=torch.device("cpu"), dtype=torch.float16, tags={"a"}),
        "options": Options(lr=1e-3, history=collections.deque([1]), counts=collections.defaultdict(list, a=[1])),
        "best_psnr": np.float64(24.1),
        "loss": torch.tensor(0.1),
        "rng": [random.getstate(), np.random.RandomState(0), np.random.default_rng(0), torch.get_rng_state()],
        "curve": np.arange(5),
        "critic": nn.Linear(2, 2).state_dict(),
    }


LAYOUTS = {
    **{key: lambda m, key=key: {key: m.state_dict()} for key in ("params", "params_ema", "model", "netG", "module")},
    "DataParallel": lambda m: nn.DataParallel(m).state_dict(),
    "compiled, then parallel": lambda m: {"model": under("module._orig_mod.", m.state_dict())},
    "compiled in parts": lambda m: {name.replace(".", "._orig_mod.", 1): t for name, t in m.state_dict().items()},
    "Lightning": lambda m: {"state_dict": under("net.", m.state_dict()) | {"loss.vgg.weight": torch.ones(1)}},
    "with everything else": lambda m: {"state_dict": m.state_dict(), **clutter(m)},
    "flat, with its options": lambda m: {**m.state_dict(), "epoch": 3, "optimizer": clutter(m)["optimizer"]},
    "nested": lambda m: {"models": {"generator": {"state": m.state_dict()}}},
    "a tuple": lambda m: (7, m.state_dict()),
    "parameters": lambda m: dict(m.named_parameters()),
    "a child at a time": lambda m: {name: part.state_dict() for name, part in m.named_children()},
    "twice": lambda m: {"params": m.state_dict(), "params_ema": copy.deepcopy(m.state_dict())},
    "averaged": lambda m: torch.optim.swa_utils.AveragedModel(m).state_dict(),
    "profiled": lambda m: m.state_dict() | {"total_ops": torch.ones(1), "layers.total_params": torch.ones(1)},
    "the whole module": lambda m: m,
    "a whole parallel module": lambda m: {"epoch": 1, "model": nn.DataParallel(m)},
}


@pytest.mark.parametrize("options", [{}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_training_code_saves(layout, options):
    model = benchkit.load("csrnet")
    torch.save(LAYOUTS[layout](model), "a.ckpt", **options)
    assert same(benchkit.load("csrnet", "a.ckpt"), model)
    assert options or implied_method("a.ckpt") == "csrnet"


def test_safetensors_by_any_name_and_in_half_precision():
    model = benchkit.load("csrnet").half().float()
    safetensors.torch.save_file(under("model.", copy.deepcopy(model).half().state_dict()), "model.bin")
    assert same(benchkit.load("model.bin"), model)


def test_different_weights_in_one_file_are_chosen_by_key():
    first, second = (benchkit.load("csrnet") for _ in range(2))
    torch.save({"params": first.state_dict(), "params_ema": second.state_dict()}, "a.pth")
    torch.save({"state_dict": under("net.", first.state_dict()) | under("ema.module.", second.state_dict())}, "b.ckpt")
    for file, keys in [("a.pth", ["params", "params_ema"]), ("b.ckpt", ["state_dict.net", "state_dict.ema"])]:
        with pytest.raises(BenchkitError, match=f"choose one, as {file}:{keys[0]} or {file}:{keys[1]}$"):
            benchkit.load("csrnet", file)
        loaded = [load_weights(find_method("csrnet"), f"{file}:{key}") for key in keys]
        assert same(loaded[0].module, first) and same(loaded[1].module, second)
        assert loaded[0].sha256 != loaded[1].sha256
    assert same(benchkit.load("a.pth:params_ema"), second)
    with pytest.raises(BenchkitError, match="no tensors under 'ema'; name one of params, params_ema"):
        benchkit.load("csrnet", "a.pth:ema")


def test_tensors_that_are_left_out_are_named(capsys):
    torch.save(under("coarse.", benchkit.load("csrnet").state_dict()) | {"refine.weight": torch.ones(1)}, "a.pth")
    benchkit.load("csrnet", "a.pth")
    assert "Only coarse is used from a.pth, without refine.weight" in capsys.readouterr().err


def test_a_mismatch_names_the_first_keys():
    state = benchkit.load("csrnet").state_dict()
    state["layers.9.bias"], state["scales.0.bias"] = state.pop("layers.0.bias"), torch.ones(5)
    torch.save({"params": under("module.", state), "critic": nn.Linear(1, 1).state_dict()}, "a.pth")
    expected = "it lacks layers.0.bias; the model has no layers.9.bias; scales.0.bias is (5,) instead of (64,)"
    with pytest.raises(BenchkitError) as raised:
        benchkit.load("csrnet", "a.pth")
    assert expected in str(raised.value)
    with pytest.raises(BenchkitError, match=r"lacks luts, features.0.weight, features.0.bias and \d+ more"):
        benchkit.load("lut3d", "a.pth")


def test_a_users_own_wrappers_ties_and_buffers(users_module):
    users_module(
        "from torch import nn\n"
        "def make():\n"
        "    shared = nn.Conv2d(3, 3, 1)\n"
        "    return nn.Sequential(shared, nn.DataParallel(nn.BatchNorm2d(3)), shared)\n"
    )
    model = benchkit.load("mine:make")
    model[1].module.running_var.fill_(2)
    safetensors.torch.save_model(model, "a.safetensors")
    torch.save({"net": {name.replace("module.", ""): t for name, t in model.state_dict().items()}}, "a.pth")
    assert all(same(benchkit.load("mine:make", name), model) for name in ("a.safetensors", "a.pth"))
    model[1].module.running_var.fill_(torch.nan)
    torch.save(model, "a.pth")
    with pytest.raises(BenchkitError, match="NaN"):
        benchkit.load("mine:make", "a.pth")


@pytest.mark.parametrize("is_zip", [True, False])
def test_nothing_in_a_checkpoint_is_run(is_zip):
    model = benchkit.load("csrnet")
    calls = [(os.mkdir, ("made",)), (exec, ("open('made', 'w')",)), (torch.save, (1, "made")), (open, ("made", "w"))]
    torch.save([model.state_dict(), *(Runs(*call) for call in calls)], "a.pth", _use_new_zipfile_serialization=is_zip)
    assert same(benchkit.load("a.pth"), model)
    assert not Path("made").exists()


def test_other_files_get_their_true_cause():
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(nn.Conv2d(3, 3, 1), torch.rand(1, 3, 4, 4)).save("script.pt")
    Path("pointer.pth").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    Path("page.pth").write_text("<!DOCTYPE html>")
    causes = {
        "script.pt": "TorchScript",
        "pointer.pth": "git lfs pull",
        "page.pth": "neither",
        "none.pth": "does not exist",
        ".": "such as page.pth, pointer.pth",
    }
    for name, cause in causes.items():
        for arguments in [("csrnet", name), (name,)]:
            with pytest.raises(BenchkitError, match=cause):
                benchkit.load(*arguments)


def test_damage_never_ends_in_a_traceback():
    """The older format has no checksums, so the damage reaches the unpickler."""
    model, choose, refused = benchkit.load("csrnet"), random.Random(0), 0
    torch.save(
        {"model": model, "args": argparse.Namespace(a=np.ones(1))}, "a.pth", _use_new_zipfile_serialization=False
    )
    sound = Path("a.pth").read_bytes()
    for trial in range(150):
        data = bytearray(sound[: choose.randrange(len(sound))] if trial % 5 == 0 else sound)
        data[choose.randrange(min(len(data), 12_000))] = choose.randrange(256)
        Path("a.pth").write_bytes(data)
        try:
            benchkit.load("csrnet", "a.pth")
        except BenchkitError as error:
            refused += str(error).startswith("a.pth")
    assert refused > 75


def copies(method, name):
    files = find_method(method).weights[name].files
    return [Path(shutil.copy(fetch(file.url, file.sha256), Path(file.url).name)) for file in files]


@pytest.mark.parametrize(("method", "name"), RELEASES)
def test_the_authors_files_are_their_released_names(shared, method, name):
    expected = load_weights(find_method(method), name)
    for path in copies(method, name):
        found = load_weights(find_method(implied_method(path)), path)
        assert same(found.module, expected.module) and found[1:] == expected[1:]


@pytest.mark.parametrize(("method", "name"), RELEASES)
def test_the_authors_layout_saved_again(shared, monkeypatch, method, name):
    card, expected = find_method(method), benchkit.load(method, name)
    paths = copies(method, name)
    for path in paths:
        torch.save({"epoch": 1, "params": read_checkpoint(path, "")}, path)
    release = card.weights[name]
    if release.tensors:
        assert same(benchkit.load(paths[0]), expected)
        assert benchkit.load(paths[0]).input_kind == expected.input_kind
    monkeypatch.setitem(card.weights, name, release.model_copy(update={"tensors": None}))
    found = load_weights(card, paths[-1])  # As if trained anew with their code.
    assert (found.provenance.model, found.provenance.trained_on, found.release) == (release.model, None, None)
    is_reversed = release.input.encoding == "fivek-xyz" and method not in ("bpam", "llflut")
    assert same(found.module, expected) != is_reversed


def test_two_files_must_belong_together(shared):
    copies("lut3d", "fivek")[0].rename("LUTs_9.pth")
    with pytest.raises(BenchkitError, match=r"put its classifier_9\.pth beside it"):
        benchkit.load("LUTs_9.pth")
    Path("classifier.pth").rename("classifier_9.pth")
    assert same(benchkit.load("classifier_9.pth"), benchkit.load("lut3d", "fivek"))
    copies("lut3d", "fivek-xyz")[1].replace("classifier_9.pth")
    with pytest.raises(BenchkitError, match="different released weights"):
        benchkit.load("LUTs_9.pth")
    with pytest.raises(BenchkitError, match=r"lacks features.*LUTs\.pth and classifier\.pth"):
        benchkit.load("lut3d", Path("LUTs_9.pth").rename("tables.pth"))


def test_the_order_in_bilateralops_options_is_kept(shared):
    checkpoint = read_checkpoint(copies("bilateralops", "fivek-dark")[0], "")
    checkpoint["config"]["model"]["order"] = "ebwv"
    checkpoint["image_encoder.conv1.bias"] += 1
    torch.save(checkpoint, "a.pth")
    assert benchkit.load("a.pth").order[:2] == ("exposure", "black_clipping")


def test_which_weights_imply_a_method():
    assert implied_method("fivek-lite") == "neurop"
    assert implied_method("fivek", default="lut3d") == "lut3d"
    with pytest.raises(BenchkitError, match="could be of bilateralops or csrnet or neurop"):
        implied_method("fivek-dark", default="lut3d")
    torch.save(nn.Linear(1, 1).state_dict(), "a.pth")
    with pytest.raises(BenchkitError, match="name the method with --method"):
        benchkit.load("a.pth")
    with pytest.raises(BenchkitError, match="no method is named"):
        benchkit.load()


def test_code_that_a_file_names_is_not_imported(users_module):
    users_module("open('made', 'w')")
    header = '{"format_version": 1, "method": "mine:Net"}'
    safetensors.torch.save_file({}, "a.safetensors", {"benchkit": header})
    with pytest.raises(BenchkitError, match="add --method mine:Net"):
        benchkit.load("a.safetensors")
    assert not Path("made").exists()


def test_a_run_folder_implies_its_method(cli, tiny, folders):
    trained = cli.json("run --method csrnet --recipe fast --set epochs=1 --dataset tiny")
    run = Path(trained["path"])
    assert cli.json("run --weights", run)["mean"] == trained["mean"]
    assert cli.json("enhance --out results", next(folders[0].iterdir()), "--weights", run)["method"] == "csrnet"
    assert same(benchkit.load(run), benchkit.load("csrnet", run))
    assert "name its folder" in cli.error("run --weights", run / "state.pt")
    assert "--method" in cli.error("run --dataset tiny", status=2)


def test_a_released_file_gets_the_row_of_its_name(cli, shared, tiny):
    by_file = cli.json("run --dataset tiny --runs a --weights", *copies("neurop", "fivek-dark"))
    by_name = cli.json("run --dataset tiny --runs b --method neurop --weights fivek-dark")
    assert Path(by_file["path"]).name == Path(by_name["path"]).name
    assert all(by_file[key] == by_name[key] for key in ("mean", "label", "ranked", "conversion"))
