"""The demo's dataset: crops of the photos that ship with scikit-image. Inputs are too dark, targets graded."""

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
CROPS = {"astronaut": 64, "stereo_motorcycle": 96, "immunohistochemistry": 32, "chelsea": 6, "coffee": 6, "rocket": 6}
TEST_PHOTOS = ("chelsea", "coffee", "rocket")
EXPOSURES = (-0.7, -0.2)  # Of the slider, which moves two stops.
SEED = 0


def _crop(photo: Tensor, rng: np.random.Generator) -> Tensor:
    """A 4:3 window, at least 70% as wide as the widest that fits."""
    _, photo_height, photo_width = photo.shape
    width = int(rng.uniform(0.7, 1) * min(photo_width, photo_height * 4 / 3))
    height = width * 3 // 4
    top, left = rng.integers(photo_height - height + 1), rng.integers(photo_width - width + 1)
    return photo[:, top : top + height, left : left + width]


def _graded(image: Tensor) -> Tensor:
    """A film look: firm contrast, vivid colours, shadows lifted towards teal, and warm highlights held back."""
    image = adjust(image, "vibrance", 0.4).clamp(0, 1)
    image = image.lerp(image * image * (3 - 2 * image), 0.5)
    shadow, highlight = torch.tensor([[0.02, 0.12, 0.16], [1.0, 0.92, 0.80]])[..., None, None]
    return shadow + image * (highlight - shadow)


def _photo(name: str) -> Tensor:
    found = getattr(skimage.data, name)()
    return to_float(torch.tensor(found[0] if isinstance(found, tuple) else found).permute(2, 0, 1))


def _convert(before: Tensor, after: Tensor) -> ConvertedPair:
    return ConvertedPair({"input": as_png(before, "srgb"), "target": as_png(after, "srgb")})


def prepare_demo() -> Dataset:
    rng, pending = np.random.default_rng(SEED), []
    for photo, count in CROPS.items():
        pixels, split = _photo(photo), "test" if photo in TEST_PHOTOS else "train"
        for index in range(count):
            crop = _crop(pixels, rng)
            both = [
                from_float(each, torch.uint8)
                for each in (adjust(crop, "exposure", rng.uniform(*EXPOSURES)), _graded(crop))
            ]
            name, identity = f"{photo}-{index:02}", [*map(pixel_digest, both)]
            convert = partial(_convert, *both)
            pending.append(PendingPair(name, split, identity, convert, crop.numel(), facts={"crop_of": photo}))
    with staging(NAME, overwrite=NAME in prepared_names() and open_dataset(NAME).manifest.synthetic) as stage:
        done, _ = convert_all(stage, sorted(pending, key=lambda pair: pair.name))
        return finish(
            stage,
            input=InputKind(),
            synthetic=True,
            sources={photo: f"skimage.data.{photo}" for photo in CROPS},
            settings={"seed": SEED, "exposures": EXPOSURES},
            splits=split_pairs(stage, done),
        )
