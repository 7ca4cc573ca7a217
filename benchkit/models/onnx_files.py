"""An ONNX file, run in ONNX Runtime on the CPU."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from benchkit.errors import BenchkitError, is_out_of_memory

_ONLY_FATAL = 4  # Or it would print each error beside our one line.


def is_onnx(name: str) -> bool:
    return name.lower().endswith(".onnx")


def check_extra() -> None:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise BenchkitError("ONNX needs its extra; install benchkit as in pip install '.[onnx]'")


def runtime() -> str:
    """As a backend's name."""
    check_extra()
    import onnxruntime

    return f"onnxruntime {onnxruntime.__version__}"


def count_weights(path: Path) -> tuple[int, int]:
    """How many floats it stores, constants among them, and their bytes. Some may lie in files beside it."""
    import onnx

    if not path.is_file():
        raise BenchkitError(f"{path} is not a file; check the path, or make it with `benchkit export onnx`")
    with _refusing(f"{path} is damaged, or is not ONNX"):
        tensors = onnx.load(path, "protobuf", load_external_data=False).graph.initializer
        arrays = [(math.prod(each.dims), onnx.helper.tensor_dtype_to_np_dtype(each.data_type)) for each in tensors]
    return sum(count for count, kind in arrays if kind.kind == "f"), sum(
        count * kind.itemsize for count, kind in arrays
    )


class Session:
    """Float32 (B, 3, H, W) -> the same, on as many threads as PyTorch has."""

    def __init__(self, model: Path | bytes, name: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), _ONLY_FATAL
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it would slow what is timed next.
        with _refusing(f"ONNX Runtime cannot load {name}"):
            self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        inputs = self.session.get_inputs()
        if [(each.type, len(each.shape)) for each in inputs] != [("tensor(float)", 4)]:
            raise BenchkitError(f"{name} does not take one float32 (B, 3, H, W) picture; export it so")
        self.name, self.input = name, inputs[0].name
        self.fixed = [side if isinstance(side, int) else None for side in inputs[0].shape]

    def __call__(self, image: Tensor) -> Tensor:
        with _refusing(f"{self.name} fails on a picture of shape {tuple(image.shape)}"):
            return torch.from_numpy(self.session.run(None, {self.input: image.numpy()})[0])


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    """The errors of protobuf and ONNX Runtime share no class."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        if isinstance(error, MemoryError) or is_out_of_memory(RuntimeError(cause)) or "bad_alloc" in cause:
            raise MemoryError from error
        raise BenchkitError(f"{what} ({cause[:200]}); check the model") from None
