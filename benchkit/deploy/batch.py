"""Many photos at once. Each thread takes one from file to file, so decoding, enhancing and encoding overlap."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.deploy.destinations import Task, check_writable
from benchkit.deploy.enhancer import SRGB, Enhancer, enhance
from benchkit.errors import BenchkitError, describe
from benchkit.imaging.encodings import convert
from benchkit.imaging.files import to_vips
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.photos import Photo, decode_photo, encode_photo, marked
from benchkit.models.catalog import find_method
from benchkit.models.checkpoints import tensors_digest
from benchkit.ops import from_float, to_float
from benchkit.ownership import Ledger
from benchkit.progress import track
from benchkit.storage import Fields, digest
from benchkit.threads import WORKERS, map_ahead

COMPARISON_SIDE = 1600


class Options(NamedTuple):
    exposure: float = 0
    amount: float = 1
    adjustments: Mapping[str, float] = {}
    quality: int = 95
    overwrite: bool = False
    strip: bool = False


class Done(Fields):
    source: Path
    output: Path | None = None
    comparison: Path | None = None
    strengths: dict[str, float] = {}
    already_done: bool = False
    error: str | None = None


def _side_by_side(photo: Photo, result: Tensor) -> bytes:
    def small(pixels: Tensor) -> Tensor:
        shrunk = to_vips(pixels).resize(min(1, COMPARISON_SIDE / max(pixels.shape[1:])))
        return to_float(torch.from_numpy(shrunk.numpy().reshape(shrunk.height, shrunk.width, 3)).permute(2, 0, 1))

    before = F.pad(convert(small(photo.pixels), InputKind(encoding=photo.encoding), SRGB), (0, 8), value=1)
    both = to_vips(from_float(torch.cat([before, small(result)], dim=2), torch.uint8))
    return marked(both).jpegsave_buffer(Q=90, profile="srgb")


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def enhance_files(
    enhancer: Enhancer, tasks: Sequence[Task], options: Options, device: torch.device, ledger: Ledger
) -> Iterator[Done]:
    """A photo that fails is reported like the others, which go on. One that is already done so is left alone."""
    model, sources = enhancer.model, {task.source.resolve() for task in tasks}
    code, weights = find_method(enhancer.method).code(model.own_module()), tensors_digest(model.state_dict())
    edit = [enhancer.method, code, enhancer.settings, weights, str(model.input_kind), options._replace(overwrite=False)]

    def work(task: Task) -> Done:
        done = Done(source=task.source, output=task.output, comparison=task.comparison)
        try:
            data = task.source.read_bytes()  # Once, so that the digest is that of what was enhanced.
            paths, job = [*filter(None, (task.output, task.comparison))], digest([edit, digest(data)])
            earlier = [facts if (facts := ledger.facts(path)) and facts.get("job") == job else None for path in paths]
            if earlier[0] and all(earlier) and not options.overwrite:
                return done.model_copy(update={"strengths": earlier[0]["strengths"], "already_done": True})
            for path, is_this_jobs in zip(paths, earlier, strict=True):
                if path.resolve() in sources:
                    raise BenchkitError(f"{path} is an original, which is never overwritten; choose another --out")
                check_writable(path, ledger, options.overwrite or bool(is_this_jobs))
            photo = decode_photo(data, task.source, options.strip)
            del data
            result, strengths = enhance(enhancer, photo, options.exposure, options.amount, options.adjustments, device)
            files = {task.output: encode_photo(result, photo, task.kind, options.quality)}
            files |= {task.comparison: _side_by_side(photo, result)} if task.comparison else {}
            ledger.write(files, {"job": job, "strengths": strengths})
        except Exception as error:  # A damaged file can make a decoder raise nearly anything.
            line = describe(error)
            is_named = str(task.source) in line or str(task.output.parent / task.output.stem) in line
            return Done(source=task.source, error=line if is_named else f"{task.source}: {line}")
        return done.model_copy(update={"strengths": strengths})

    # A model that cannot be tiled may need gigabytes for a photo, or not be safe to share among threads.
    is_light = model.tile_margin is not None
    workers = min(WORKERS, len(tasks) or 1, torch.get_num_threads()) if is_light else 1
    with _threads(max(1, torch.get_num_threads() // workers)):
        yield from track(map_ahead(work, tasks, workers), "Enhancing", len(tasks))
