"""The best, median and worst image of an evaluation, or random ones, made again from what its run left."""

from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.data.alignment import scaled
from benchkit.errors import BenchkitError
from benchkit.metrics.pixelwise import colour_distances
from benchkit.models.catalog import methods
from benchkit.models.contract import Stage
from benchkit.ops import to_float
from benchkit.reporting.figures.outputs import Outputs

LONG_SIDE = 720


class Example(NamedTuple):
    """Pictures are float (3, H, W) for display, no larger than LONG_SIDE."""

    kind: str  # A random one's is its name.
    name: str
    psnr: float
    before: Tensor
    after: Tensor
    target: Tensor
    error: Tensor  # (H, W), ΔE76.
    model_input: Tensor  # (1, 3, H, W), as the weights expect it.


def shrunk(image: Tensor) -> Tensor:
    size = scaled(image.shape[1:], LONG_SIDE / max(image.shape[1:]))
    return F.interpolate(to_float(image)[None].clamp(0, 1), size, mode="bilinear", antialias=True)[0]


def find_examples(outputs: Outputs, protocol: str = "standard", random: int | None = None) -> list[Example]:
    scores = outputs.evaluation.scores
    if not scores.has_targets:
        raise BenchkitError(f"{outputs.evaluation.dataset} has no targets to set results against; use `report compare`")
    psnrs = scores.psnrs(protocol)
    order = sorted(range(len(psnrs)), key=psnrs.__getitem__)
    kinds, examples = {order[len(order) // 2]: "median", order[0]: "worst", order[-1]: "best"}, []
    if random and random > len(order):
        raise BenchkitError(f"only {len(order)} photos of {outputs.evaluation.dataset} were scored; ask for no more")
    if random:  # The same for every method, and in one order.
        kinds = {scores.images.index(name): name for name in Random(0).sample(sorted(scores.images), random)}
    for index, kind in kinds.items():
        name = scores.images[index]
        pixels, target = outputs.dataset.read_pair(outputs.pairs[name])
        before, after, target = map(shrunk, (outputs.as_seen(pixels), outputs.output(name, pixels, target), target))
        error = colour_distances(after, target)
        examples.append(Example(kind, name, psnrs[index], before, after, target, error, outputs.model_input(pixels)))
    return examples if random else sorted(examples, key=lambda example: -example.psnr)


@torch.no_grad()
def find_stages(outputs: Outputs, example: Example) -> list[Stage]:
    """After each operator of a sequential method, as (3, H, W) for display; none for any other method."""
    if outputs.evaluation.origin == "outside outputs" or outputs.evaluation.method not in methods():
        return []
    stages = outputs.rebuilt(example.name).model.stages(example.model_input)
    return [stage._replace(image=shrunk(stage.image[0])) for stage in stages]
