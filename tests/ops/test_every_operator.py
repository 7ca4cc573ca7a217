"""What every operator must do. Each brings its arguments in cases/."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import Tensor
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from benchkit import ops
from benchkit.ops.self_check import operators
from tests.ops.cases import all_cases
from tests.ops.layouts import DEVICE, LAYOUTS, every_backend, every_kernel, on_cpu_kernels, values_and_gradients

CASES = all_cases()
BEST = ops.available_backends(DEVICE)[0]


def those(keep=lambda case: True):
    return pytest.mark.parametrize("case", [each for each in CASES if keep(each)], ids=lambda case: case.operator)


every_case, differentiable = those(), those(lambda case: case.differentiable)
anyhow = given(
    shape=st.tuples(st.integers(1, 5), st.just(3), st.integers(1, 23), st.integers(1, 200)),
    layout=st.sampled_from(list(LAYOUTS)),
    data=st.data(),
)


def draw(case, shape, data):
    torch.manual_seed(data.draw(st.integers(0, 1000)))
    shape = tuple(map(min, shape, (2, 3, 4, 70))) if case.costly else shape
    return case.arguments(shape, lambda options: data.draw(st.sampled_from(options)))


def results(backend, case, arguments, layout="planar"):
    """The value, and any gradients under an upstream gradient that is the same on every call."""
    if not case.differentiable:
        return (ops.use_backend(backend)(case.function)(*arguments),)

    def upstream(output):
        grad = torch.randn(output.shape, generator=torch.Generator(DEVICE).manual_seed(0)).to(output.dtype)
        return LAYOUTS[layout](grad) if case.like_image else grad

    return values_and_gradients(backend, case.function, arguments, upstream)


def places_of_tensors(arguments):
    return [at for at, each in enumerate(arguments) if isinstance(each, Tensor)]


def replaced(arguments, at, value):
    return [*arguments[:at], value, *arguments[at + 1 :]]


class Calls(TorchDispatchMode):
    """Notes each call of one of benchkit's registered operators."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "benchkit":
            self.made.append((operator, arguments))
        return operator(*arguments, **keywords or {})


def test_every_operator_has_a_case():
    assert {case.operator for case in CASES} == set(operators())


@every_backend
@every_case
def test_only_the_backend_that_was_chosen_runs(backend, case, monkeypatch):
    """Or the other tests might compare the twin with itself."""
    ran = set()
    for name, kernels in ops.backend._kernels.get(DEVICE.type, {}).items():
        monkeypatch.setattr(kernels, "launch", lambda *given, n=name, real=kernels.launch: (ran.add(n), real(*given)))
    results(backend, case, case.typical(2, 3, 5, 7))
    assert ran == {backend} - {"reference"}


@every_kernel
@every_case
@anyhow
def test_values_and_gradients_match_the_twin(backend, case, shape, layout, data):
    image, *others = draw(case, shape, data)
    actual, expected = (
        results(name, case, [LAYOUTS[layout](image), *others], layout) for name in (backend, "reference")
    )
    assert_close(actual[0], expected[0], atol=case.tolerance, rtol=0)
    assert_close(actual[1:], expected[1:], atol=case.gradient_tolerance, rtol=1e-4)


@every_backend
@every_case
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16], ids=str)
@anyhow
def test_integers_give_the_exact_result_rounded(backend, case, dtype, shape, layout, data):
    image, *others = draw(case, shape, data)
    codes, white = LAYOUTS[layout](ops.from_float(image, dtype)), torch.iinfo(dtype).max
    with ops.use_backend(backend):
        actual = case.function(codes, *others)
    with ops.use_backend("reference"):
        exact = case.function(codes.double() / white, *others)
    assert actual.dtype == (dtype if case.like_image else torch.float32)
    exact, rounding = (exact.clamp(0, 1), 0.5 / white) if case.like_image else (exact, 0)
    assert_close(ops.to_float(actual).double(), exact, atol=case.tolerance / 2 + rounding, rtol=0)


