"""DeepUPE, which brightens a photo by its illumination (Wang, Zhang, Fu, Shen, Zheng and Jia, CVPR 2019)."""

from collections.abc import Mapping
from itertools import pairwise, product

import torch
from torch import Tensor, nn

from benchkit.models.architectures.hdrnet import DEPTH, EDGE_FLOOR, EDGE_POWER, BilateralGrid, dense_layers
from benchkit.models.contract import Penalties
from benchkit.models.tensorflow_files import their_shape, to_our_axes
from benchkit.ops.backend import needs_gradient
from benchkit.ops.pieces import Places, places_of
from benchkit.ops.resizing import resample
from benchkit.ops.samples import to_float

FLOOR = 1e-3  # Of the illumination. Training adds it, and enhancing only keeps above it.


def _layers(inputs: int, outputs: int, halves: bool) -> list[nn.Module]:
    """To halve a map, TensorFlow pads it only below and to the right."""
    if halves:
        return [nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(inputs, outputs, 3, 2), nn.ReLU(inplace=True)]
    return [nn.Conv2d(inputs, outputs, 3, 1, 1), nn.ReLU(inplace=True)]


class _FlattenByPixel(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.movedim(1, -1).flatten(1)


class UPE(BilateralGrid):
    """HDRNet with deeper branches, whose grid gives each pixel's illumination."""

    penalty_names = ("smoothness",)

    def __init__(self) -> None:
        splat = [layer for a, b in pairwise((3, 8, 16, 32, 64)) for layer in _layers(a, b, halves=True)]
        linear = [nn.Conv2d(64, 64, 3, 1, 1, bias=False) for _ in range(5)]
        overall = [layer for index in range(12) for layer in _layers(64, 64, halves=index % 6 == 0)]
        super().__init__(
            nn.Sequential(*splat),
            nn.Sequential(*_layers(64, 64, halves=False), *linear),
            nn.Sequential(*overall, _FlattenByPixel(), *dense_layers()),
        )
        for layer in linear:  # With the gain that suits a ReLU, the illumination would start beyond its bounds.
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        self.illuminate(FLOOR)

    def look(self, image: Tensor) -> Tensor:
        """By nearest neighbour."""
        centres = torch.arange(1, 2 * self.side, 2, device=image.device)
        rows, columns = (centres * length // (2 * self.side) for length in image.shape[2:])
        if needs_gradient(image) or torch.compiler.is_exporting():
            return to_float(image).index_select(2, rows).index_select(3, columns).nan_to_num(0, 1, 0)
        return resample(image, rows.float(), columns.float()).nan_to_num(0, 1, 0)

    def _light(self, grid: Tensor, pixels: Tensor, places: Places) -> Tensor:
        return self.sliced(grid, pixels, places).clamp(max=1).maximum(pixels)

    def edit(self, plan: Tensor, pixels: Tensor, places: Places) -> Tensor:
        if self.training:
            return pixels / (self._light(plan, pixels, places) + FLOOR)
        return super().edit(plan, pixels, places)

    def penalties(self, plan: Tensor, image: Tensor, output: Tensor) -> Penalties:
        """The illumination may change only where the input does."""
        red, green, blue = image.split(1, dim=1)
        level = (0.2989 * red + 0.587 * green + 0.114 * blue + 1e-4).log()
        lights, levels = _differences(self._light(plan, image, places_of(image))), _differences(level)
        across, down = (a.square() / (b.abs() ** EDGE_POWER + EDGE_FLOOR) for a, b in zip(lights, levels, strict=True))
        return {"smoothness": 0.75 * (across + down).mean()}


def _differences(maps: Tensor) -> tuple[Tensor, Tensor]:
    """To the right and below, for all pixels but the last row and column."""
    return maps[:, :, :-1].diff(dim=3), maps[:, :, :, :-1].diff(dim=2)


_GUIDE = {
    "matrix": "ccm",
    "bias": "ccm_bias",
    "shifts": "shifts",
    "slopes": "slopes",
    "projection": "channel_mixing/weights",
    "offset": "channel_mixing/biases",
}


def _released() -> dict[str, tuple[str, Tensor]]:
    """By the authors' name: ours, and a hollow tensor of our shape."""
    with torch.device("meta"):
        model = UPE()
    tensors = {f"inference/guide/{_GUIDE[name]}": each for name, each in model.curves.items()}
    parts = {"splat": model.splat, "local": model.local, "global": model.overall, "prediction": model.grid}
    for (part, module), (word, kind) in product(parts.items(), (("conv", nn.Conv2d), ("fc", nn.Linear))):
        for number, layer in enumerate((each for each in module.modules() if isinstance(each, kind)), 1):
            for name, each in zip(("weights", "biases"), layer.parameters(), strict=False):
                tensors[f"inference/coefficients/{part}/{word}{number}/{name}"] = each
    names = {each: name for name, each in model.named_parameters()}
    return {theirs: (names[each], each) for theirs, each in tensors.items()}


def release_shapes() -> dict[str, tuple[int, ...]]:
    return {name: (*each.shape,) if "guide" in name else their_shape(each) for name, (_, each) in _released().items()}


def from_release(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Their checkpoint also holds Adam's state, which is left out."""
    if "inference/guide/ccm" not in state:
        return dict(state)
    ours = {
        name: state[theirs].reshape(like.shape) if "guide" in theirs else to_our_axes(state[theirs])
        for theirs, (name, like) in _released().items()
    }
    for name in ("grid.weight", "grid.bias"):  # From (input, output, depth) to (depth, output, input).
        ours[name] = ours[name].unflatten(0, (4, 3, DEPTH)).transpose(0, 2).flatten(0, 2)
    return ours | {"curves.matrix": ours["curves.matrix"].T}
