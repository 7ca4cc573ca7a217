import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from benchkit.models.parts.halving import HalvingConv2d


@pytest.mark.parametrize(("kernel", "padding"), [(7, 1), (3, 1), (4, 0)])
@pytest.mark.parametrize("size", [(8, 9), (11, 6)])
def test_it_has_a_convolutions_first_and_second_gradients(kernel, padding, size):
    layer, image, found = HalvingConv2d(3, 5, kernel, padding).double(), torch.rand(2, 3, *size).double(), []
    leaves = [image.requires_grad_(), layer.weight, layer.bias]
    for output in (layer(image), F.conv2d(*leaves, stride=2, padding=padding)):
        first = torch.autograd.grad(output.square().sum(), leaves, create_graph=True)
        found.append([*first, *torch.autograd.grad(sum(each.square().sum() for each in first), leaves)])
    assert_close(*found)
