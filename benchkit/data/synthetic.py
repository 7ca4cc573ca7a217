"""The demo's dataset: crops of the photos that ship with scikit-image, spoiled on purpose."""

from functools import partial

import numpy as np
import skimage.data
import torch
from torch import Tensor

from benchkit.data.dataset import Dataset, open_dataset, prepared_names
from benchkit.data.prepare.staging import convert_all, staging
from benchkit.data.prepare.writing import finish, split_pairs
from benchkit.data.sources.pairs import ConvertedPair, PendingPair
from benchkit.data.stored_pictures import DEMO, as_png, pixel_digest
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.sliders import adjust
from benchkit.ops import from_float, to_float

NAME = DEMO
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


def _convert(before: Tensor, after: Tensor) -> ConvertedPair:
    return ConvertedPair({"input": as_png(before, "srgb"), "target": as_png(after, "srgb")})


def prepare_demo() -> Dataset:
    rng, pending = np.random.default_rng(SEED), []
    for photo, count in CROPS.items():
        pixels = torch.tensor(getattr(skimage.data, photo)()).permute(2, 0, 1)
        for index in range(count):
            target = _crop(pixels, rng)
            both, split = (_spoil(target, rng), target), "test" if photo == TEST_PHOTO else "train"
            name, identity = f"{photo}-{index:02}", [*map(pixel_digest, both)]
            convert = partial(_convert, *both)
            pending.append(PendingPair(name, split, identity, convert, target.numel(), facts={"crop_of": photo}))
    with staging(NAME, overwrite=NAME in prepared_names() and open_dataset(NAME).manifest.synthetic) as stage:
        done, _ = convert_all(stage, sorted(pending, key=lambda pair: pair.name))
        return finish(
            stage,
            input=InputKind(),
            synthetic=True,
            sources={photo: f"skimage.data.{photo}" for photo in CROPS},
            settings={"seed": SEED, "faults": FAULTS},
            splits=split_pairs(stage, done),
        )
