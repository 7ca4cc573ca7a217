from pathlib import Path

import pytest
import torch

import benchkit
from benchkit.records.runs import read_training
from tests.models.golden import RELEASES
from tests.models.perturbed import with_own_weights

STILL = "--dataset tiny --recipe fast --set epochs=1 --set optimizer.lr=1e-9 --metric psnr"
FACTORIES = """
import benchkit, copy, functools, torch

def bare():
    return benchkit.load("csrnet", "own.safetensors")

@functools.cache
def once():
    return bare()

def cached():
    return copy.deepcopy(once())

def wrapped(stated=False):
    model = torch.nn.Sequential(bare())
    if stated:
        model.input_kind = model[0].input_kind
    return model
"""


def psnr(result):
    return pytest.approx(result["mean"]["psnr"], abs=0.01)


@pytest.mark.parametrize(("name", "release"), [each for each in RELEASES if each[1] != "hdrplus"])  # Of raw XYZ.
def test_at_no_rate_released_weights_score_as_they_are(cli, tiny, shared, name, release):
    tuned = cli.json(f"run --method {name} --init {release} {STILL}")
    plain = cli.json(f"run --method {name} --weights {release} --dataset tiny --metric psnr")
    assert tuned["mean"]["psnr"] == psnr(plain) and [*read_training(Path(tuned["path"])).curve] == ["paired"]
    assert (tuned["model"], tuned["conversion"], tuned["ranked"]) == (plain["model"], plain["conversion"], False)


def test_batch_statistics_and_settings_are_kept(cli, tiny):
    first = cli.json("run --method pix2pix --dataset tiny --recipe fast --set epochs=1 --metric psnr")
    tuned = cli.json(f"run --init {first['path']} {STILL}")
    assert tuned["mean"]["psnr"] == psnr(first) and tuned["ranked"] and tuned["path"] != first["path"]


def test_training_sees_the_inputs_that_the_weights_expect(cli, tiny):
    with_own_weights("csrnet", encoding="prophoto", exposure=-1.5)
    whole = (
        "--set augment={crop=1,flip=false,turn=false,pixels='none',brightness=0,saturation=0} --set loss={l1=0,l2=1}"
    )
    tuned = cli.json(f"run --init own.safetensors {STILL} {whole} --set validate.every=1")
    aside = cli.json("run --weights own.safetensors --dataset tiny --split val")
    assert read_training(Path(tuned["path"])).traces["validation/psnr"][1] == psnr(aside)
    assert benchkit.load(tuned["path"]).input_kind.encoding == "prophoto"


def test_history_outlives_any_number_of_trainings(cli, tiny):
    cli("prepare pairs --name all --input input --target target --test-fraction 0")
    seen = cli.json("run --method csrnet --dataset all --split val --recipe fast --set epochs=1")["path"]
    for _ in range(2):
        seen = (result := cli.json(f"run --init {seen} {STILL}"))["path"]
        assert not result["ranked"]
    benchkit.save(benchkit.load(seen), "again.safetensors", "csrnet", trained_on="tiny")
    assert not cli.json("run --weights again.safetensors --dataset tiny")["ranked"]


def test_a_bare_file_is_ranked_on_the_users_word(cli, tiny):
    torch.save(benchkit.load("csrnet").state_dict(), "bare.pth")
    command = f"run --method csrnet --init bare.pth {STILL}"
    assert not cli.json(command)["ranked"]
    worded = cli.json(f"{command} --trained-on tiny")
    assert worded["ranked"] and worded["declared"]


def test_a_factory_that_loads_weights_is_right_or_refused(cli, tiny, users_module):
    users_module(FACTORIES)
    plain = cli.json(f"run --dataset tiny {with_own_weights('csrnet', encoding='prophoto', exposure=-1.5)}")
    for method in ("mine:bare", "mine:cached", "mine:wrapped --set model.stated=yes"):
        tuned = cli.json(f"run --method {method} {STILL}")
        assert tuned["mean"]["psnr"] == psnr(plain) and not tuned["ranked"]
    assert "--init" in cli.error(f"run --method mine:wrapped {STILL}", status=2)


def test_saving_keeps_the_settings_of_a_loaded_model():
    benchkit.save(benchkit.load("lut3d", normalise=False), "a.safetensors", "lut3d")
    benchkit.save(benchkit.load("a.safetensors", tone_mapping=0.5), "b.safetensors", "lut3d")
    assert benchkit.load("b.safetensors").loaded_as.model == {"normalise": False, "tone_mapping": 0.5}


def test_weights_that_were_loaded_on_import_count(cli, tiny, users_module):
    with_own_weights("csrnet")
    users_module(
        "import benchkit\nSTATE = benchkit.load('own.safetensors').state_dict()\n"
        "def net():\n    (model := benchkit.load('csrnet')).load_state_dict(STATE)\n    return model"
    )
    assert not cli.json(f"run --method mine:net {STILL}")["ranked"]


def test_seeds_that_each_go_on_from_their_own_make_one_row(cli, tiny):
    for seed in (0, 1):
        first = cli.json(f"run --method csrnet {STILL} --seed {seed}")["path"]
        cli(f"run --init {first} {STILL} --seed {seed} --name tuned")
    assert [row["seeds"] for row in cli.json("report leaderboard --no-photos")["tables"][0]["rows"]] == [[0, 1]] * 2


def test_a_wrapped_model_is_saved_bare():
    benchkit.save(torch.nn.DataParallel(benchkit.load("lut3d", luts=1)), "a.safetensors", "lut3d")
    assert benchkit.load("a.safetensors").loaded_as.model == {"luts": 1}
