"""A `pickle_module` for `torch.load` that makes tensors and containers, and imports or calls nothing that a file names.

Training code saves its options, paths, NumPy scalars and whole modules beside the weights. Each becomes a `StandIn`.
"""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from types import SimpleNamespace
from typing import IO, Any, Self

import torch

_MAKERS: dict[str, Callable[..., Any]] = {
    "builtins.set": set,
    "__builtin__.set": set,
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": torch._utils._rebuild_tensor_v3,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda make, _, arguments, __: make(*arguments),
}


class StandIn(dict[Any, Any]):
    """For any class or function, and for what calling it gives. It keeps an object's items and attributes."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def _ignore(self, *_: object, **__: object) -> None:
        pass

    __init__ = append = extend = add = _ignore

    def __call__(self, *_: object) -> Self:
        return self

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.update(state)


# The one written in Python, as a single changed byte can make the other allocate gigabytes.
class Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """A pickle can set attributes of what it gets, so it gets nothing of PyTorch's that would take them."""
        if maker := _MAKERS.get(full := f"{module}.{name}"):
            return lambda *arguments: maker(*arguments)
        if full == "collections.OrderedDict":
            return OrderedDict
        if full == "torch.storage.UntypedStorage":
            return SimpleNamespace(dtype=torch.uint8)
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        return type("StandIn", (StandIn,), {})

    def load(self) -> Any:
        # The older format also holds each module's source, of which `torch.load` might write a patch.
        storage = self.persistent_load
        vars(self)["persistent_load"] = lambda saved: storage(saved) if saved[0] == "storage" else saved[1]
        return super().load()


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
