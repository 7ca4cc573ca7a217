"""A device for tests without a GPU: PyTorch's PrivateUse1 backend, on the CPU's memory and kernels.

It has the operators that CUDA has, refuses tensors that were left on the CPU, and counts calls and waits.
Autograd needs it to be the process's accelerator, which cannot be undone. So outside `stand_in()` it is unavailable,
as CUDA is on a machine without a GPU, and it is never set up beside a real one.
"""

import os
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from torch import Tensor
from torch.utils import backend_registration as registration

from benchkit.ops import backend
from benchkit.ops.cuda.launcher import Cuda

DEVICE, CPU = torch.device("privateuseone", 0), torch.device("cpu")
ON_CPU = torch.DispatchKeySet(torch.DispatchKey.CPU)
aten = torch.ops.aten

# PyTorch composes these from calls that differ with the device.
WHOLE = {"convolution", "convolution_backward", "copy_"}
ONLY_METADATA = {
    "as_strided",
    "view",
    "_reshape_alias",
    "unfold",
    "view_as_real",
    "view_as_complex",
    "is_set_to",
    "set_",
}
ALLOCATIONS = {"empty", "empty_strided", "resize_"}
INDEXING = {"index", "index_put_", "_index_put_impl_"}
READ_BY_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


@dataclass
class Counts:
    """By operator. Views and allocations are not calls, as they launch nothing."""

    calls: Counter = field(default_factory=Counter)
    waits: Counter = field(default_factory=Counter)
    dtypes: set = field(default_factory=set)  # Of the tensors on the device that were used.


_counting = []


@contextmanager
def counting():
    """What the block asks of the device, from any thread."""
    _counting.append(counts := Counts())
    try:
        yield counts
    finally:
        _counting.pop()


@contextmanager
def stand_in():
    """The device. Our operators are one call each on it, after a first-use check, as on CUDA."""
    if os.environ.get("BENCHKIT_TEST_DEVICE"):
        pytest.skip("the stand-in device would displace the real one")
    _register()
    kernels = {DEVICE.type: {"stand-in": SimpleNamespace(dtypes=Cuda.dtypes, needs_check=True)}}
    with (
        mock.patch.dict(backend._kernels, kernels),
        torch.autograd.set_multithreading_enabled(False),  # It has no thread for a device that appears late.
    ):
        yield DEVICE


def _new_storage(kind, *args, **kwargs):
    """For copying and loading. A backend written in Python has no allocator."""
    if torch.device(kwargs.get("device") or CPU).type == DEVICE.type:
        return torch.empty(*args, dtype=torch.uint8, device=DEVICE).untyped_storage()
    return torch._C.StorageBase.__new__(kind, *args, **kwargs)


def _alias(tensor, device):
    """The same memory, as another device's."""
    memory = tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), device, memory.nbytes())
    storage.owner = memory
    if device == CPU:
        return _point(torch.empty(0, dtype=tensor.dtype, device=CPU), storage, tensor)
    return _point(torch._C._acc.create_empty_tensor((0,), tensor.dtype), storage, tensor)


def _point(tensor, storage, like):
    layout = like.storage_offset(), like.shape, like.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(ON_CPU, tensor, storage, *layout)


def _tensors(*arguments):
    found = []
    _map(lambda each: isinstance(each, Tensor) and found.append(each), arguments)
    return found


def _map(function, nested):
    """Several times as fast as PyTorch's `tree_map`."""
    if isinstance(nested, dict):
        return {name: _map(function, each) for name, each in nested.items()}
    if type(nested) in (list, tuple):
        return type(nested)([_map(function, each) for each in nested])
    return function(nested)


def _waits(op, name, args, kwargs):
    """Whether CUDA would wait here. It raises where CUDA would refuse."""
    if name == "copy_":
        return args[0].device != args[1].device and not (args[2:] and args[2])
    given, indices = _tensors(args, kwargs), _tensors(args[1]) if name in INDEXING else []
    is_written = op._schema.is_mutable and _tensors(args[0])
    for each in given:
        is_number = each.ndim == 0 and not (is_written and each is is_written[0])
        if each.device != DEVICE and not is_number and not any(each is index for index in indices):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {op} got one on {each.device}")
    if name in INDEXING:
        return any(index.is_cpu or index.dtype == torch.bool for index in indices)
    return bool(READ_BY_THE_HOST & set(op.tags)) and kwargs.get("output_size") is None


