import pytest

from benchkit.data.alignment import resize
from benchkit.data.prepare import card
from benchkit.imaging.files import read_image
from tests.internet import internet  # noqa: F401 (a fixture)


@pytest.fixture
def photos(shared):
    """Gives the n-th landscape FiveK sample as an input and a target of any size."""
    sample = shared / "data/fivek-sample"
    names = ["a0001-jmac_DSC1459", "a0003-NKIM_MG_8178", "a0006-IMG_2787", "a0009-kme_372", "a0011-DSC_0082"]

    def photo(index, size=(32, 48)):
        return [resize(read_image(sample / role / f"{names[index]}.jpg"), size) for role in ("input", "target")]

    return photo


@pytest.fixture
def expecting(monkeypatch):
    """Changes the counts on our cards, so that a few pairs can be a whole dataset."""

    def expect(**counts):
        find = card.find_card
        monkeypatch.setattr(card, "find_card", lambda name: find(name).model_copy(update={"counts": counts}))

    return expect
