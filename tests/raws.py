"""DNG files made from pictures, so that tests know what they should develop into."""

import io
import struct

import numpy as np
import tifffile
import torch

from benchkit.imaging.matrices import matrix

BLACK, WHITE = 256, 16383


def _ratios(values):
    return [part for value in values for part in (round(value * 10_000), 10_000)]


def dng(light, border=(0, 0, 0, 0), orientation=1, model="Test", baseline=0.0, more_tags=(), thumbnail=False):
    """A Bayer mosaic of linear sRGB (3, H, W), inside a border (left, top, right, bottom) that DefaultCrop hides."""
    _, height, width = light.shape
    red, green, blue = torch.nn.functional.pad(light, (border[0], border[2], border[1], border[3]), "replicate")
    mosaic = green.clone()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = red[::2, ::2] / 2, blue[1::2, 1::2] / 1.25
    tags = [
        (271, "s", 0, "Maker"),
        (272, "s", 0, model),
        (274, "H", 1, orientation),
        (33421, "H", 2, (2, 2)),  # CFARepeatPatternDim
        (33422, "B", 4, (0, 1, 1, 2)),  # CFAPattern
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50714, "H", 1, BLACK),
        (50717, "H", 1, WHITE),
        (50719, "2I", 2, _ratios(border[:2])),  # DefaultCropOrigin
        (50720, "I", 2, (width, height)),  # DefaultCropSize
        (50721, "2i", 9, _ratios(matrix("xyz", "srgb").flatten().tolist())),  # ColorMatrix1
        (50728, "2I", 3, _ratios((0.5, 1, 0.8))),  # AsShotNeutral
        (50730, "2i", 1, _ratios([baseline])),  # BaselineExposure
        (50778, "H", 1, 21),  # CalibrationIlluminant1: D65
    ]
    samples = (mosaic * (WHITE - BLACK) + BLACK).round().numpy().astype(np.uint16)
    tags += more_tags
    if thumbnail:
        return behind_a_thumbnail(samples, "cfa", tags)
    tifffile.imwrite(file := io.BytesIO(), samples, photometric="cfa", extratags=tags, metadata=None)
    return file.getvalue()


def behind_a_thumbnail(samples, photometric, tags, is_marked=True):
    """The layout of most raw files: a small first picture, and the real one in a directory below it."""
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        small = np.zeros((8, 12, 3), np.uint8)
        writer.write(small, subfiletype=int(is_marked), subifds=1, extratags=tags, metadata=None)
        writer.write(samples, photometric=photometric, extratags=tags, metadata=None)
    return file.getvalue()


def opcode_list(*opcodes):
    """Each is a number and a body."""
    parts = [struct.pack(">4I", number, 0x01030000, 0, len(body)) + body for number, body in opcodes]
    return struct.pack(">I", len(parts)) + b"".join(parts)


def gain_map(gains, area, step=2):
    """`gains` (rows, columns) span the picture, and apply from the corner of `area` (top, left, bottom, right)."""
    rows, columns = gains.shape
    head = struct.pack(">10I4dI", *area, 0, 1, step, step, rows, columns, 1 / (rows - 1), 1 / (columns - 1), 0, 0, 1)
    return 9, head + gains.astype(">f4").tobytes()