@every_case
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_other_floats_give_what_float32_does(case, dtype, layout):
    """CUDA has kernels for float16. The rest go to the twin."""
    image, *others = case.typical(2, 3, 7, 68)
    image = LAYOUTS[layout](image.to(dtype))
    actual = results(BEST, case, [image, *others], layout)
    assert actual[0].dtype == (dtype if case.like_image else torch.promote_types(dtype, torch.float32))
    assert_close(actual, results("reference", case, [image, *others], layout), atol=5e-3, rtol=2e-3)
    rounding = max(torch.finfo(dtype).eps, 1e-6)
    assert_close(actual[0].float(), case.function(image.float(), *others), atol=case.tolerance, rtol=rounding)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["planar", "channels-last", "cropped"])
@every_case
def test_a_large_image_matches_the_twin(case, layout):
    """Large enough for many tasks, the wide lattice, stores that bypass the cache, and several gradient sums."""
    image, *others = case.typical(2, 3, *((131, 260) if case.costly else (1001, 1008)))
    arguments = [LAYOUTS[layout](image), *others]
    expected = results("reference", case, arguments)
    for backend in ops.available_backends(DEVICE)[:-1]:
        actual = results(backend, case, arguments)
        assert_close(actual[0], expected[0], atol=case.tolerance, rtol=0)
        for found, wanted in zip(actual[1:], expected[1:], strict=True):  # The error of a sum grows with its terms.
            assert_close(found, wanted, atol=case.gradient_tolerance + 4e-6 * wanted.abs().max().item(), rtol=1e-4)


@every_kernel
@every_case
def test_offsets_beyond_32_bits(backend, case):
    image, *others = case.typical(1, 3, 2, 8)
    codes = ops.from_float(image, torch.uint8)
    spread = torch.empty(2**31 + 64, dtype=torch.uint8).as_strided(codes.shape, (0, 2**30, 8, 1)).copy_(codes)
    with ops.use_backend(backend):
        assert torch.equal(case.function(spread, *others), case.function(codes, *others))


@every_backend
@every_case
def test_any_tensor_may_have_gaps_or_be_expanded(backend, case):
    arguments = case.typical(2, 3, 5, 70)
    for at in places_of_tensors(arguments):
        tensor = arguments[at]
        for view in (torch.stack([tensor, -tensor], dim=-1)[..., 0], tensor[..., :1].expand_as(tensor)):
            actual, expected = (
                results(backend, case, replaced(arguments, at, each)) for each in (view, view.contiguous())
            )
            assert_close(actual, expected, atol=case.gradient_tolerance, rtol=1e-5)


@every_backend
@every_case
def test_an_image_does_not_touch_the_rest_of_its_batch(backend, case):
    image, *others = case.typical(3, 3, 5, 70)
    changed = image.clone()
    changed[1] = 1 - changed[1]
    with ops.use_backend(backend):
        differs = case.function(changed, *others) != case.function(image, *others)
    assert differs.flatten(1).any(1).tolist() == [False, True, False]


@every_kernel
@those(lambda case: case.like_image)
@pytest.mark.parametrize("layout", ["planar", "channels-last"])
def test_a_kernel_keeps_the_layout(backend, case, layout):
    image, *others = case.typical(2, 3, 5, 7)
    image = LAYOUTS[layout](image)
    with ops.use_backend(backend):
        assert case.function(image, *others).stride() == image.stride()


@every_case
def test_an_empty_batch_gives_an_empty_result(case):
    assert case.function(*case.typical(0, 3, 4, 4)).shape == (0, *case.function(*case.typical(1, 3, 4, 4)).shape[1:])


@those(lambda case: case.like_image)
def test_an_image_without_rows_gives_a_result_without_rows(case):
    assert case.function(*case.typical(1, 3, 0, 4)).shape == (1, 3, 0, 4)


@every_kernel
@every_case
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 3e38, 1e4, -1e4])
def test_a_wild_value_moves_no_read_or_write(backend, case, value):
    """An index that is made from one would crash, trip the emulator's sanitizer, or reach the other image."""
    arguments = case.typical(2, 3, 3, 70)
    [expected, *_] = results(backend, case, arguments)
    for at in places_of_tensors(arguments):
        wild = arguments[at].clone()
        wild[:1] = value
        [actual, *_] = results(backend, case, replaced(arguments, at, wild))
        assert len(wild) != len(expected) or torch.equal(actual[1], expected[1])