def _run(op, *args, **kwargs):
    name = op.overloadpacket.__name__
    if name in ONLY_METADATA:
        return op.redispatch(ON_CPU, *args, **kwargs)
    waits = _waits(op, name, args, kwargs)
    for counts in _counting:
        counts.calls.update([name] * (name not in ALLOCATIONS))
        counts.waits.update([name] * waits)
        counts.dtypes |= {each.dtype for each in _tensors(args) if not each.is_cpu}

    originals = {}

    def to_host(each):
        if not isinstance(each, Tensor):
            return CPU if isinstance(each, torch.device) else each
        # An empty one may be an `out` that has yet to be resized.
        host = each if each.is_cpu else _alias(each, CPU) if each.numel() else _unallocated(each)
        originals[id(host)] = each, host
        return host

    def to_device(each):
        if not isinstance(each, Tensor):
            return each
        return originals[id(each)][0] if id(each) in originals and op._schema.is_mutable else _alias(each, DEVICE)

    with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast(), torch._C.DisableTorchFunction():
        args, kwargs = _map(to_host, (args, kwargs))
        results = _ours(op, args) if op.namespace == "benchkit" and not kwargs else _overload(op, args)(*args, **kwargs)
        for original, host in originals.values():
            if original.shape != host.shape:
                _point(original, _alias(host, DEVICE).untyped_storage(), host)
        return _map(to_device, results)


def _overload(op, args):
    """A number that PyTorch wrapped as a tensor arrives as a number again, which another overload takes."""
    pairs = zip(op._schema.arguments, args, strict=False)
    is_unwrapped = any(isinstance(each, int | float) and isinstance(of.type, torch.TensorType) for of, each in pairs)
    return op.overloadpacket if is_unwrapped else op


def _unallocated(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=CPU)


def _ours(op, args):
    """CUDA's kernels take float16 and compute in float32. The CPU's take only the latter."""
    if all(each.dtype != torch.float16 for each in _tensors(args)):
        return op(*args)
    wide = _map(lambda each: each.float() if getattr(each, "dtype", None) == torch.float16 else each, args)
    results = op(*wide)
    if op._schema.is_mutable:
        for given, written in zip(_tensors(args), _tensors(wide), strict=True):
            given.copy_(written)
    declared = op(*_map(lambda each: each.to("meta") if isinstance(each, Tensor) else each, args))
    dtypes = (each.dtype for each in _tensors(declared))
    return _map(lambda result: result if result is None else result.to(next(dtypes)), results)


class _Module(registration._DummyBackendModule):
    """As `torch.cuda`. Random numbers come from the CPU's generator."""

    def is_available(self):
        return DEVICE.type in backend._kernels

    def device(self, index):
        return nullcontext()

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def synchronize(self, device=None):
        for counts in _counting:
            counts.waits["synchronize"] += 1


@cache
def _register():
    torch.utils.rename_privateuse1_backend(DEVICE.type)
    torch.UntypedStorage.__new__ = _new_storage
    torch._register_device_module(DEVICE.type, _Module())
    torch._C._acc.register_python_privateuseone_hook(hooks := registration._DummyPrivateUse1Hook())
    torch._C._acc.register_python_privateuseone_device_guard(guard := registration._DummyDeviceGuard())
    operators, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, full_name = qualified.partition("::")
        name, _, overload = full_name.partition(".")
        if namespace == "aten" and (name in WHOLE or torch._C._dispatch_has_kernel_for_dispatch_key(qualified, "CUDA")):
            operators.impl(full_name, partial(_run, getattr(getattr(aten, name), overload or "default")), "PrivateUse1")
    others.fallback(_run, "PrivateUse1")
    others.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    return hooks, guard, operators, others  # They last only as long as they are referred to.
