from pathlib import Path

import pytest
import skimage.data
import torch

from benchkit.data.alignment import resize
from benchkit.data.prepare import card
from benchkit.imaging.files import read_image
from benchkit.ops import from_float, to_float
from tests.internet import internet  # noqa: F401 (a fixture)


@pytest.fixture
def photos():
    """Gives the n-th of scikit-image's photos, darkened and as it is: an input and a target of any size."""
    names = ["coffee.png", "chelsea.png", "motorcycle_left.png", "astronaut.png", "rocket.jpg"]

    def photo(index, size=(32, 48)):
        target = resize(read_image(Path(skimage.data.data_dir, names[index])), size)
        return [from_float(0.7 * to_float(target) ** 1.2, torch.uint8), target]

    return photo


@pytest.fixture
def expecting(monkeypatch):
    """Changes the counts on our cards, so that a few pairs can be a whole dataset."""

    def expect(**counts):
        find = card.find_card
        monkeypatch.setattr(card, "find_card", lambda name: find(name).model_copy(update={"counts": counts}))

    return expect
