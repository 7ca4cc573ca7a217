"""The demo's dataset: crops of the photos that ship with scikit-image, spoiled on purpose."""

import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import torch
from torch import Tensor

from benchkit.data.dataset import Dataset, open_dataset, prepared_names
from benchkit.data.pairing import pair_folders
from benchkit.data.prepare.folders import write_dataset
from benchkit.imaging.files import write_png
from benchkit.imaging.sliders import adjust
from benchkit.ops import from_float, to_float

NAME = "demo-synthetic"
CROPS = {"astronaut": 64, "chelsea": 64, "rocket": 64, "coffee": 16}
TEST_PHOTO = "coffee"
FAULTS = {
    "vibrance": (-0.8, 0.0),
    "white_balance": (-0.4, 0.4),
    "black_clipping": (-0.8, 0.0),
    "exposure": (-1.0, -0.3),
}
SEED = 0


def _crop(photo: Tensor, rng: np.random.Generator) -> Tensor:
    """A 4:3 window, at least 70% as wide as the widest that fits."""
    _, photo_height, photo_width = photo.shape
    width = int(rng.uniform(0.7, 1) * min(photo_width, photo_height * 4 / 3))
    height = width * 3 // 4
    top, left = rng.integers(photo_height - height + 1), rng.integers(photo_width - width + 1)
    return photo[:, top : top + height, left : left + width]


def _spoil(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    image = to_float(pixels)
    for slider, limits in FAULTS.items():
        image = adjust(image, slider, rng.uniform(*limits))
    return from_float(image, torch.uint8)


def prepare_demo() -> Dataset:
    rng = np.random.default_rng(SEED)
    with tempfile.TemporaryDirectory() as temporary:
        inputs, targets = Path(temporary, "input"), Path(temporary, "target")
        for photo, count in CROPS.items():
            pixels = torch.tensor(getattr(skimage.data, photo)()).permute(2, 0, 1)
            for index in range(count):
                target = _crop(pixels, rng)
                write_png(targets / f"{photo}-{index:02}.png", target)
                write_png(inputs / f"{photo}-{index:02}.png", _spoil(target, rng))
        files = pair_folders(inputs, targets)
        return write_dataset(
            NAME,
            files,
            test={pair.name for pair in files if pair.name.startswith(TEST_PHOTO)},
            sources={photo: f"skimage.data.{photo}" for photo in CROPS},
            settings={"seed": SEED, "faults": FAULTS},
            synthetic=True,
            overwrite=NAME in prepared_names() and open_dataset(NAME).manifest.synthetic,
        )
