"""Working on an 8-bit photo's distinct colours, against its twin: working on every pixel."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from benchkit import ops
from benchkit.imaging.input_kind import InputKind
from benchkit.models.adapter import as_model
from benchkit.models.catalog import methods
from benchkit.models.infer import infer
from benchkit.ops import palette
from benchkit.ops.palette import find_palette
from benchkit.ops.pieces import in_depth
from tests.models.perturbed import perturbed
from tests.ops.layouts import LAYOUTS

CPU = torch.device("cpu")
KERNELS = ops.available_backends(CPU)[:-1]
DARK = InputKind(encoding="prophoto", exposure=-1.5)
pytestmark = pytest.mark.skipif(not KERNELS, reason="the kernels are not built")


@pytest.fixture(autouse=True, scope="module")
def at_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(palette, "LEAST_PIXELS", 1)
        yield


def poster(batch, height, width, count=30):
    colours = torch.randint(256, (count, 3), dtype=torch.uint8)
    colours[0], colours[-1] = 0, 255
    return colours[torch.randint(count, (batch, height, width))].permute(0, 3, 1, 2)


@pytest.mark.parametrize("backend", KERNELS)
@given(
    shape=st.tuples(st.integers(1, 3), st.integers(17, 30), st.integers(20, 200)),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from([torch.uint8, torch.uint16, torch.float32]),
)
def test_painting_gives_each_image_its_own_function_of_colour(backend, shape, layout, dtype):
    image, gains = LAYOUTS[layout](poster(*shape)), torch.rand(shape[0], 3, 1, 1)

    def function(pixels):
        return ops.from_float(ops.to_float(pixels).flip(1) * gains, dtype)

    with ops.use_backend(backend):
        found = find_palette(image)
    assert torch.equal(found.paint(function(found.colours)), function(image))


@pytest.mark.parametrize("count", [1, palette.ROW - 1, palette.ROW, 5000])
def test_each_colour_is_listed_once_and_none_is_made_up(count):
    numbers = (torch.arange(count) * 3271 + 5)[torch.randint(count, (600, 700))]
    image = torch.stack([numbers & 255, numbers >> 8 & 255, numbers >> 16])[None].to(torch.uint8)
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    found = find_palette(image)
    torch.set_num_threads(threads)
    listed = (found.colours[0].flatten(1) * torch.tensor([[1], [1 << 8], [1 << 16]])).sum(0)
    assert torch.equal(listed[:count], numbers.unique()) and torch.isin(listed[count:], numbers).all()
    assert count < len(listed) <= count + palette.ROW
    with pytest.raises(ValueError, match="colours must"):
        found.paint(found.colours[..., :-1])


def test_noise_is_given_up_after_a_glance(monkeypatch):
    cpu, rows = ops.backend.kernels(CPU), []
    launch = cpu.launch
    monkeypatch.setattr(cpu, "launch", lambda *given: (rows.append(given[1].shape[2]), launch(*given)))
    assert find_palette(torch.randint(256, (1, 3, 320, 300), dtype=torch.uint8)) is None
    assert rows == [20]


@pytest.mark.parametrize("name", [name for name in methods() if name != "pix2pix"])
@pytest.mark.parametrize(("expects", "dtype"), [(None, None), (DARK, None), (DARK, torch.uint8)])
def test_the_result_is_that_of_every_pixel(name, expects, dtype, monkeypatch):
    model, image = as_model(perturbed(name), CPU, expects), poster(2, 48, 64)
    actual = infer(model, image, InputKind(), dtype=dtype).image
    monkeypatch.setattr(palette, "MOST_COLOURS", 0)
    expected = infer(model, image, InputKind(), dtype=dtype).image
    assert actual.dtype == expected.dtype == (dtype or (torch.uint16 if expects else torch.uint8))
    gaps = (actual.int() - expected.int()).abs()  # PyTorch rounds the ragged end of a row in its own way.
    assert gaps.max() <= 1 and gaps.float().mean() < 0.02


@pytest.mark.parametrize("backend", ops.available_backends(CPU))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_16_bit_code_is_rounded_to_the_nearest_of_8(backend, layout):
    codes = torch.arange(1 << 16).view(1, 1, 256, 256).repeat(1, 3, 1, 1)
    with ops.use_backend(backend):
        narrow = in_depth(LAYOUTS[layout](codes.to(torch.uint16)), torch.uint8)
        assert torch.equal(narrow.long(), (codes + 128) // 257)
        assert torch.equal(in_depth(narrow, torch.uint16).long(), narrow.long() * 257)


class Mine(nn.Module):
    is_global = True

    def __init__(self, size=1, pooled=0.0):
        super().__init__()
        self.layer, self.pooled, self.seen = nn.Conv2d(3, 3, size, padding="same"), pooled, []

    def forward(self, image):
        self.seen.append(image[0, 0].numel())
        return (self.layer(image) + self.pooled * image.mean((2, 3), keepdim=True)).sigmoid()


@pytest.mark.parametrize(("settings", "seen"), [({}, palette.ROW), ({"size": 3}, 6000), ({"pooled": 0.1}, 6000)])
@torch.no_grad()
def test_a_users_module_gets_only_the_colours_if_it_is_as_global_as_it_says(settings, seen):
    module, image = Mine(**settings), poster(1, 60, 100)
    output = infer(as_model(module, CPU), image).image
    assert module.seen == [seen]
    assert (ops.to_float(output) - module(ops.to_float(image))).abs().max() < 0.501 / 255
