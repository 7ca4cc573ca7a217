import pytest
import torch

from benchkit.errors import UsageError
from benchkit.imaging.encodings import convert, to_linear
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.sliders import SLIDERS, adjust

every_slider = pytest.mark.parametrize("slider", SLIDERS)


def colour(*codes):
    return torch.tensor(codes).view(3, 1, 1) / 255


@every_slider
@pytest.mark.parametrize("encoding", ["srgb", "prophoto", "fivek-xyz"])
def test_zero_changes_nothing_and_a_little_changes_little(slider, encoding):
    image = convert(torch.rand(3, 30, 30) * 0.9 + 0.05, InputKind(), InputKind(encoding=encoding))
    assert torch.equal(adjust(image, slider, 0, encoding), image)
    assert 0 < (adjust(image, slider, 0.001, encoding) - image).abs().max() < 0.002


@every_slider
def test_every_value_moves_one_way_as_the_strength_grows(slider):
    image = torch.rand(3, 40, 40, dtype=torch.float64)
    steps = torch.stack([adjust(image, slider, level / 10) for level in range(-10, 11)]).diff(dim=0)
    assert ((steps >= -1e-9).all(0) | (steps <= 1e-9).all(0)).all()


@every_slider
def test_the_edit_is_the_same_in_any_encoding(slider):
    image, prophoto = torch.rand(3, 30, 30) * 0.3 + 0.3, InputKind(encoding="prophoto")
    edited = adjust(convert(image, InputKind(), prophoto), slider, 0.4, "prophoto")
    torch.testing.assert_close(convert(edited, prophoto, InputKind()), adjust(image, slider, 0.4), atol=1e-4, rtol=0)


def test_directions():
    grey = colour(60, 60, 60)
    torch.testing.assert_close(to_linear(adjust(grey, "exposure", 0.5), "srgb"), 2 * to_linear(grey, "srgb"))
    assert not adjust(colour(20, 20, 20), "black_clipping", 1).any()
    red, green, blue = adjust(grey, "white_balance", 1)
    assert red > green > blue
    torch.testing.assert_close(adjust(grey, "vibrance", 1), grey)


def test_vibrance_favours_muted_colours_and_spares_skin():
    def gain(pixel):
        before, after = (to_linear(image, "srgb") for image in (pixel, adjust(pixel, "vibrance", 1)))
        return (after.max() - after.min()) / (before.max() - before.min()) - 1

    muted_blue, vivid_blue, skin = colour(140, 172, 224), colour(20, 80, 224), colour(224, 172, 140)
    assert gain(muted_blue) > 3 * gain(skin) > 0
    assert gain(muted_blue) > 10 * gain(vivid_blue) > 0


@pytest.mark.parametrize(
    ("slider", "strength", "message"),
    [("exposur", 0.1, "did you mean 'exposure'"), ("exposure", 1.5, "-1 to 1"), ("exposure", float("nan"), "-1 to 1")],
)
def test_bad_arguments_are_refused(slider, strength, message):
    with pytest.raises(UsageError, match=message):
        adjust(torch.rand(3, 2, 2), slider, strength)


@pytest.mark.parametrize("slider", ["exposure", "white_balance", "vibrance"])
def test_two_moves_add_up(slider):
    """Otherwise an operator, which is told only the difference of two levels, could not know what to do."""
    image = 0.1 + 0.5 * torch.rand(3, 20, 20)
    assert torch.allclose(adjust(adjust(image, slider, -0.6), slider, 0.9), adjust(image, slider, 0.3), atol=1e-4)
