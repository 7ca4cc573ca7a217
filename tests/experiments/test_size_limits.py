"""A model's `most_pixels` stops a run before it spends anything."""

import re
from pathlib import Path

import pytest

import benchkit
from benchkit.errors import TooLarge
from benchkit.models.architectures.seplut import SepLut
from tests.models.perturbed import with_own_weights
from tests.pictures import pictures


@pytest.fixture(autouse=True)
def limited(monkeypatch):
    monkeypatch.setattr(SepLut, "most_pixels", 1000)


@pytest.mark.parametrize("more", ["--set augment.patch=16", "--set augment.patch=16 --folds 2", None])
def test_a_picture_that_scoring_would_refuse_is_named_first(cli, tiny, more):
    options = f"--method seplut --set epochs=1 {more}" if more else with_own_weights("seplut")
    assert re.search(r"p\d\d: \d+×\d+ is more than", cli.error(f"run --dataset tiny {options}"))
    assert not [*Path("runs").rglob("*.*")]


def test_training_takes_no_picture_past_the_limit():
    model = benchkit.load("seplut").train()
    assert model(pictures(1, 25, 40)).requires_grad
    with pytest.raises(TooLarge, match="train on crops"):
        model(pictures(1, 25, 41))
