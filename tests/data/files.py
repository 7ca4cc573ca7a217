"""Datasets as their publishers pack them. Each is a dictionary from path to content."""

import io
import json
import tarfile
import zipfile
from pathlib import Path

import pyvips
import torch

from benchkit.ops import from_float, to_float
from tests.pictures import smooth_picture


def encoded(pixels, suffix, bits=8):
    samples = from_float(to_float(pixels), torch.uint16 if bits == 16 else torch.uint8).permute(1, 2, 0).numpy()
    return pyvips.Image.new_from_array(samples, interpretation="rgb16" if bits == 16 else "srgb").write_to_buffer(
        suffix
    )


def lol(train=3, test=2):
    folders = ["our485"] * train + ["eval15"] * test
    return {
        f"{folder}/{side}/{index}.png": encoded(smooth_picture(16, 24, index) * gain, ".png")
        for index, folder in enumerate(folders)
        for side, gain in (("low", 0.2), ("high", 1))
    }


def under(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def tarred(files, compression=""):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def write(files, root="."):
    for path, content in files.items():
        Path(root, path).parent.mkdir(parents=True, exist_ok=True)
        Path(root, path).write_bytes(content)


def read(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


def as_format_1(folder):
    """Takes from a manifest all that format 2 added."""
    newer = {"checksum", "pixels", "crop_of", "ignored_profile", "published_split", "drawn_from"}
    newer |= {"mask", "group", "variant_of"}
    path = folder / "manifest.json"
    content = json.loads(path.read_text(), object_pairs_hook=lambda items: {k: v for k, v in items if k not in newer})
    path.write_text(json.dumps(content | {"format_version": 1}))
