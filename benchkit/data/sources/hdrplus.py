"""HDR+ rendered from the merged bursts in Google's bucket."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Literal

import tifffile
import torch
from pydantic import Field
from torch import Tensor

from benchkit.data.cards import Table
from benchkit.data.dataset import Kept
from benchkit.data.sources.files import SourceFile, gather, remote_file, unwrap
from benchkit.data.sources.listings import Remote, list_bucket
from benchkit.data.sources.pairs import PendingPair, UnfitPair
from benchkit.data.sources.rendering import Size, fitted, pending_rendering, state_originals
from benchkit.data.sources.request import FoundPairs, SourceRequest
from benchkit.data.stored_pictures import Converted, as_png, convert_file
from benchkit.download.files import AT_ONCE
from benchkit.download.ranges import NoRanges, RemoteFile
from benchkit.download.web import read_url
from benchkit.errors import BenchkitError
from benchkit.imaging.raw import Tags, develop, read_tags
from benchkit.progress import format_bytes, note, track
from benchkit.storage import digest, write_file
from benchkit.threads import map_ahead

RESULTS, BURSTS = "results_20171023", "bursts"
BURST_BYTES = 20 * 10**6  # Of the files that make a pair.
NEXUS_6P = ("nexus 6p", "angler")  # Its name and its code name.
_WANTED = re.compile(r"merged\.dng|final\.jpg|reference_frame\.txt|payload_N000\.dng|lens_shading_map_N\d+\.tiff")
_DAY = re.compile(r"(?<=_)\d{8}(?=_)")

Burst = dict[str, SourceFile]  # By file name.


class Settings(Table):
    camera: Literal["nexus6p", "all"] = "nexus6p"
    size: Size = "480p"
    test_fraction: float = Field(default=0.25, ge=0, le=1)
    seed: int = Field(default=0, ge=0)


def find_pairs(request: SourceRequest, settings: Settings) -> FoundPairs:
    if request.given:
        bursts = _bursts(unwrap(gather(request.given, request.scratch), _bursts, request.scratch))
    else:
        url = request.card.downloads[0].url.rstrip("/")
        most = min(request.card.counts.get("bursts", 0), 2 * request.limit if request.limit else math.inf)
        total = f", {format_bytes(int(most * BURST_BYTES))} at most" if most else ""
        note(f"Listing {url}, whose bursts take about {format_bytes(BURST_BYTES)} each{total}")
        bursts = _bursts(remote_file(each) for folder in (RESULTS, BURSTS) for each in list_bucket(f"{url}/{folder}"))
    if not bursts:
        raise request.lacks(f"bursts, such as {RESULTS}/<burst>/merged.dng and final.jpg")

    def render(files: Mapping[str, SourceFile]) -> dict[Kept, Converted]:
        raw, jpeg = files["merged.dng"], files["final.jpg"]
        target = convert_file(jpeg.read(), jpeg.label, only_srgb=True)
        developed = develop(raw.read(), raw.label, "xyz", _shading(files))
        before, after = fitted(developed, target.picture.pixels, settings.size)
        unchanged = after.shape == target.picture.pixels.shape
        return {"input": as_png(before, "xyz"), "target": target if unchanged else as_png(after, "srgb")}

    pending: list[PendingPair] = []
    taken: Counter[str] = Counter()
    for name in _from_camera(request, bursts, settings.camera):
        # Nothing says which bursts show one scene, but those were shot on one day.
        scene = day[0] if (day := _DAY.search(name)) else name
        draw = int(digest([settings.seed, scene]), 16) / 16**64
        split = "test" if draw < settings.test_fraction else "train"
        if taken[split] != request.limit:
            taken[split] += 1
            originals = {part: file for part, file in bursts[name].items() if not part.startswith("payload")}
            pair = pending_rendering(request, name, split, originals, render, {"size": settings.size})
            pending.append(pair._replace(facts={"scene": scene}))
        if taken["train"] == taken["test"] == request.limit:
            break
    if not pending:
        raise BenchkitError(f"none of the {len(bursts):,} bursts is from a Nexus 6P; add --set camera=all")
    if not request.given:
        state_originals(request, sum(file.size for pair in pending for file in pair.originals))
    return FoundPairs(pending, counts={"bursts": len(bursts)})


def _bursts(files: Iterable[SourceFile]) -> dict[str, Burst]:
    found: dict[str, Burst] = {}
    for file in files:
        if _WANTED.fullmatch(file.path.name) and file.path.parent.parent.name in (RESULTS, BURSTS):
            found.setdefault(file.path.parent.name, {})[file.path.name] = file
    return {name: burst for name, burst in sorted(found.items()) if {"merged.dng", "final.jpg"} <= burst.keys()}


def _from_camera(request: SourceRequest, bursts: Mapping[str, Burst], camera: str) -> Iterator[str]:
    """The bursts that are photographs, and not synthetic, from the camera that was asked for."""
    names = [name for name in bursts if not name.startswith("synthetic")]
    if camera == "all":
        yield from names
        return

    def model(name: str) -> str:
        frame = bursts[name].get("payload_N000.dng", bursts[name]["merged.dng"])
        remembered = request.scratch / "cameras" / digest(frame.stamp)
        if not remembered.exists():
            tags = _tags(frame)
            write_file(remembered, f"{tags.get('Model')} {tags.get('UniqueCameraModel')}".casefold())
        return remembered.read_text("utf-8")

    with closing(map_ahead(model, names, AT_ONCE)) as models:
        for said, name in zip(track(models, "Reading camera models", len(names)), names, strict=True):
            if any(spelling in said for spelling in NEXUS_6P):
                yield name


def _tags(frame: SourceFile) -> Tags:
    """They may lie at either end of the file, so a server is asked for only what is read."""
    if not isinstance(remote := frame.content, Remote):
        with frame.open() as file:
            return read_tags(file)
    try:
        return read_tags(io.BufferedReader(RemoteFile(remote.url, remote.size), 1 << 16))
    except NoRanges:
        return read_tags(io.BytesIO(read_url(remote.url)))


def _shading(files: Mapping[str, SourceFile]) -> Tensor:
    """(4, h, w): the lens shading gains of the frame that the others were merged onto."""
    try:
        frame = int(files["reference_frame.txt"].read())
        gains = torch.from_numpy(tifffile.imread(io.BytesIO(files[f"lens_shading_map_N{frame:03}.tiff"].read())))
    except (KeyError, ValueError):
        raise UnfitPair("its reference_frame.txt, or that frame's lens shading map, is missing or unreadable") from None
    if gains.ndim != 3 or gains.shape[2] != 4:
        raise UnfitPair("its lens shading map does not have four channels")
    return gains.float().permute(2, 0, 1)
