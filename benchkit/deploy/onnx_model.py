"""A model as ONNX, from ordinary sRGB to sRGB at any size, in standard operators."""

import logging
import warnings
from importlib.util import find_spec
from typing import NamedTuple

import skimage.data
import torch
from torch import Tensor, nn

from benchkit.deploy.enhancer import Enhancer
from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import InputKind
from benchkit.models.infer import infer
from benchkit.ops import resize

OPSET = 20  # The first whose GridSample has three dimensions.
TOLERANCE = 1e-3
TRACED, CHECKED = (300, 410), ((517, 331), (120, 203))


class Exported(NamedTuple):
    content: bytes
    error: float  # The largest difference from PyTorch, at the sizes in CHECKED.


class Whole(nn.Module):
    def __init__(self, enhancer: Enhancer, exposure: float) -> None:
        super().__init__()
        self.model, self.given = enhancer.model, InputKind(exposure=exposure)

    def forward(self, image: Tensor) -> Tensor:
        return infer(self.model, image, self.given).image


@torch.no_grad()
def export_onnx(enhancer: Enhancer, exposure: float, photo: Tensor | None = None) -> Exported:
    """Checked in ONNX Runtime, on the sRGB `photo` or else a sample one."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise BenchkitError("ONNX export needs its extra; install benchkit as in pip install '.[onnx]'")
    import onnxruntime

    whole = Whole(enhancer, exposure).eval()
    photo = torch.tensor(skimage.data.astronaut()).permute(2, 0, 1) if photo is None else photo
    logging.disable(logging.ERROR)  # The exporter is talkative.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                whole,
                (resize(photo[None], TRACED).contiguous(),),
                input_names=["image"],
                output_names=["enhanced"],
                dynamic_shapes=[{2: "height", 3: "width"}],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0][:200]
        raise BenchkitError(f"{enhancer.method} cannot be written as ONNX ({cause}); export another method") from None
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.model.doc_string = enhancer.terms
    content = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    if not all(isinstance(side, str) for side in session.get_inputs()[0].shape[2:]):
        raise BenchkitError(f"{enhancer.method} would be fixed to one size in ONNX; export another method")
    images = [resize(photo[None], size).contiguous() for size in CHECKED]
    gaps = [
        (torch.from_numpy(session.run(None, {"image": each.numpy()})[0]) - whole(each)).abs().max() for each in images
    ]
    if not (gap := torch.stack(gaps).max().item()) <= TOLERANCE:
        raise BenchkitError(
            f"ONNX Runtime differs from PyTorch by {gap:.2g}, so nothing was written; use another method"
        )
    return Exported(content, gap)
