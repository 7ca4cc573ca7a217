"""Bilateral grids of pixel-adaptive perceptrons (Lou et al., ICCV 2025).

Each pixel goes through its own 3→8→3 perceptron. A U-shaped network predicts a grid for each of the two layers.
"""

import re
from collections.abc import Mapping
from itertools import pairwise, product
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.errors import UsageError
from benchkit.models.contract import Model
from benchkit.models.parts.mixing import mix_overall
from benchkit.models.parts.naf import ChannelNorm, gate
from benchkit.ops import from_float, resize, to_float
from benchkit.ops.pieces import Places, joined_bands, spans
from benchkit.ops.samples import saturate
from benchkit.ops.sliced_layer import Frame, sliced_layer
from benchkit.progress import note

LAYERS = ((3, 8), (8, 3))  # The perceptron's inputs and outputs.
DEPTH, LEVELS, GUIDE_WIDTH = 8, 3, 16
MULTIPLE = 1 << LEVELS  # Of the sides of a look.
STRIDE = 2  # As published.
CELL = 4  # Pixels of the look to a side of a grid's cell.
SAMPLES = 4  # To a side of a thumbnail's pixel. Single ones would let the picture's texture into the grids.
CPU_TILE, GPU_TILE, BAND_VALUES = 384, 1024, 1 << 19


