"""Image operators. Each has a plain PyTorch twin and a faster kernel with the same meaning."""

from benchkit.ops.backend import available_backends, backend_name, use_backend
from benchkit.ops.lut import apply_lut, identity_lut
from benchkit.ops.resize import resize
from benchkit.ops.samples import from_float, to_float

__all__ = [
    "apply_lut",
    "available_backends",
    "backend_name",
    "from_float",
    "identity_lut",
    "resize",
    "to_float",
    "use_backend",
]
