"""Image operators. Each has a plain PyTorch twin and a faster kernel with the same meaning."""

from benchkit.ops.backend import available_backends, backend_name, use_backend
from benchkit.ops.registration import flop_formulas
from benchkit.ops.replay import Replay
from benchkit.ops.samples import from_float, to_float

# isort: off
# In the order in which `benchkit doctor` lists them.
from benchkit.ops.lut import apply_lut, identity_lut
from benchkit.ops.guide import Curves, curve_guide
from benchkit.ops.slicing import slice_apply, slice_chain
from benchkit.ops.resizing import resize
from benchkit.ops.perceptron import Perceptron, perceptron_chain
from benchkit.ops.curves import apply_curves

__all__ = [
    "Curves",
    "Perceptron",
    "Replay",
    "apply_curves",
    "apply_lut",
    "available_backends",
    "backend_name",
    "curve_guide",
    "flop_formulas",
    "from_float",
    "identity_lut",
    "perceptron_chain",
    "resize",
    "slice_apply",
    "slice_chain",
    "to_float",
    "use_backend",
]
