"""What only the C++ module does."""

import shutil
import sys

import pytest
import torch

from benchkit import ops
from benchkit.ops import backend
from benchkit.ops.cpu import on_one_thread
from tests.ops.layouts import on_cpu_kernels

pytestmark = [on_cpu_kernels, pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")]


def test_every_instruction_set_of_this_processor_was_built():
    """The other tests run on whichever are on offer."""
    offered, names = ops.available_backends(), ["cpu-avx512", "cpu-avx2", "cpu-portable"]
    best = f"cpu-{torch.backends.cpu.get_cpu_capability().lower()}"
    assert set(offered) >= set(names[names.index(best) if best in names and sys.platform != "win32" else 2 :])


@pytest.mark.parametrize(
    ("at", "spoil"),
    [
        (0, lambda image: image[:, :2]),
        (0, lambda image: image.double()),
        (1, lambda luts: luts.transpose(2, 3)),
        (1, lambda luts: luts.half()),
        (2, lambda clamp: 0.5),
        (4, lambda out: 1),
    ],
)
def test_a_launch_with_a_wrong_type_is_refused(at, spoil):
    arguments = [torch.rand(1, 3, 4, 4), torch.rand(1, 3, 2, 2, 2), False, False, torch.empty(1, 3, 4, 4)]
    arguments[at] = spoil(arguments[at])
    with pytest.raises(TypeError, match=f"argument {at + 1} of lut_forward"):
        backend.kernels(backend.CPU).launch("lut_forward", *arguments)


def test_a_launch_with_too_few_arguments_is_refused():
    with pytest.raises(TypeError, match="takes 5 arguments"):
        backend.kernels(backend.CPU).launch("lut_forward", torch.rand(1, 3, 4, 4))


def test_a_limit_on_threads_ends_with_its_block():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with on_one_thread():
        within = torch.get_num_threads()
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 2 and (within == 1 or sys.platform != "linux")
