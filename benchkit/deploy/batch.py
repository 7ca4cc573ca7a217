"""Many photos at once, and then clips one by one.

Each thread takes a photo from file to file, so decoding, enhancing and encoding overlap.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.deploy.destinations import Task, check_writable
from benchkit.deploy.enhancer import SRGB, Enhancer, enhance
from benchkit.deploy.video.editing import Editor
from benchkit.errors import BenchkitError, describe
from benchkit.imaging.encodings import convert
from benchkit.imaging.files import to_vips
from benchkit.imaging.input_kind import Encoding, InputKind
from benchkit.imaging.photos import decode_photo, encode_photo, marked
from benchkit.models.catalog import find_method
from benchkit.models.checkpoints import tensors_digest
from benchkit.ops import from_float, to_float
from benchkit.ownership import Facts, Ledger
from benchkit.progress import track
from benchkit.storage import Fields, digest, file_digest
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


def _side_by_side(original: Tensor, encoding: Encoding, result: Tensor) -> bytes:
    def small(pixels: Tensor) -> Tensor:
        shrunk = to_vips(pixels).resize(min(1, COMPARISON_SIDE / max(pixels.shape[1:])))
        return to_float(torch.from_numpy(shrunk.numpy().reshape(shrunk.height, shrunk.width, 3)).permute(2, 0, 1))

    before = F.pad(convert(small(original), InputKind(encoding=encoding), SRGB), (0, 8), value=1)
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
    """A file that fails is reported like the others, which go on. One that is already done so is left alone."""
    model, sources = enhancer.model, {task.source.resolve() for task in tasks}
    code, weights = find_method(enhancer.method).code(model.own_module()), tensors_digest(model.state_dict())
    edit = [enhancer.method, code, enhancer.settings, weights, str(model.input_kind), options._replace(overwrite=False)]

    def finish_clip(task: Task, facts: Facts) -> None:
        if not find_spec("av"):
            raise BenchkitError(f"{task.source} is a video, which needs an extra; pip install '.[video]'")
        from benchkit.deploy.video.pipeline import enhance_clip

        editor = partial(Editor, model, options.exposure, options.amount, options.adjustments, device)
        with ledger.writing(task.output, facts) as output:
            before, after = enhance_clip(task.source, output, editor, options.quality, options.strip)
        if task.comparison:
            ledger.write({task.comparison: _side_by_side(before, "srgb", after)}, facts)

    def work(task: Task) -> Done:
        done = Done(source=task.source, output=task.output, comparison=task.comparison)
        try:
            data = task.source.read_bytes() if task.kind else b""  # Once, so that the digest is of what was enhanced.
            job = digest([edit, digest(data) if task.kind else file_digest(task.source)])
            paths = [*filter(None, (task.output, task.comparison))]
            earlier = [facts if (facts := ledger.facts(path)) and facts.get("job") == job else None for path in paths]
            if earlier[0] and all(earlier) and not options.overwrite:
                return done.model_copy(update={"strengths": earlier[0]["strengths"], "already_done": True})
            for path, is_this_jobs in zip(paths, earlier, strict=True):
                if path.resolve() in sources:
                    raise BenchkitError(f"{path} is an original, which is never overwritten; choose another --out")
                check_writable(path, ledger, options.overwrite or bool(is_this_jobs))
            if not task.kind:
                finish_clip(task, {"job": job, "strengths": {}})
                return done
            photo = decode_photo(data, task.source, options.strip)
            del data
            result, strengths = enhance(enhancer, photo, options.exposure, options.amount, options.adjustments, device)
            files = {task.output: encode_photo(result, photo, task.kind, options.quality)}
            files |= {task.comparison: _side_by_side(photo.pixels, photo.encoding, result)} if task.comparison else {}
            ledger.write(files, {"job": job, "strengths": strengths})
        except Exception as error:  # A damaged file can make a decoder raise nearly anything.
            line = describe(error)
            is_named = str(task.source) in line or str(task.output.parent / task.output.stem) in line
            return Done(source=task.source, error=line if is_named else f"{task.source}: {line}")
        return done.model_copy(update={"strengths": strengths})

    # A model that cannot be tiled may need gigabytes for a photo, or not be safe to share among threads.
    is_light = model.tile_margin is not None
    photos = [task for task in tasks if task.kind]
    workers = min(WORKERS, len(photos) or 1, torch.get_num_threads()) if is_light else 1
    with _threads(max(1, torch.get_num_threads() // workers)):
        yield from track(map_ahead(work, photos, workers), "Enhancing", len(photos))
    yield from (work(task) for task in tasks if not task.kind)
