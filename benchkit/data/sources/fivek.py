"""FiveK rendered from the originals on MIT's server."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import quote

import torch
from torch import Tensor

from benchkit.data.cards import Card, Table
from benchkit.data.dataset import Kept
from benchkit.data.sources.files import SourceFile, gather, remote_file, unwrap
from benchkit.data.sources.layouts import ByName, by_key, pictures_in
from benchkit.data.sources.listings import Remote
from benchkit.data.sources.lists import listed_splits
from benchkit.data.sources.rendering import Size, fitted, pending_rendering, state_originals
from benchkit.data.sources.request import FoundPairs, SourceRequest
from benchkit.data.stored_pictures import Converted, as_png
from benchkit.download.web import DownloadError
from benchkit.imaging.encodings import convert
from benchkit.imaging.files import decode
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.raw import develop
from benchkit.ops import from_float, to_float
from benchkit.progress import note

NAME_LISTS = ("legal/filesAdobe.txt", "legal/filesAdobeMIT.txt")
LIGHTROOM_FOLDER = "tiff16_inputAsShotZeroed"
CATEGORIES = ("location", "time", "light", "subject")
STRIP_ROWS = 256
PHOTOS, DNG_BYTES, TIFF_BYTES = 5000, 50e9, 260e9  # Of one whole set.


class Settings(Table):
    expert: Literal["a", "b", "c", "d", "e"] = "c"
    size: Size = "480p"
    input: Literal["dng", "lightroom"] = "dng"


def find_pairs(request: SourceRequest, settings: Settings) -> FoundPairs:
    card, is_raw = request.card, settings.input == "dng"
    folders = "dng" if is_raw else LIGHTROOM_FOLDER, f"tiff16_{settings.expert}"

    def local(files: Sequence[SourceFile]) -> list[ByName]:
        raws = [file for file in files if file.path.suffix.lower() == ".dng"]
        return [by_key(card, raws if folder == "dng" else pictures_in(folder, files)) for folder in folders]

    files = unwrap(gather(request.given, request.scratch), lambda seen: any(local(seen)), request.scratch)
    inputs, targets = local(files)
    sizes = DNG_BYTES if is_raw else TIFF_BYTES, TIFF_BYTES
    share = min(request.share, len(inputs or targets) / PHOTOS if request.given else 1)
    if lacking := share * sum(size for size, side in zip(sizes, (inputs, targets), strict=True) if not side):
        state_originals(request, lacking)
    if request.given:
        names = {key: file.path.stem for key, file in (inputs or targets).items()}
    else:
        lists = (_on_server(card, path).read().decode("utf-8-sig") for path in NAME_LISTS)
        names = {name.partition("-")[0]: name for text in lists for name in text.splitlines() if name}
    # MIT's own archive has no expert's edits, so a side that was not given is downloaded.
    inputs, targets = (
        side or {key: _on_server(card, f"img/{folder}/{name}.{suffix}") for key, name in names.items()}
        for side, folder, suffix in zip((inputs, targets), folders, ("dng" if is_raw else "tif", "tif"), strict=True)
    )
    listed = listed_splits(card, files, [*names])
    places = [place for place in listed if place.key in inputs and place.key in targets]
    if not places:
        raise request.lacks(f"FiveK originals, such as a0001-jmac_DSC1459.dng or a folder {folders[1]}")
    if absent := sorted({*listed} - {*places}, key=lambda place: place.key):
        note(f"Skipped {len(absent):,} listed without both originals, such as {absent[0].key!r}")
    labels = _labels(card, files)

    def render(originals: Mapping[str, SourceFile]) -> dict[Kept, Converted]:
        source = originals["input"]
        before = develop(source.read(), source.label) if is_raw else _codes(source)
        before, after = fitted(before, _codes(originals["target"]), settings.size)
        before = before if is_raw else prophoto_to_srgb(before)
        return {"input": as_png(before, "srgb"), "target": as_png(prophoto_to_srgb(after), "srgb")}

    pending = []
    for key, split, half in request.within_limit(places):
        name, originals = inputs[key].path.stem, {"input": inputs[key], "target": targets[key]}
        pair = pending_rendering(request, name, split, originals, render, settings.model_dump())
        known = labels.get(name, {})
        pending.append(pair._replace(facts={"half": half, "labels": {c: known.get(c, "unknown") for c in CATEGORIES}}))
    return FoundPairs(pending)


def _on_server(card: Card, path: str) -> SourceFile:
    return remote_file(Remote(PurePosixPath(path), f"{card.downloads[0].url.rstrip('/')}/{quote(path)}"))


def _codes(tiff: SourceFile) -> Tensor:
    return decode(tiff.read(), tiff.label, declared="prophoto").pixels


def prophoto_to_srgb(codes: Tensor) -> Tensor:
    """(3, H, W) code values -> uint16, in strips so that a large photo needs little memory."""
    strips = (convert(to_float(s), InputKind(encoding="prophoto"), InputKind()) for s in codes.split(STRIP_ROWS, 1))
    return torch.cat([from_float(strip, torch.uint16) for strip in strips], dim=1)


def _labels(card: Card, files: Sequence[SourceFile]) -> dict[str, dict[str, str]]:
    """Each photo's categories. MIT serves them only inside its 50 GB archive, so without that a copy is read."""
    for file in files:
        if file.path.name == "categories.txt":
            rows = filter(None, csv.reader(file.read().decode("utf-8-sig", "replace").splitlines()))
            return {name: {c: v for c, v in zip(CATEGORIES, row, strict=False) if v != "None"} for name, *row in rows}
    try:
        indexes = [remote_file(Remote(PurePosixPath(url), url)).read() for url in card.label_indexes]
        return {name: photo["categories"] for index in indexes for name, photo in json.loads(index).items()}
    except (DownloadError, ValueError, KeyError) as error:
        note(f"Every category is 'unknown': {getattr(error, 'cause', 'their index has changed its format')}")
        return {}
