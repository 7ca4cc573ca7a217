"""A prepared dataset as Hugging Face's `DatasetDict`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE

import datasets
from benchkit.data.dataset import open_dataset
from benchkit.data.stored_pictures import File, changed, is_intact, read_in_any_process
from benchkit.threads import map_ahead

_PICTURE_COLUMNS = {
    "input_file_name": "input",
    "target_file_name": "target",
    "mask_file_name": "mask",
    "file_name": "image",
}
_PLAIN_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP")


def load_dataset(name: str) -> datasets.DatasetDict:
    """A prepared dataset. `input` and `target` are read on access, as (H, W, 3) arrays of uint8 or uint16.

    Any `mask` is (H, W) uint8.

    Pictures of 8 bits have Hugging Face's `Image` feature. It would reduce 16 bits to 8, so a dataset with any such
    picture holds paths, and a transform reads them.
    """
    folder, manifest, _ = open_dataset(name)
    files = {str(folder / file.path): file for file in manifest.files()}
    has_8_bits = all(_pillow_reads_exactly(path) for path, file in files.items() if file.role != "mask")
    if has_8_bits:  # The feature checks nothing as it reads.
        for file, is_sound in zip(files.values(), map_ahead(partial(is_intact, folder), files.values()), strict=True):
            if not is_sound:
                raise changed(folder, file)
    splits = datasets.DatasetDict()
    for split in manifest.splits:
        if rows := [_with_paths(row, folder / split) for row in manifest.metadata_rows(split)]:
            table = datasets.Dataset.from_list(rows)
            for column in rows[0].keys() & _PICTURE_COLUMNS.values() if has_8_bits else ():
                table = table.cast_column(column, datasets.Image())
            splits[split] = table
    return splits.with_format("numpy") if has_8_bits else splits.with_transform(partial(_read_pictures, folder, files))


def _pillow_reads_exactly(path: str) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(path, formats=_PLAIN_FORMATS) as image:
        is_deep = ";16" in str(image.tile) or max(getattr(image, "tag_v2", {}).get(BITSPERSAMPLE, [8])) > 8
        return image.mode == "RGB" and not is_deep
    return False


def _with_paths(row: dict[str, str], folder: Path) -> dict[str, str]:
    paths = {key: str(folder / name) for key, name in row.items() if key in _PICTURE_COLUMNS}
    return {_PICTURE_COLUMNS.get(key, key): value for key, value in (row | paths).items()}


def _read_pictures(folder: Path, files: dict[str, File], batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
    def read(cell: Any) -> Any:
        # `map` may have put arrays in place of the paths.
        return read_in_any_process(folder, files[cell]) if isinstance(cell, str) else cell

    return batch | {column: [*map(read, batch[column])] for column in _PICTURE_COLUMNS.values() if column in batch}
