"""LLF-LUT's predictor: a U-shaped transformer whose attention stays within windows of 4×4 pixels."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.ops.pieces import joined_bands

WINDOW = 4
HEADS = (2, 4, 8, 16)  # At each scale.
LEAST_SIDE, SIDE_MULTIPLE = 32, 8
REACH = 96  # No result depends on padding that is further than this from the picture.
HEAD_SIDE = 8
BAND = 1 << 13  # Pixels at a time, whose maps stay in a CPU's cache.


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer


class Attention(nn.Module):
    """With `fourier`, the same weights also attend among each window's frequencies."""

    offsets: Tensor
    transform: Tensor
    inverse: Tensor

    def __init__(self, width: int, heads: int, fourier: bool = False) -> None:
        super().__init__()
        self.heads, self.fourier = heads, fourier
        self.q, self.kv, self.proj = _linear(width, width), _linear(width, 2 * width), _linear(width, width)
        span, tokens = 2 * WINDOW - 1, torch.arange(WINDOW**2)
        self.position_bias = nn.Parameter(0.02 * torch.randn(span**2, heads))
        places = tokens // WINDOW * span + tokens % WINDOW
        self.register_buffer("offsets", places[:, None] - places + span**2 // 2, persistent=False)
        if fourier:
            waves = torch.fft.rfft(torch.eye(WINDOW**2), dim=0, norm="ortho")
            alone = torch.eye(len(waves))
            inverse = torch.fft.irfft(torch.cat([alone, 1j * alone], dim=1), dim=0, norm="ortho")
            self.register_buffer("transform", torch.cat([waves.real, waves.imag]), persistent=False)
            self.register_buffer("inverse", inverse.contiguous(), persistent=False)

    def forward(self, asking: Tensor, asked: Tensor | None = None) -> Tensor:
        """(B, H, W, C) -> the same. The zeros that fill the last windows take part."""
        batch, height, width, channels = asking.shape
        down, across = ((side + WINDOW - 1) // WINDOW for side in (height, width))

        def windows(maps: Tensor) -> Tensor:
            maps = F.pad(maps, (0, 0, 0, across * WINDOW - width, 0, down * WINDOW - height))
            maps = maps.reshape(batch * down, WINDOW, across, WINDOW, channels).transpose(1, 2)
            return maps.reshape(-1, WINDOW**2, channels)

        tokens, bias = windows(asking), self.position_bias[self.offsets].permute(2, 0, 1)
        found = self._attend(tokens, tokens if asked is None else windows(asked), bias)
        if self.fourier:
            spectrum = self.transform @ tokens
            found = found + self.inverse @ self._attend(spectrum, spectrum, None)
        maps = self.proj(found).reshape(batch * down, across, WINDOW, WINDOW, channels).transpose(1, 2)
        return maps.reshape(batch, down * WINDOW, across * WINDOW, channels).narrow(1, 0, height).narrow(2, 0, width)

    def _attend(self, asking: Tensor, asked: Tensor, bias: Tensor | None) -> Tensor:
        parts = self.q(asking), *self.kv(asked).chunk(2, dim=2)
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        logits = (q * q.shape[3] ** -0.5) @ k.mT
        return ((logits if bias is None else logits + bias).softmax(3) @ v).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """A decoder's block also attends to a skip. In training, each image leaves out a branch with the chance `drop`."""

    def __init__(self, width: int, heads: int, drop: float, decodes: bool) -> None:
        super().__init__()
        self.drop = drop
        self.norm, self.attention = nn.LayerNorm(width), Attention(width, heads, fourier=not decodes)
        if decodes:
            self.cross_norm, self.skip_norm = nn.LayerNorm(width), nn.LayerNorm(width)
            self.cross = Attention(width, heads)
        self.mlp = nn.Sequential(nn.LayerNorm(width), _linear(width, 2 * width), nn.GELU(), _linear(2 * width, width))

    def forward(self, maps: Tensor, skip: Tensor | None = None) -> Tensor:
        """(B, C, H, W) -> the same."""
        return joined_bands(partial(self._band, maps, skip), maps, BAND, multiple=WINDOW)

    def _band(self, maps: Tensor, skip: Tensor | None, rows: slice) -> Tensor:
        tokens = maps[:, :, rows].permute(0, 2, 3, 1)
        tokens = self._add(tokens, self.attention(self.norm(tokens)))
        if skip is not None:
            asked = self.skip_norm(skip[:, :, rows].permute(0, 2, 3, 1))
            tokens = self._add(tokens, self.cross(self.cross_norm(tokens), asked))
        return self._add(tokens, self.mlp(tokens)).permute(0, 3, 1, 2)

    def _add(self, tokens: Tensor, branch: Tensor) -> Tensor:
        if self.training and self.drop:
            return torch.addcmul(tokens, branch, F.dropout(branch.new_ones(len(branch), 1, 1, 1), self.drop))
        return tokens + branch


class WindowTransformer(nn.Module):
    """(B, 3, h, w) -> `count` weights, (B, count), and a map of three times as many, (B, 3·count, h, w).

    If `pooled`, the weights come from each feature's mean, and h and w must be multiples of 8.
    `drop` is that of the deepest blocks.
    """

    def __init__(self, width: int, count: int, pooled: bool, drop: float) -> None:
        super().__init__()
        self.pooled = pooled
        scales = [(heads, drop * scale / (len(HEADS) - 1)) for scale, heads in enumerate(HEADS)]
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.encoders = nn.ModuleList(Block(width, *scale, decodes=False) for scale in scales)
        self.downs = nn.ModuleList(nn.Conv2d(width, width, 4, stride=2, padding=1) for _ in scales[1:])
        self.head = _linear(width * (1 if pooled else HEAD_SIDE**2), count)
        self.decoders = nn.ModuleList(Block(width, *scale, decodes=True) for scale in scales[::-1])
        self.ups = nn.ModuleList(nn.ConvTranspose2d(width, width, 2, stride=2) for _ in scales[1:])
        self.widen, self.last = nn.Conv2d(width, 2 * width, 3, padding=1), nn.Conv2d(2 * width, 3 * count, 3, padding=1)

    def forward(self, look: Tensor) -> tuple[Tensor, Tensor]:
        height, width = look.shape[2:]
        maps = F.leaky_relu_(self.stem(look.contiguous(memory_format=torch.channels_last)), 0.01)
        if not self.pooled:
            maps = F.pad(maps, (0, padded_side(width, height) - width, 0, padded_side(height, width) - height))
        skips = [self.encoders[0](maps)]
        for down, encoder in zip(self.downs, self.encoders[1:], strict=True):
            skips.append(encoder(down(skips[-1])))
        weights = self.head(skips[-1].mean((2, 3)) if self.pooled else corner(skips[-1]).flatten(1))
        maps = self.decoders[0](skips[-1], skips.pop())
        for up, decoder in zip(self.ups, self.decoders[1:], strict=True):
            maps = decoder(up(maps), skips.pop())
        maps = maps.narrow(2, 0, height).narrow(3, 0, width)
        return weights, joined_bands(lambda rows: self.last(self.widen(maps[:, :, rows])), maps, 4 * BAND, margin=2)


def padded_side(side: int, other: int) -> int:
    """Both sides grow by one factor until the shorter is LEAST_SIDE, and then to multiples of 8."""
    short = min(side, other, LEAST_SIDE)
    scaled = min((2 * LEAST_SIDE * side + short) // (2 * short), side + REACH)
    return (scaled + SIDE_MULTIPLE - 1) // SIDE_MULTIPLE * SIDE_MULTIPLE


def corner(maps: Tensor) -> Tensor:
    """The first 8×8 of (B, C, h, w). A smaller map goes on in a mirror or, if either side is 4, as zeros."""
    maps = maps[:, :, :HEAD_SIDE, :HEAD_SIDE]
    height, width = maps.shape[2:]
    mode = "reflect" if min(height, width) > HEAD_SIDE // 2 else "constant"
    return F.pad(maps, (0, HEAD_SIDE - width, 0, HEAD_SIDE - height), mode)