class Block(nn.Module):
    """NAFNet's."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = ChannelNorm(width), ChannelNorm(width)
        self.conv1, self.conv4 = (nn.Conv2d(width, 2 * width, 1) for _ in range(2))
        self.conv2 = nn.Conv2d(2 * width, 2 * width, 3, padding=1, groups=2 * width)
        self.attention, self.conv3, self.conv5 = (nn.Conv2d(width, width, 1) for _ in range(3))
        self.beta, self.gamma = (nn.Parameter(torch.zeros(1, width, 1, 1)) for _ in range(2))

    def forward(self, maps: Tensor) -> Tensor:
        """In inference, bands stay in a CPU's cache and need no temporaries of the map's size."""
        pixels = BAND_VALUES // maps.shape[1]
        local = joined_bands(lambda rows: gate(self.conv2(self.conv1(self.norm1(maps[:, :, rows])))), maps, pixels, 1)
        scales = self.attention(local.mean((2, 3), keepdim=True))

        def finish(rows: slice) -> Tensor:
            band = maps[:, :, rows].addcmul(self.conv3(local[:, :, rows] * scales), self.beta)
            return band.addcmul(self.conv5(gate(self.conv4(self.norm2(band)))), self.gamma)

        return joined_bands(finish, maps, pixels)


class Backbone(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()

        def stage(width: int) -> nn.Module:
            return nn.Sequential(*(Block(width) for _ in range(blocks)))

        widths = [width << level for level in range(LEVELS)]
        self.intro = nn.Conv2d(3, width, 3, padding=1)
        self.encoders = nn.ModuleList(map(stage, widths))
        self.downs = nn.ModuleList(nn.Conv2d(each, 2 * each, 2, stride=2) for each in widths)
        self.middle = stage(width << LEVELS)
        self.ups = nn.ModuleList(nn.Conv2d(2 * each, 4 * each, 1, bias=False) for each in widths[::-1])
        self.decoders = nn.ModuleList(map(stage, widths[::-1]))

    def forward(self, look: Tensor) -> Tensor:
        """(B, 3, h, w) -> (B, width, h, w)."""
        maps, skips = self.intro(look.contiguous(memory_format=torch.channels_last)), []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(maps))
            maps = down(skips[-1])
        maps = self.middle(maps)
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            maps = decoder(F.pixel_shuffle(up(maps), 2) + skips.pop())
        return maps


def _guide(inputs: int, pointwise: bool) -> nn.Module:
    """It gives a depth to each input, and one to the offset."""
    side, widths = (1, [GUIDE_WIDTH]) if pointwise else (3, [GUIDE_WIDTH] * 3)
    convolutions = [nn.Conv2d(a, b, side, padding=side // 2) for a, b in pairwise([inputs, *widths, inputs + 1])]
    return nn.Sequential(*[layer for each in convolutions for layer in (each, nn.ReLU(inplace=True))][:-1])


class Bpam(Model[list[Tensor]]):
    """Its plan is the two grids, each (B, Gy, Gx, inputs + 1, DEPTH, outputs).

    Args:
        thumbnail: the side at which the grid network sees every image. Without it, the grids grow with the image,
            as published.
    """

    tile_margin = None  # `edit` takes whole images, and `edit_fused` makes its own tiles.

    def __init__(
        self,
        width: PositiveInt = 16,
        blocks: PositiveInt = 2,
        stride: PositiveInt = STRIDE,
        pointwise: bool = False,
        identity_start: bool = False,
        thumbnail: Annotated[int, Field(ge=MULTIPLE, le=512, multiple_of=MULTIPLE)] | None = None,
    ) -> None:
        super().__init__()
        if thumbnail and stride != STRIDE:
            raise UsageError("bpam has no stride with a thumbnail; leave out model.stride, or set model.thumbnail=none")
        self.stride, self.thumbnail = stride, thumbnail
        self.most_pixels = None if thumbnail else 26_000_000
        self.reach = 0 if pointwise else 8  # A pixel for each convolution of the guides.
        self.backbone = Backbone(width, blocks)
        self.heads = nn.ModuleList(nn.Conv2d(width, (a + 1) * DEPTH * b, CELL, stride=CELL) for a, b in LAYERS)
        self.guides = nn.ModuleList(_guide(inputs, pointwise) for inputs, _ in LAYERS)
        if identity_start:
            self._start_near_the_identity()

    @torch.no_grad()
    def _start_near_the_identity(self) -> None:
        """Three hidden units carry the colour. The other five begin as random mixes of it, which nothing reads."""
        first, second = torch.eye(4, 8), torch.eye(9, 3)
        first[:3, 3:] = torch.rand(3, 5) - 0.25
        for head, layer in zip(self.heads, (first, second), strict=True):
            weight, bias = head.parameters()
            weight.mul_(0.05)
            bias.copy_(layer.repeat(1, DEPTH).flatten())

    def look(self, image: Tensor) -> Tensor:
        """The thumbnail, or every `stride`th pixel on black up to the size that the backbone takes."""
        if self.thumbnail:
            return F.avg_pool2d(resize(image, (SAMPLES * self.thumbnail,) * 2).nan_to_num(0, 1, 0), SAMPLES)
        sides: list[Any] = [torch.sym_max(side // self.stride, 1) for side in image.shape[2:]]  # Free in an export.
        rows, columns = sides
        kept = to_float(image[:, :, :: self.stride, :: self.stride].narrow(2, 0, rows).narrow(3, 0, columns))
        below, beside = ((side + MULTIPLE - 1) // MULTIPLE * MULTIPLE - side for side in sides)
        return F.pad(kept.nan_to_num(0, 1, 0), (0, beside, 0, below))

    def plan(self, look: Tensor) -> list[Tensor]:
        maps = self.backbone(look)
        grids = (to_float(head(maps)).permute(0, 2, 3, 1).contiguous() for head in self.heads)
        return [grid.unflatten(3, (a + 1, DEPTH, b)) for grid, (a, b) in zip(grids, LAYERS, strict=True)]

    def mix_plans(self, earlier: list[Tensor], plan: list[Tensor], share: float) -> list[Tensor]:
        return [mix_overall(old, grid, share, (1, 2)) for old, grid in zip(earlier, plan, strict=True)]

    def edit(self, plan: list[Tensor], pixels: Tensor, places: Places) -> Tensor:
        return self._through_the_layers(plan, pixels, None)

    def edit_fused(self, plan: list[Tensor], image: Tensor, clamp: bool) -> Tensor:
        out, (height, width) = torch.empty_like(image), image.shape[2:]
        tile = CPU_TILE if image.is_cpu else GPU_TILE
        sides = (spans(length, tile, self.reach, self.reach) for length in (height, width))
        for (rows, own_rows), (columns, own_columns) in product(*sides):
            pixels = to_float(image[:, :, rows, columns]).nan_to_num(0, 1, 0)
            edited = self._through_the_layers(plan, pixels, (rows.start, columns.start, height, width))
            own = (saturate(edited) if clamp else edited)[:, :, own_rows, own_columns]
            out[:, :, rows, columns][:, :, own_rows, own_columns] = from_float(own, out.dtype)
        return out

    def _through_the_layers(self, grids: list[Tensor], maps: Tensor, frame: Frame | None) -> Tensor:
        maps = maps.contiguous(memory_format=torch.channels_last)
        for guide, grid in zip(self.guides, grids, strict=True):
            depths = guide(maps).mul_(2).sigmoid_()  # (1 + tanh) / 2, in less time.
            maps = sliced_layer(maps, depths, grid, frame).relu_()
        return maps


_RENAMED = {
    r"^mlp\.context1\.guide_net": "guides.0",
    r"^mlp\.context2\.guide_net": "guides.1",
    r"^model\.ending\.": "heads.0.",
    r"^model\.ending2\.": "heads.1.",
    r"^model\.middle_blks": "backbone.middle",
    r"^model\.ups\.(\d)\.0": r"backbone.ups.\1",
    r"^model\.(?=intro|encoders|downs|decoders)": "backbone.",
    r"\.sca\.1": ".attention",
}


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for key, tensor in theirs.items():
        if key.startswith("model.ending"):  # Their depths vary fastest, and our outputs.
            tensor = tensor.unflatten(0, (-1, LAYERS["ending2" in key][1], DEPTH)).transpose(1, 2).flatten(0, 2)
            if tensor.ndim == 4:  # They unshuffle a cell's pixels into channels first.
                tensor = tensor.reshape(len(tensor), -1, CELL, CELL)
        for pattern, ours in _RENAMED.items():
            key = re.sub(pattern, ours, key)
        state[key] = tensor
    return state


def release_settings(state: Mapping[str, Tensor], checkpoint: object) -> dict[str, Any]:
    if "guides.0.2.weight" not in state or "guides.0.4.weight" in state:
        return {}
    note("These weights do not state their stride: the default suits lcdp.pth, and the 4K file needs model.stride=8.")
    return {"pointwise": True}
