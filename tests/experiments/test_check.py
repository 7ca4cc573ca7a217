import tomllib
from pathlib import Path

import pytest
import torch

from benchkit.data.dataset import open_dataset
from benchkit.imaging.files import read_image
from benchkit.metrics import pixelwise
from tests.pictures import write_png

MODULE = """
import torch

class Gain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(1.0))

    def forward(self, image):
        return image * self.gain
"""
BASELINE = """# Our gate.
cost = {}
prepare = ["pairs --name tiny --input $PICTURES/input --target 'target' --test-fraction 0.25"]

[[runs]]
method = "mine:Gain"  # As shipped.
dataset = "tiny"
weights = "gain.pt"

[[runs]]
method = "mine:Gain"
dataset = "tiny"
set = ["epochs=2", "optimizer.lr=0.1"]
"""
CHECK = "check --baseline gate.toml"


def ship(gain):
    torch.save({"gain": torch.tensor(gain)}, "gain.pt")


def edit(old, new):
    Path("gate.toml").write_text(Path("gate.toml").read_text().replace(old, new, 1))


@pytest.fixture
def gate(cli, folders, users_module, monkeypatch):
    users_module(MODULE)
    monkeypatch.setenv("PICTURES", str(Path.cwd()))
    ship(1.8)
    Path("gate.toml").write_text(BASELINE)
    cli(f"{CHECK} --update")


def test_it_passes_after_an_update_that_keeps_the_comments(cli, gate):
    text = Path("gate.toml").read_text()
    assert "# Our gate." in text and "# As shipped." in text
    assert (tomllib.loads(text)["format_version"], tomllib.loads(text)["runs"][0]["count"]) == (3, 3)
    assert cli(CHECK).splitlines() == ["8 of 8 scores are within their tolerance."]
    assert cli.json(CHECK)["passed"] and not Path("runs").exists()


def test_a_spoiled_checkpoint_fails(cli, gate):
    ship(1.7)
    outcome = cli.attempt(CHECK)
    assert outcome.status == 1 and "gain.pt" in outcome.out and "worse" in outcome.out and "epochs=2" not in outcome.out


def test_a_spoiled_metric_fails(cli, gate, monkeypatch):
    right = pixelwise.psnr
    monkeypatch.setattr(pixelwise, "psnr", lambda *images: right(*images) - 0.06)
    outcome = cli.attempt(CHECK)
    assert outcome.status == 1 and outcome.out.count("worse") == 2


def test_a_gain_is_shown_and_fails_only_a_two_sided_gate(cli, gate):
    ship(1.9)
    assert "better" in cli(CHECK)
    edit("prepare", "two_sided = true\nprepare")
    assert cli.attempt(CHECK).status == 1


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"gain.pt"', '"gone.pt"', "gone.pt"),
        ("count = 3", "count = 4", "3 images were scored"),
        ("expected = ", "# ", "no such score yet"),
        ("prepare", "tolerance = { psnr = 1, ssim = 1, delta_e = 1, delta_e2000 = 1, lpips = 1 }\nprepare", "alexnet"),
    ],
)
def test_a_missing_result_fails(cli, gate, old, new, reason):
    edit(old, new)
    outcome = cli.attempt(CHECK)
    assert outcome.status == 1 and "missing" in outcome.out and reason in outcome.out


@pytest.mark.parametrize("change", ["another split", "another picture"])
def test_as_many_other_images_fail_however_they_score(cli, gate, change):
    edit("prepare", "tolerance = { psnr = 99, ssim = 9, delta_e = 99, delta_e2000 = 99 }\nprepare")
    edit("0.25", "0.25 --overwrite")
    cli(CHECK)
    if change == "another split":
        Path("list.txt").write_text("p00\np01\np02")
        edit("--test-fraction 0.25", "--test-list list.txt")
    else:
        path = Path("input", f"{open_dataset('tiny').divide('test')[1][0].name}.png")
        write_png(path, read_image(path) + 1)
    outcome = cli.attempt(CHECK)
    assert outcome.status == 1 and "other images were scored" in outcome.out


def test_a_failed_update_changes_nothing(cli, gate):
    before = Path("gate.toml").read_bytes()
    Path("gain.pt").write_bytes(b"spoiled")
    assert "is unchanged" in cli.attempt(f"{CHECK} --update").err
    assert Path("gate.toml").read_bytes() == before


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (None, 1, "there is no gate.toml"),
        ("runs = []", 2, "at least 1"),
        ("[[runs]]\nmetod = 'auto'", 2, "did you mean 'method'"),
        ("[[runs]]\nmethod = 'auto'\ntolerance = { psrn = 1 }", 2, "did you mean 'psnr'"),
        ("[[runs]]\nmethod = 'auto'\ntolerance = { psnr = nan }", 2, "tolerance.psnr"),
        ("[[runs]]\nmethod = 'auto'\nexpected = { lpips = 0.1 }", 2, "no tolerance for it"),
        ("[[runs]]\nmethod = 'auto'\nexpected = { psnr = inf }", 2, "finite"),
        ("format_version = 4", 1, "newer benchkit"),
    ],
)
def test_a_bad_baseline_gets_one_line(cli, text, status, message):
    if text:
        Path("gate.toml").write_text(text)
    assert message in cli.error(CHECK, status=status)


def test_the_demo_data_is_made_anew(cli, monkeypatch):
    monkeypatch.setattr("benchkit.data.synthetic.CROPS", {"astronaut": 1, "coffee": 1})
    Path("gate.toml").write_text("[[runs]]\nmethod = 'identity'\ndataset = 'demo-synthetic'")
    cli(f"{CHECK} --update")
    monkeypatch.setattr("benchkit.data.synthetic.EXPOSURES", (-1, -1))
    assert "psnr" in cli.attempt(CHECK).out
