"""Camera raw files, developed by LibRaw."""

import io
import math
import operator
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np
import rawpy
import tifffile
import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import from_linear
from benchkit.imaging.opcodes import GAIN_MAP, MAP_POLYNOMIAL, NAMES, apply_gain_map, read_opcodes
from benchkit.imaging.opened import check_pixels
from benchkit.ops import from_float
from benchkit.progress import note

# Cameras expose to spare the highlights, and count on the developer to lift the rest by about this many stops.
LIFT = 1.0
CONTRAST, MID_GREY = 1.3, 0.18
_LOSSY = 34892  # A DNG's compression.
_OPCODE_LISTS = ("OpcodeList1", "OpcodeList2", "OpcodeList3")
_WANTED_TAGS = (
    *("ActiveArea", "BaselineExposure", "Compression", "DefaultCropOrigin", "DefaultCropSize"),
    *("Model", "UniqueCameraModel", *_OPCODE_LISTS),
)

Output = Literal["srgb", "xyz"]
Tags = dict[str, Any]


def develop(data: bytes, source: Path, output: Output = "srgb", shading: Tensor | None = None) -> Tensor:
    """(3, H, W) uint16: upright, cropped as the file asks, with the white balance of the shot.

    Brightness never adapts to the picture, so a dark photo stays dark. `srgb` gets a fixed tone curve, and `xyz` is
    rawpy's XYZ with its default BT.709 curve.
    `shading` (4, h, w) holds gains across the sensor for red, the greens of red and of blue rows, and blue.
    It takes the place of a DNG's own gain maps.
    """
    tags = read_tags(io.BytesIO(data))
    damaged = BenchkitError(
        f"{source} is truncated, damaged or not a raw file that LibRaw knows; "
        "if the camera's own software opens it, export a TIFF from that"
    )
    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            sizes = raw.sizes
            check_pixels(sizes.raw_width, sizes.raw_height, source)
            if tags.get("end", 0) > len(data):  # LibRaw would print a line of its own.
                raise damaged
            if shading is not None:
                _correct_shading(raw, shading, source)
            _follow_opcodes(raw, tags, source, is_shaded=shading is not None)
            pixels = raw.postprocess(
                use_camera_wb=True,
                no_auto_bright=True,
                adjust_maximum_thr=0,  # Or the brightest pixel would set the exposure.
                user_flip=0,
                output_bps=16,
                output_color=rawpy.ColorSpace.XYZ if output == "xyz" else rawpy.ColorSpace.sRGB,
                gamma=None if output == "xyz" else (1, 1),
            )
    except rawpy.LibRawError:
        raise damaged from None
    pixels = _upright(_default_crop(pixels, sizes, tags), sizes.flip)
    if output == "srgb":
        [baseline] = tags.get("BaselineExposure", [0])
        pixels = from_float(tone_curve(torch.linspace(0, 1, 65536), baseline), torch.uint16).numpy()[pixels]
    if pixels.shape[2] == 1:  # A monochrome sensor.
        pixels = pixels.repeat(3, axis=2)
    return torch.from_numpy(pixels.copy()).permute(2, 0, 1)


class Sensor(NamedTuple):
    pixels: int = 0
    is_turned: bool = False


def sensor_of(data: bytes) -> Sensor:
    """As LibRaw finds from the headers, with no pixels if it sees no raw file."""
    with suppress(rawpy.LibRawError), rawpy.RawPy() as raw:
        raw.open_buffer(io.BytesIO(data))
        return Sensor(raw.sizes.raw_width * raw.sizes.raw_height, raw.sizes.flip > 0)
    return Sensor()


def read_tags(file: IO[bytes]) -> Tags:
    """A DNG's own tags and those of its raw picture, whose last byte is at `end`. Other raw files may have none."""
    tags: Tags = {}
    with suppress(ValueError, IndexError, struct.error), tifffile.TiffFile(file, name="raw") as tiff:
        first = tiff.pages.first
        for page in (first, *(page.aspage() for page in first.pages or () if page)):
            if page is first or page.subfiletype == 0:
                tags |= {tag.name: _value(tag) for tag in page.tags if tag.name in _WANTED_TAGS}
                if "DNGVersion" in first.tags:
                    tags["end"] = max(map(operator.add, page.dataoffsets, page.databytecounts), default=0)
    return tags


