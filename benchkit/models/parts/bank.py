"""Tables that are blended for each photo from a learned basis."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from benchkit.models.contract import Model, Plan
from benchkit.models.parts.backbone import Pooled, feature_extractor, predict
from benchkit.ops import to_float

GENTLE_GAIN = 0.1


def precise_product(left: Tensor, right: Tensor) -> Tensor:
    """Of matrices, in at least 32 bits. A table of half precision would band."""
    with torch.autocast("cpu" if left.is_meta else left.device.type, enabled=False):  # Meta has no autocast.
        return to_float(left) @ to_float(right)


class Bank(nn.Module):
    """The basis is `start` and zeros, and the weights start about 1: within a tenth as much if `gentle`."""

    def __init__(self, inputs: int, rank: int, start: Tensor, gentle: bool, bias: bool = True) -> None:
        super().__init__()
        self.head = nn.Linear(inputs, rank)
        self.head.weight.data *= GENTLE_GAIN if gentle else 1
        nn.init.ones_(self.head.bias)
        self.basis = nn.Parameter(torch.cat([start[None], start.new_zeros(rank - 1, *start.shape)]))
        self.bias = nn.Parameter(torch.zeros(start.shape)) if bias else None

    def forward(self, code: Tensor) -> tuple[Tensor, Tensor]:
        """(B, inputs) -> the weights, (B, rank), and the table, (B, *start.shape)."""
        weights = self.head(code)
        table = precise_product(weights, self.basis.flatten(1)).unflatten(1, self.basis.shape[1:])
        return weights, table if self.bias is None else table + self.bias


class Banked(Model[Plan]):
    """A model whose plan comes from a code of 32·width values, and has its LUT's `weights`."""

    is_global = True
    is_quick = True

    def __init__(self, width: int, pool: nn.AvgPool2d, normalise: bool, pooled: Pooled) -> None:
        super().__init__()
        self.pooled, self.side, self.code_length = pooled, pooled or self.side, 32 * width
        self.features, self.pool = feature_extractor(4, 0.5, normalise, width), pool

    def code(self, look: Tensor) -> Tensor:
        return predict(self.features, self.pool, look, bool(self.pooled))

    def basis_weights(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) -> (B, rank)."""
        return self.plan_for(image).weights  # type: ignore[attr-defined]


def from_banks(theirs: Mapping[str, Tensor], banks: Mapping[str, tuple[str, tuple[int, ...]]]) -> dict[str, Tensor]:
    """The authors' backbone and banks under our names. `banks` has our name and a table's shape for each of theirs."""
    state = {}
    for key, tensor in theirs.items():
        if match := re.fullmatch(r"backbone\.(\d)\.(\d)\.(\w+)", key):
            key = f"features.{3 * int(match[1]) + int(match[2])}.{match[3]}"
        elif match := re.fullmatch(r"backbone\.model\.(\d+)\.(\w+)", key):
            key = f"features.{int(match[1]) - 1}.{match[2]}"  # Their layer 0 is the resize.
        elif (match := re.fullmatch(r"(\w+)\.(weights_generator|basis_\w+_bank)\.(\w+)", key)) and match[1] in banks:
            name, shape = banks[match[1]]
            if match[2] == "weights_generator":
                key = f"{name}.head.{match[3]}"
            else:
                key = f"{name}.{'basis' if match[3] == 'weight' else match[3]}"
                tensor = tensor.t().unflatten(-1, shape).contiguous()
        state[key] = tensor
    return state
