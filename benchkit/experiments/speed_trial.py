"""One method or ONNX file at one resolution. It runs as a process of its own, so that no trial affects another."""

import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import skimage.data
import torch
from torch import Tensor, nn

from benchkit.devices import full_precision
from benchkit.errors import BenchkitError, TooLarge, is_out_of_memory
from benchkit.experiments.meters import peak_memory, time_calls
from benchkit.imaging.files import read_image
from benchkit.models.adapter import as_model
from benchkit.models.catalog import count_parameters, find_method
from benchkit.models.infer import check_size, infer
from benchkit.models.onnx_files import Session, count_weights, is_onnx
from benchkit.models.weights import load_weights
from benchkit.ops import Replay, backend_name, to_float, use_backend
from benchkit.records.speeds import Cost, Timing
from benchkit.storage import Fields, file_digest
from benchkit.threads import end_with

OUT_OF_MEMORY, REFUSED, TOO_LARGE = 3, 4, 5  # Exit statuses.
WARM_UP_SIZE = 256


class Trial(Fields):
    method: str
    model: dict[str, Any] = {}
    weights: str | None = None
    width: int
    height: int
    device: str
    backend: str
    threads: int
    replay: bool = False
    photo: Path | None = None

    def build(self) -> nn.Module:
        method = find_method(self.method)
        return load_weights(method, self.weights, self.model).module if self.weights else method.build(self.model)

    def describe(self) -> tuple[int, str | None]:
        """Its parameters and its code."""
        if is_onnx(self.method):
            return count_weights(Path(self.method))[0], file_digest(Path(self.method))
        return count_parameters(model := self.build()), find_method(self.method).code(model)


class Measured(NamedTuple):
    image: Tensor
    timing: Timing
    held_bytes: int
    weights_bytes: int
    backend: str


def tiled(photo: Tensor, width: int, height: int) -> Tensor:
    """(3, h, w) -> float (1, 3, height, width). Mirrored tiles keep a photo's texture, which enlarging would not."""
    rows, columns = (
        torch.cat([torch.arange(side), torch.arange(side).flip(0)])[torch.arange(length) % (2 * side)]
        for side, length in zip(photo.shape[1:], (height, width), strict=True)
    )
    return to_float(photo)[None, :, :, columns].index_select(2, rows).contiguous()


def _in_pytorch(trial: Trial, photo: Tensor, device: torch.device) -> Measured:
    model = as_model(trial.build(), device)
    check_size(model, trial.height, trial.width)
    image = tiled(photo, trial.width, trial.height).to(device)
    with use_backend(trial.backend):
        infer(model, tiled(photo, WARM_UP_SIZE, WARM_UP_SIZE).to(device))  # Loads code, which is not working memory.
        held = peak_memory(lambda: infer(model, image), device)
        replay = Replay(model, image) if trial.replay else None
        timing = time_calls(partial(replay, replay.input) if replay else partial(model, image), device)
        backend = backend_name(device)
    weights = sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers()))
    return Measured(image, timing, held, weights, f"{backend}, graph" if trial.replay else backend)


def _in_onnx_runtime(trial: Trial, photo: Tensor, device: torch.device) -> Measured:
    """It keeps the memory of a first call for the next, so none goes before that which is measured."""
    session, image = Session(path := Path(trial.method), trial.method), tiled(photo, trial.width, trial.height)
    if any(fixed not in (None, side) for fixed, side in zip(session.fixed, image.shape, strict=True)):
        shape = ", ".join(str(side or "any") for side in session.fixed)
        raise BenchkitError(f"{path} takes only ({shape}), not {tuple(image.shape)}; give the --resolution that it has")
    held = peak_memory(partial(session, image), device)
    return Measured(image, time_calls(partial(session, image), device), held, count_weights(path)[1], trial.backend)


@torch.no_grad()
@full_precision()
def measure(trial: Trial) -> Cost:
    device = torch.device(trial.device)
    torch.set_num_threads(trial.threads)
    torch.manual_seed(0)
    photo = read_image(trial.photo) if trial.photo else torch.tensor(skimage.data.coffee()).permute(2, 0, 1)
    run = _in_onnx_runtime if is_onnx(trial.method) else _in_pytorch
    image, timing, held, weights, backend = run(trial, photo, device)
    copy = torch.empty_like(image)
    copying = time_calls(lambda: copy.copy_(image), device)
    return Cost(
        milliseconds=timing,
        copy_milliseconds=copying,
        megapixels_per_second=trial.width * trial.height / 1e3 / max(timing.median, 1e-6),
        ratio_to_copy=timing.median / copying.median,
        peak_bytes=weights + image.nbytes + held,
        working_bytes=max(0, held - image.nbytes),
        backend=backend,
    )


def main(exchange: Path) -> int:
    """Replace the trial in the file `exchange` by its cost, or by the reason for refusing it."""
    try:
        exchange.write_text(measure(Trial.model_validate_json(exchange.read_bytes())).model_dump_json(), "utf-8")
    except TooLarge:
        return TOO_LARGE
    except BenchkitError as error:
        exchange.write_text(str(error), "utf-8")
        return REFUSED
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        return OUT_OF_MEMORY
    return 0


if __name__ == "__main__":
    end_with(int(sys.argv[2]))
    sys.exit(main(Path(sys.argv[1])))
