"""CycleGAN's generator (Zhu, Park, Isola and Efros, ICCV 2017): pix2pix's, with each picture normalised by itself."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn

from benchkit.models.architectures.pix2pix import Generator

MOST_VALUES = 1 << 27  # In one map of features: 1920×1080 at the published width.


class CycleGAN(Generator):
    """Its norms take their statistics from the whole picture, so it cannot be tiled."""

    def __init__(self, width: PositiveInt = 64, blocks: PositiveInt = 9) -> None:
        super().__init__(width, blocks, nn.InstanceNorm2d)
        self.most_pixels = MOST_VALUES // width


def from_release(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Their padding counts as layers. Older files hold running statistics, which nothing reads."""

    def renamed(name: str) -> str:
        if not (found := re.fullmatch(r"model\.(\d+)\.(?:conv_block\.(\d)\.)?(weight|bias)", name)):
            return name
        is_last = len(state.get(f"model.{found[1]}.bias", ())) == 3
        within = "" if found[2] is None else "0." if found[2] == "1" else "3."
        return f"layers.{int(found[1]) - 1 - is_last}.{within}{found[3]}"

    unread = r"model\.\d+\.(conv_block\.\d\.)?(running_mean|running_var|num_batches_tracked)"
    return {renamed(name): each for name, each in state.items() if not re.fullmatch(unread, name)}


def release_settings(state: Mapping[str, Tensor], checkpoint: object) -> dict[str, Any]:
    blocks = sum(name.endswith(".0.weight") and name.count(".") == 3 for name in state)
    return {"width": len(state["layers.0.weight"]), "blocks": blocks} if blocks and "layers.0.weight" in state else {}
