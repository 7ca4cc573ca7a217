"""A model as ONNX, from ordinary sRGB to sRGB at any size and for any number of pictures, in standard operators."""

import logging
import warnings
from typing import NamedTuple

import skimage.data
import torch
from torch import Tensor, nn

from benchkit.deploy.enhancer import Enhancer
from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import InputKind
from benchkit.models.infer import infer
from benchkit.models.onnx_files import Session, check_extra
from benchkit.ops import resize
from benchkit.ops.resizing import Size

OPSET = 20  # The first whose GridSample has three dimensions.
TOLERANCE = 1e-3
TRACED, CHECKED = (300, 410), ((517, 331), (120, 203))
GAINS = (1, 0.4, 0.7)  # Of the pictures in a batch, so that each needs an edit of its own.


class Exported(NamedTuple):
    content: bytes
    error: float  # The largest difference from PyTorch, at the sizes in CHECKED.
    takes_batches: bool


class Whole(nn.Module):
    def __init__(self, enhancer: Enhancer, exposure: float) -> None:
        super().__init__()
        self.model, self.given = enhancer.model, InputKind(exposure=exposure)

    def forward(self, image: Tensor) -> Tensor:
        return infer(self.model, image, self.given).image


def _traced(whole: Whole, example: Tensor, enhancer: Enhancer) -> bytes:
    """Its size stays free, and so does its batch if `example` has more than one picture."""
    free = {0: "batch"} if len(example) > 1 else {}
    logging.disable(logging.ERROR)  # The exporter is talkative.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                whole,
                (example,),
                input_names=["image"],
                output_names=["enhanced"],
                dynamic_shapes=[free | {2: "height", 3: "width"}],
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
    return program.model_proto.SerializeToString()


@torch.no_grad()
def export_onnx(enhancer: Enhancer, exposure: float, photo: Tensor | None = None) -> Exported:
    """Checked in ONNX Runtime, on the sRGB `photo` or else a sample one."""
    if cause := enhancer.model.why_no_onnx:
        remedy = "use `export cube`" if enhancer.model.is_global else "export another method"
        raise BenchkitError(f"{enhancer.method} cannot be written as ONNX, as {cause}; {remedy}")
    check_extra()
    whole = Whole(enhancer, exposure).eval()
    photo = torch.tensor(skimage.data.astronaut()).permute(2, 0, 1) if photo is None else photo

    def batch(count: int, size: Size) -> Tensor:
        return torch.cat([resize(photo[None], size) * gain for gain in GAINS[:count]]).contiguous()

    try:
        content = _traced(whole, batch(2, TRACED), enhancer)
    except BenchkitError:  # A user's code may fix the batch size, as `len(image)` does.
        content = _traced(whole, batch(1, TRACED), enhancer)
    session = Session(content, enhancer.method)
    takes_batches = not session.fixed[0]
    if any(session.fixed[2:]):
        raise BenchkitError(f"{enhancer.method} would be fixed to one size in ONNX; export another method")
    checked = map(batch, (1, len(GAINS) if takes_batches else 1), CHECKED)
    gaps = [(session(each) - whole(each)).abs().max() for each in checked]
    if not (gap := torch.stack(gaps).max().item()) <= TOLERANCE:
        raise BenchkitError(
            f"ONNX Runtime differs from PyTorch by {gap:.2g}, so nothing was written; use another method"
        )
    return Exported(content, gap, takes_batches)
