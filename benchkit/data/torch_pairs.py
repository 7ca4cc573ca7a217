"""A prepared dataset as PyTorch's `Dataset`, for a training loop of the user's own."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchkit.data.dataset import Pair, open_dataset
from benchkit.data.stored_pictures import read_in_any_process
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.imaging.input_kind import InputKind


class Pairs(torch.utils.data.Dataset[tuple[Tensor, ...]]):
    """Items are (input, target), float (3, H, W) in [0, 1]. The target is sRGB, and the input is of `input_kind`."""

    def __init__(
        self,
        folder: Path,
        pairs: Sequence[Pair],
        input_kind: InputKind,
        patch: int | None,
        is_random: bool,
        masks: bool = False,
    ) -> None:
        self.names, self.input_kind = [pair.name for pair in pairs], input_kind
        self._folder, self._pairs, self._patch, self._is_random = folder, pairs, patch, is_random
        self._masks = masks

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        pair = self._pairs[index]
        files = [file for role, file in pair.files().items() if role != "mask" or self._masks]
        pictures = [np.atleast_3d(read_in_any_process(self._folder, file)) for file in files]
        window = self._window(pair.name, *pictures[0].shape[:2])
        return tuple(_as_floats(picture[window]) for picture in pictures)

    def _window(self, name: str, height: int, width: int) -> tuple[slice, ...]:
        if (patch := self._patch) is None:
            return ()
        if patch > min(height, width):
            raise BenchkitError(f"{name} is {width}×{height}, too small for patch={patch}; ask for a smaller patch")
        # PyTorch's generator is the one that a DataLoader seeds anew for each worker and epoch.
        spare = height - patch, width - patch
        starts = (int(torch.randint(each + 1, ())) if self._is_random else each // 2 for each in spare)
        return tuple(slice(start, start + patch) for start in starts)


def _as_floats(samples: np.ndarray) -> Tensor:
    floats = samples.transpose(2, 0, 1).astype(np.float32, order="C")
    return torch.from_numpy(floats).div_(np.iinfo(samples.dtype).max)


def torch_dataset(name: str, split: str = "train", patch: int | None = None, masks: bool = False) -> Pairs:
    """The pairs of a prepared dataset, as (input, target), float (3, H, W).

    Args:
        split: "train", "val" or "test", which have no pair in common: "val" is the tenth of the training pairs that
            `--split val` scores. "train+val" is all that `benchkit run` trains on.
        patch: the side of a square to cut from both: at random for training, and in the middle of "val" and "test".
        masks: whether items end with the pair's mask, (1, H, W): 1 on people and 0 elsewhere.
    """
    if split not in (splits := ("train", "val", "test", "train+val")):
        raise unknown("split", str(split), splits)
    if patch is not None and (isinstance(patch, bool) or not isinstance(patch, Integral) or patch < 1):
        raise UsageError(f"patch={patch!r} is not a side in pixels; pass a whole number from 1, or leave it out")
    dataset = open_dataset(name)
    if dataset.manifest.unpaired:
        raise BenchkitError(f"{name!r} has no pairs; read its two folders with benchkit.load_dataset")
    if masks and not dataset.manifest.has_masks:
        raise BenchkitError(f"{name!r} has no masks; prepare it with --mask DIR, or leave out masks=True")
    is_training = split.startswith("train")
    trained, scored = dataset.divide("val" if split in ("train", "val") else "test")
    if not (pairs := trained if is_training else scored):
        raise BenchkitError(f"{name!r} has no {split} pairs; choose another split, or prepare it with more pairs")
    return Pairs(dataset.folder, pairs, dataset.manifest.input, patch, is_training, masks)