@differentiable
def test_the_twin_has_the_right_gradients(case):
    arguments = [
        each.double().requires_grad_() if isinstance(each, Tensor) else each for each in case.typical(2, 3, 3, 2)
    ]
    assert torch.autograd.gradcheck(case.function, arguments, eps=1e-7, fast_mode=True)


@every_kernel
@differentiable
def test_each_gradient_can_be_had_alone(backend, case):
    arguments = case.typical(2, 3, 5, 70)
    _, *expected = values_and_gradients(backend, case.function, arguments, torch.ones_like)
    for at in places_of_tensors(arguments):
        alone = arguments[at].detach().requires_grad_()
        with ops.use_backend(backend):
            case.function(*replaced(arguments, at, alone)).sum().backward()
        assert_close(alone.grad, expected[at])


@on_cpu_kernels
@every_kernel
@every_case
def test_results_do_not_depend_on_the_number_of_threads(backend, case):
    arguments, threads, found = case.typical(1, 3, 300, 400), torch.get_num_threads(), []
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        found.append(results(backend, case, arguments))
    assert_close(found[0], found[1], atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.skipif(BEST == "reference", reason="the kernels are not built")
@every_case
def test_the_registered_operators_are_well_formed(case):
    with Calls() as calls:
        results(BEST, case, case.typical(2, 3, 5, 7))
    assert calls.made[0][0].name() == f"benchkit::{case.operator}"
    for index, (operator, arguments) in enumerate(calls.made):
        trains = case.differentiable and index == 0
        given = [each.detach().requires_grad_(trains) if isinstance(each, Tensor) else each for each in arguments]
        torch.library.opcheck(operator, tuple(given))


@pytest.mark.slow
@every_case
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_compiles_as_one_graph(case, dynamic):
    """So neither it nor its checks read a tensor's values, for which a GPU would be waited for."""
    torch.compiler.reset()
    compiled = case._replace(
        function=torch.compile(case.function, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    )
    arguments = case.typical(2, 3, 5, 7)
    assert_close(results(BEST, compiled, arguments), results(BEST, case, arguments))


@pytest.mark.slow
@every_case
def test_it_is_exported_as_its_twin(case):
    class Model(torch.nn.Module):
        def forward(self, *arguments):
            return case.function(*arguments)

    arguments = case.typical(2, 3, 5, 7)
    program = torch.export.export(Model(), arguments)
    assert "ops.benchkit" not in program.graph_module.code
    assert_close(program.module()(*arguments), case.function(*arguments), atol=case.tolerance, rtol=0)


@every_backend
@every_case
def test_a_malformed_tensor_is_refused(backend, case):
    arguments = case.typical(2, 3, 5, 7)
    image = arguments[0]
    spoiled = [(0, image[:, :2]), (0, image[0]), (0, image[None]), (0, image.int()), (0, image.tolist())]
    for at in places_of_tensors(arguments)[1:]:
        tensor = arguments[at]
        spoiled += [(at, each) for each in (tensor.to("meta"), tensor.long(), tensor.tolist(), tensor[None, None])]
    for at, value in spoiled:
        with ops.use_backend(backend), pytest.raises(ValueError, match="must"):
            case.function(*replaced(arguments, at, value))


@every_backend
@those(lambda case: case.refusals)
def test_its_own_mistakes_are_refused(backend, case):
    for message, call in case.refusals:
        with ops.use_backend(backend), pytest.raises(ValueError, match=message):
            call()


@every_kernel
@differentiable
def test_second_order_gradients_match_the_twin(backend, case):
    arguments, found = case.typical(2, 3, 5, 7), []
    for name in (backend, "reference"):
        leaves = [each.detach().requires_grad_() if isinstance(each, Tensor) else each for each in arguments]
        tensors = [leaves[at] for at in places_of_tensors(leaves)]
        # The last tensor stems from the first, as a predicted table does from its image.
        linked = replaced(leaves, places_of_tensors(leaves)[-1], tensors[-1] * (1 + leaves[0].mean() / 100))
        with ops.use_backend(name):
            first = torch.autograd.grad(case.function(*linked).square().sum(), tensors, create_graph=True)
        found.append([*first, *torch.autograd.grad(sum(each.square().sum() for each in first), tensors)])
    assert all(each.any() for each in found[1])
    assert_close(found[0], found[1], atol=1e-2, rtol=1e-3)
