"""Weights and outputs from elsewhere are ranked on their user's word, and only if that clears them."""

from pathlib import Path

import pytest
import torch

import benchkit


@pytest.fixture
def resplit(cli, tiny):
    cli("prepare pairs --name resplit --input input --target target --test-fraction 0")
    torch.save(benchkit.load("lut3d").state_dict(), "bare.pt")


@pytest.mark.parametrize("command", ["score input --name Theirs", "run --method lut3d --weights bare.pt"])
@pytest.mark.parametrize(
    ("options", "ranked"),
    [
        ("", False),
        ("--trained-on tiny", True),
        ("--trained-on tiny --split val", False),
        ("--trained-on resplit", False),
        ("--trained-on fivek", False),
    ],
)
def test_outputs_and_weights_follow_one_rule(cli, resplit, command, options, ranked):
    assert cli.json(f"{command} --dataset tiny {options}")["ranked"] == ranked
    [[row]] = (table["rows"] for table in cli.json("report leaderboard --no-photos")["tables"])
    assert bool(row["rank"]) == ranked


def test_outputs_of_a_method_that_learns_nothing_are_ranked(cli, tiny):
    assert "--trained-on none" in cli("score input --dataset tiny --name Theirs")
    assert cli.json("score input --dataset tiny --name Theirs --trained-on none --split val")["ranked"]


def test_saved_weights_carry_the_word_and_the_datasets_inputs(cli, folders):
    cli("prepare pairs --name under --input input --target target --input-exposure -1")
    benchkit.save(benchkit.load("lut3d"), "told.safetensors", "lut3d", trained_on="under")
    result = cli.json("run --method lut3d --weights told.safetensors")
    assert (result["ranked"], result["declared"], result["conversion"]) == (True, True, None)


def test_the_word_cannot_overrule_what_weights_record(cli, resplit):
    run = cli.json("run --method lut3d --dataset resplit --split val --recipe fast --set epochs=1")["path"]
    assert "record other training pairs" in cli.error(
        f"run --method lut3d --dataset tiny --trained-on tiny --weights {run}", status=2
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --method lut3d --dataset tiny --trained-on tiny", "add --weights"),
        ("run --method lut3d --dataset tiny --weights bare.pt --trained-on tinny", "did you mean 'tiny'"),
        ("run --method lut3d --dataset tiny --weights bare.pt --trained-on none", "have learned from something"),
        ("score input target --trained-on tiny", "--dataset and --name"),
    ],
)
def test_a_mistake_gets_one_line(cli, resplit, command, message):
    assert message in cli.error(command, status=2)


def test_a_sweep_passes_the_word_on_and_notices_a_new_one(cli, resplit):
    cli("run --method lut3d --dataset tiny --weights bare.pt")
    Path("grid.toml").write_text('methods = "lut3d"\ndatasets = "tiny"\nweights = "bare.pt"\ntrained_on = "tiny"')
    [job] = cli.json("sweep grid.toml --dry-run")["jobs"]
    assert (job["status"], job["job"]["trained_on"]) == ("to do", "tiny")


@pytest.mark.parametrize("published", [False, True])
def test_a_dataset_that_leaks_ranks_nothing_learned_unless_its_split_is_published(cli, tiny, published):
    splits = {"train": tiny.manifest.splits["train"], "test": tiny.manifest.splits["train"][:2]}
    tiny.manifest.model_copy(update={"splits": splits, "published_split": published}).save(
        tiny.folder / "manifest.json"
    )
    result = cli.json("run --method lut3d --dataset tiny --recipe fast --set epochs=1")
    assert (result["ranked"], result["overlap"]) == (published, 2)
    assert cli.json("run --method auto --dataset tiny")["ranked"]
    assert cli.json("score input --dataset tiny --name Theirs --trained-on tiny")["ranked"] == published


STARTING_FROM = """
import benchkit, torch

def tuned():
    return benchkit.load("lut3d", "bare.pt")

class Frozen(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("lut", tuned().luts[0].detach())

    def forward(self, image):
        return benchkit.ops.apply_lut(image, self.lut)
"""


@pytest.mark.parametrize("options", ["mine:tuned --set epochs=1 --set augment.resize=8", "mine:Frozen"])
def test_weights_that_a_factory_loads_unrank_it_and_identify_it(cli, resplit, users_module, options):
    users_module(STARTING_FROM)
    first = cli.json(command := f"run --dataset tiny --method {options}")
    torch.save(benchkit.load("lut3d", head_gain=0.5).state_dict(), "bare.pt")
    assert not first["ranked"] and cli.json(command)["path"] != first["path"]


def test_saving_loaded_weights_keeps_their_inputs_and_refuses_a_misspelt_keyword():
    benchkit.save(benchkit.load("csrnet"), "dark.safetensors", "csrnet", "prophoto", -1.5)
    benchkit.save(model := benchkit.load("csrnet", "dark.safetensors"), "again.safetensors", "csrnet")
    assert str(benchkit.load("csrnet", "again.safetensors").input_kind) == "prophoto at -1.5 stops"
    with pytest.raises(benchkit.BenchkitError, match="unknown setting"):
        benchkit.save(model, "again.safetensors", "csrnet", trainedon="tiny")
