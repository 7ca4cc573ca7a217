"""The stand-in device notices what a GPU would."""

import copy
import io

import pytest
import torch

from benchkit import ops
from tests import stand_in as stand_ins
from tests.stand_in import counting


@pytest.mark.parametrize("mix", [torch.add, torch.matmul, lambda *both: torch.cat(both), lambda a, b: b.add_(a)])
def test_a_tensor_left_on_the_cpu_is_refused(stand_in, mix):
    with pytest.raises(RuntimeError, match="same device"):
        mix(torch.ones(3, device=stand_in), torch.ones(3))


@pytest.mark.parametrize(
    ("action", "calls", "waits"),
    [
        (lambda x: x.view(2, 2).T[0].add_(1), 1, 0),
        (lambda x: x * torch.tensor(2.0), 1, 0),
        (lambda x: x.sum().item(), 2, 1),
        (lambda x: x.tolist(), 1, 1),
        (lambda x: x[x > 0], 2, 1),
        (lambda x: x[[0, 2]], 2, 1),
        (lambda x: x.nonzero(), 1, 1),
        (lambda x: x.new_tensor([1.0]), 1, 1),
        (lambda x: torch.ones(4).to(x.device), 1, 1),
        (lambda x: torch.ones(4).to(x.device, non_blocking=True), 1, 0),
        (lambda x: torch._foreach_mul_([x, x, x], 2), 1, 0),
    ],
)
def test_calls_and_waits_are_counted(stand_in, action, calls, waits):
    x = torch.ones(4, device=stand_in)
    with counting() as counts:
        action(x)
    assert (counts.calls.total(), counts.waits.total()) == (calls, waits), counts


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8])
def test_an_operator_of_ours_is_one_call(stand_in, dtype):
    image, lut = torch.ones(1, 3, 4, 4, dtype=dtype, device=stand_in), ops.identity_lut(3).to(stand_in)
    assert torch.equal(ops.apply_lut(image, lut), image)
    with counting() as counts:
        ops.apply_lut(image, lut)
    assert (counts.calls, counts.waits) == ({"apply_lut": 1}, {})


@pytest.mark.parametrize("options", [{}, {"fused": True}])
def test_a_network_learns_as_on_the_cpu(stand_in, options):
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.PReLU())
    moved, image = copy.deepcopy(network).to(stand_in), torch.rand(2, 3, 8, 8)
    for each, device in ((network, "cpu"), (moved, stand_in)):
        optimizer = torch.optim.SGD(each.parameters(), 0.1, 0.9, **options)
        each(image.to(device)).square().mean().backward()
        optimizer.step()
    torch.save(copy.deepcopy(moved).state_dict(), file := io.BytesIO())
    torch.testing.assert_close(torch.load(io.BytesIO(file.getvalue())), network.state_dict(), check_device=False)


def test_afterwards_there_is_no_accelerator():
    with stand_ins.stand_in() as device:
        assert torch.accelerator.current_accelerator(check_available=True).type == device.type
    assert not torch.accelerator.is_available() and ops.available_backends(device) == ["reference"]