def _value(tag: tifffile.TiffTag) -> Any:
    if tag.dtype in (tifffile.DATATYPE.RATIONAL, tifffile.DATATYPE.SRATIONAL):
        return [above / (below or 1) for above, below in np.reshape(tag.value, (-1, 2)).tolist()]
    return tag.value


def _default_crop(pixels: np.ndarray, sizes: Any, tags: Tags) -> np.ndarray:
    """Trim the border that the maker means to be hidden. LibRaw's reading of a DNG's can be a pixel off."""
    if pixels.shape[:2] != (sizes.height, sizes.width):  # Diagonal or oblong photosites have been resampled.
        return pixels
    left, top, width, height = sizes.crop_left_margin, sizes.crop_top_margin, sizes.crop_width, sizes.crop_height
    if "DefaultCropSize" in tags:
        area_top, area_left, *_ = tags.get("ActiveArea", [0, 0])
        left, top = np.add(tags.get("DefaultCropOrigin", [0, 0]), (area_left, area_top))
        width, height = tags["DefaultCropSize"]
    left, top = max(0, round(left) - sizes.left_margin), max(0, round(top) - sizes.top_margin)
    cropped = pixels[top : top + round(height), left : left + round(width)]
    return cropped if cropped.size else pixels


def _upright(pixels: np.ndarray, flip: int) -> np.ndarray:
    """The bits of LibRaw's `flip` mirror the columns, mirror the rows, and then transpose."""
    pixels = pixels[:: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]
    return pixels.swapaxes(0, 1) if flip & 4 else pixels


def tone_curve(light: Tensor, baseline: float = 0.0) -> Tensor:
    """Linear light -> sRGB: an S, straight in log-odds, that lifts the mid-tones and leaves black and white alone."""
    lifted, pivot = light.logit() + (LIFT + baseline) * math.log(2), math.log(MID_GREY / (1 - MID_GREY))
    return from_linear((pivot + CONTRAST * (lifted - pivot)).sigmoid(), "srgb")


def _correct_shading(raw: rawpy.RawPy, shading: Tensor, source: Path) -> None:
    pattern = raw.raw_pattern
    if pattern is None or pattern.shape != (2, 2):
        raise BenchkitError(f"{source} is not a Bayer mosaic, so its shading map does not apply; replace it")
    pattern = raw.raw_colors_visible[:2, :2]
    [[red_row, red_column]] = np.argwhere(pattern == 0)
    for row, column in np.ndindex(2, 2):
        plane, black = raw.raw_image_visible[row::2, column::2], raw.black_level_per_channel[pattern[row, column]]
        grid = shading[2 * int(row != red_row) + int(column != red_column)]
        gain = F.interpolate(grid[None, None], plane.shape, mode="bilinear", align_corners=True)[0, 0].numpy()
        plane[:] = ((plane.astype(np.float32) - black) * gain + black).round().clip(0, raw.white_level)


def _follow_opcodes(raw: rawpy.RawPy, tags: Tags, source: Path, is_shaded: bool) -> None:
    """LibRaw does none but the curves of a lossy DNG. We add the gain maps that come before demosaicing."""
    skipped = set()
    try:
        for name in _OPCODE_LISTS:
            for number, body in read_opcodes(bytes(tags.get(name, b""))):
                if (name, number) == ("OpcodeList2", GAIN_MAP):
                    if not is_shaded:
                        apply_gain_map(body, *_active_area(raw, tags), raw.white_level)
                elif (name, number, tags.get("Compression")) != ("OpcodeList2", MAP_POLYNOMIAL, _LOSSY):
                    skipped.add(NAMES.get(number, f"opcode {number}"))
    except ValueError as error:
        raise BenchkitError(f"{source} has a damaged {name} ({error}); replace it with a good copy") from None
    if skipped:
        note(f"{source} asks for corrections that are not applied: {', '.join(sorted(skipped))}.")


def _active_area(raw: rawpy.RawPy, tags: Tags) -> tuple[np.ndarray, np.ndarray]:
    """LibRaw's own samples (H, W, planes), and the black level of each."""
    samples, levels = np.atleast_3d(raw.raw_image), np.array(raw.black_level_per_channel, np.uint16)
    blacks = levels[raw.raw_colors][..., None] if raw.raw_image.ndim == 2 else levels[: samples.shape[2]]
    top, left, bottom, right = tags.get("ActiveArea", (0, 0, None, None))
    return samples[top:bottom, left:right], np.broadcast_to(blacks, samples.shape)[top:bottom, left:right]
