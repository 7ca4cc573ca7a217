"""What only the CUDA kernels do. These run on a GPU in `make gpu-check`, and on the emulator in test_cuda_build."""

import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.ops import Curves, apply_lut, backend
from benchkit.ops.cuda import compiler
from benchkit.ops.cuda.compiler import CudaError
from benchkit.ops.cuda.launcher import Cuda
from benchkit.ops.self_check import find_fault, operators
from tests.ops.cases import all_cases
from tests.ops.emulator import ECHO
from tests.ops.layouts import DEVICE, values_and_gradients

if "cuda" not in ops.available_backends(DEVICE):
    pytest.skip("these run on a GPU, or on the emulator that test_cuda_build starts", allow_module_level=True)
real = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a real GPU")


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(backend, "_faults", {})


@pytest.mark.parametrize("dtype", Cuda.dtypes)
@pytest.mark.parametrize("operator", operators())
def test_the_self_check_passes(operator, dtype):
    assert find_fault(operator, DEVICE, dtype) is None


@pytest.mark.parametrize("case", [each for each in all_cases() if each.differentiable], ids=lambda case: case.operator)
@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
def test_deterministic_gradients_are_right_and_repeat(case, size):
    inputs = case.typical(2, 3, 9, 300)
    arguments = case.function, inputs, size * torch.randn_like(case.function(*inputs))
    expected = values_and_gradients("reference", *arguments)
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (values_and_gradients("cuda", *arguments) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(first, second, atol=0, rtol=0)
    assert_close(first[1:], expected[1:], atol=1e-3 * size, rtol=1e-4)


def test_a_deterministic_sum_does_not_depend_on_the_order_of_warps():
    image, upstream, order = torch.rand(1, 3, 40, 32), torch.randn(1, 3, 40, 32), torch.randperm(40)
    lut = torch.rand(3, 2, 2, 2)
    torch.use_deterministic_algorithms(True)
    try:
        sums = [
            values_and_gradients("cuda", apply_lut, [image[:, :, rows], lut], upstream[:, :, rows])[2]
            for rows in (order, order.flip(0))
        ]
    finally:
        torch.use_deterministic_algorithms(False)
    assert torch.equal(*sums)


def test_rows_of_several_blocks_match_the_twin():
    image = torch.rand(2, 3, 3, 2501)
    stages = [(torch.rand(2, 12, 8, 2, 90) / 3, Curves.identity(8))] * 2
    with ops.use_backend("reference"):
        expected = ops.slice_chain(image, stages)
    assert_close(ops.slice_chain(image, stages), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("fault", ["wrong", "broken"])
def test_a_faulty_kernel_is_named_once_and_replaced(unchecked, monkeypatch, fault):
    def spoiled(self, name, *arguments, real=Cuda.launch):
        if fault == "broken":
            raise CudaError("it did not compile")
        if name == "pack_lut":
            arguments = *arguments[:2], arguments[2].flip(1), *arguments[3:]
        real(self, name, *arguments)

    monkeypatch.setattr(Cuda, "launch", spoiled)
    image, lut = torch.rand(1, 3, 4, 4), 1 - ops.identity_lut(2)
    with pytest.warns(UserWarning, match="apply_lut on .*(differs from the plain twin|did not compile)") as said:
        for _ in range(2):
            assert_close(apply_lut(image, lut), 1 - image)
    assert len(said) == 1 and ops.backend_name(DEVICE) == "cuda, reference for apply_lut"


def test_the_self_check_leaves_the_callers_state_alone(unchecked):
    image, lut, before = torch.rand(1, 3, 4, 4), ops.identity_lut(2), torch.get_rng_state()
    with torch.inference_mode(), torch.autocast(DEVICE.type):
        assert_close(apply_lut(image, lut), image)
    assert ops.backend_name(DEVICE) == "cuda" and torch.equal(torch.get_rng_state(), before)


def test_a_first_use_may_be_compiled(unchecked):
    image = torch.rand(1, 3, 4, 4)
    assert_close(torch.compile(apply_lut, fullgraph=True, backend="aot_eager")(image, ops.identity_lut(2)), image)
    assert list(backend._faults.values()) == [None]


def test_floats_integers_and_structs_of_both_reach_a_kernel(monkeypatch):
    monkeypatch.setitem(compiler.sources(), ECHO.name, ECHO.read_bytes())
    out, mixed = torch.zeros(8), (-1.5, -(2**40), 2.0, 3e38, 0.1)
    backend.kernels(DEVICE).launch("echo", out, (1, 32), 0.25, 7, mixed, True, out)
    assert torch.equal(out, torch.tensor([0.25, 7, *mixed, 1]))


@pytest.mark.parametrize("table", [torch.zeros(16).half(), torch.zeros(16)[::2]])
def test_a_table_that_a_kernel_would_misread_is_not_launched(table):
    with pytest.raises(TypeError, match="contiguous float32"):
        backend.kernels(DEVICE).launch("pack_lut", torch.zeros(1), (1, 32), table, 0, (0, 0, 0))


def test_a_failed_launch_is_reported():
    with pytest.raises(CudaError, match="cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE"):
        backend.kernels(DEVICE).gpu(0).launch("pack_lut", "float32", 0, 32, [(0,), (0,), (0, 0, 0)])


@pytest.mark.parametrize("name", ["lut3d", "bilateralops"])
@torch.no_grad()
def test_whole_models_match_their_twins(name):
    model, image = benchkit.load(name), torch.rand(1, 3, 40, 60)
    with ops.use_backend("reference"):
        expected = model(image)
    assert_close(model(image), expected, atol=1e-3, rtol=0)
    with torch.autocast(DEVICE.type):
        assert_close(model(image), expected, atol=0.05, rtol=0)
    assert ops.backend_name(DEVICE) == "cuda"  # A wrong kernel is replaced by the twin, which would then match itself.


@real
def test_kernels_run_on_the_current_stream():
    image, lut, stream = torch.zeros(1, 3, 64, 64), ops.identity_lut(2), torch.cuda.Stream()
    apply_lut(image, lut)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        result = apply_lut(image.fill_(0.5), lut)
    torch.cuda.synchronize()
    assert_close(result, image)


@real
@pytest.mark.parametrize("name", ["lut3d", "bilateralops", "hdrnet", "adaint"])
@torch.no_grad()
def test_a_graph_replays_on_new_images(name):
    model = benchkit.load(name)
    replay = ops.Replay(model, torch.rand(1, 3, 1200, 1600))
    for image in torch.rand(2, 1, 3, 1200, 1600):
        assert_close(replay(image), model(image), atol=1e-3, rtol=0)
    assert ops.backend_name(DEVICE) == "cuda"
