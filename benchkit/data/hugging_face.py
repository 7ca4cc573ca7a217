"""A prepared dataset as Hugging Face's `DatasetDict`."""

from functools import partial
from pathlib import Path
from typing import Any

import datasets
from benchkit.data.dataset import open_dataset
from benchkit.data.stored_pictures import File, read_picture

_PICTURE_COLUMNS = {"input_file_name": "input", "target_file_name": "target", "file_name": "image"}


def load_dataset(name: str) -> datasets.DatasetDict:
    """A prepared dataset. `input` and `target` are read on access, as (H, W, 3) arrays of uint8 or uint16.

    Hugging Face's own `Image` feature would reduce 16 bits to 8, so the columns hold paths and a transform reads them.
    """
    folder, manifest = open_dataset(name)
    read = partial(_read_pictures, folder, {str(folder / file.path): file for file in manifest.files()})
    splits = datasets.DatasetDict()
    for split in manifest.splits:
        if rows := [_with_paths(row, folder / split) for row in manifest.metadata_rows(split)]:
            splits[split] = datasets.Dataset.from_list(rows).with_transform(read)
    return splits


def _with_paths(row: dict[str, str], folder: Path) -> dict[str, str]:
    paths = {key: str(folder / name) for key, name in row.items() if key in _PICTURE_COLUMNS}
    return {_PICTURE_COLUMNS.get(key, key): value for key, value in (row | paths).items()}


def _read_pictures(folder: Path, files: dict[str, File], batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
    def read(cell: Any) -> Any:
        # `map` may have put arrays in place of the paths.
        return read_picture(folder, files[cell]).permute(1, 2, 0).numpy() if isinstance(cell, str) else cell

    return batch | {column: [*map(read, batch[column])] for column in _PICTURE_COLUMNS.values() if column in batch}
