"""One method at one resolution. It runs as a process of its own, so that no cell affects another."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import skimage.data
import torch
from torch import Tensor, nn

from benchkit.errors import BenchkitError, is_out_of_memory
from benchkit.experiments.meters import peak_memory, time_calls
from benchkit.imaging.files import read_image
from benchkit.models.catalog import find_method
from benchkit.models.weights import load_weights
from benchkit.ops import Replay, backend_name, to_float, use_backend
from benchkit.records.speeds import Cost
from benchkit.storage import Fields
from benchkit.training.objective import check_output

OUT_OF_MEMORY, REFUSED = 3, 4  # Exit statuses.
WARM_UP_SIZE = 256


class Cell(Fields):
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
        return (
            load_weights(method, self.weights, self.model).model if self.weights else method.build(self.model)
        ).eval()


def tiled(photo: Tensor, width: int, height: int) -> Tensor:
    """(3, h, w) -> float (1, 3, height, width). Mirrored tiles keep a photo's texture, which enlarging would not."""
    rows, columns = (
        torch.cat([torch.arange(side), torch.arange(side).flip(0)])[torch.arange(length) % (2 * side)]
        for side, length in zip(photo.shape[1:], (height, width), strict=True)
    )
    return to_float(photo)[None, :, :, columns].index_select(2, rows).contiguous()


@torch.no_grad()
def measure(cell: Cell) -> Cost:
    device = torch.device(cell.device)
    torch.set_num_threads(cell.threads)
    torch.manual_seed(0)
    photo = read_image(cell.photo) if cell.photo else torch.tensor(skimage.data.coffee()).permute(2, 0, 1)
    model: Callable[[Tensor], Tensor] = cell.build().to(device)
    image = tiled(photo, cell.width, cell.height).to(device)
    with use_backend(cell.backend):
        model(tiled(photo, WARM_UP_SIZE, WARM_UP_SIZE).to(device))  # Loads code, which is not working memory.
        held = peak_memory(lambda: check_output(model(image), image), device)
        if cell.replay:
            model = Replay(model, image)
            image = model.input
        timing, backend = time_calls(lambda: model(image), device), backend_name(device)
    copy = torch.empty_like(image)
    copying = time_calls(lambda: copy.copy_(image), device)
    return Cost(
        milliseconds=timing,
        copy_milliseconds=copying,
        megapixels_per_second=cell.width * cell.height / 1e3 / max(timing.median, 1e-6),
        ratio_to_copy=timing.median / copying.median,
        peak_bytes=image.nbytes + held,
        working_bytes=max(0, held - image.nbytes),
        backend=f"{backend}, graph" if cell.replay else backend,
    )


def main(exchange: Path) -> int:
    """Replace the cell in the file `exchange` by its cost, or by the reason for refusing it."""
    try:
        exchange.write_text(measure(Cell.model_validate_json(exchange.read_bytes())).model_dump_json(), "utf-8")
    except BenchkitError as error:
        exchange.write_text(str(error), "utf-8")
        return REFUSED
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        return OUT_OF_MEMORY
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
