"""A clip's frames and its other packets, in order. What cannot be enhanced faithfully is refused."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import torch
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from torch import Tensor

from benchkit.deploy.video.colours import FULL, HDR, Tags
from benchkit.deploy.video.editing import Turn
from benchkit.errors import BenchkitError
from benchkit.imaging.colours import Colours
from benchkit.imaging.containers import Container, container_at, is_cut_short
from benchkit.progress import note

MOST_PACKETS = 64  # In a step, for sound may go on long after the picture.
MISTIMED_SECONDS = 1  # That a sound file's times may be out by.
USUAL_RATE = Fraction(25)
_DOLBY_VISION = ("dvh1", "dvhe", "dva1", "dvav", "dav1", "DOVI_RPU_BUFFER", "DOVI_METADATA")
_PLANAR = re.compile(r"(yuv[aj]?4(44|22|20|40)|gbra?)p(\d+le)?")


class Step(NamedTuple):
    packets: list[Any]  # Of other streams, read before the frame.
    frame: av.VideoFrame | None


class Clip(NamedTuple):
    path: Path
    container: Container
    source: InputContainer
    video: VideoStream
    first: av.VideoFrame  # As decoded.
    tags: Tags
    colours: Colours
    display_matrix: tuple[int, ...] | None
    steps: Iterator[Step]  # Their frames are in `planar_format`, have these tags, and are the taker's to change.

    @property
    def turn(self) -> Turn:
        """To the nearest quarter."""
        a, b, _, c, d, *_ = self.display_matrix or (1, 0, 0, 0, 1)
        signs = (c, b) if (transposed := abs(b) > abs(a)) else (d, a)
        return Turn(transposed, tuple(axis for axis, sign in zip((2, 3), signs, strict=True) if sign < 0))

    @property
    def length(self) -> int | None:
        """In frames, which is an estimate where the container does not count them."""
        return self.video.frames or round((self.source.duration or 0) / av.time_base * rate_of(self.video)) or None


def rate_of(video: VideoStream) -> Fraction:
    return video.average_rate or video.guessed_rate or USUAL_RATE


def planar_format(stored: av.VideoFormat) -> av.VideoFormat:
    """The nearest that has three planes and perhaps alpha."""
    if _PLANAR.fullmatch(stored.name):
        return stored
    bits, alpha = max(each.bits for each in stored.components), "a" * any(each.is_alpha for each in stored.components)
    cell = 4 // stored.chroma_width(4), 4 // stored.chroma_height(4)
    chroma = "444" if cell == (1, 1) else "422" if cell[1] == 1 else "420"
    name = f"gbr{alpha}p" if stored.is_rgb or stored.has_palette else f"yuv{alpha}{chroma}p"
    return av.VideoFormat(name + ("" if bits <= 8 else "10le" if bits <= 10 else "16le"))


def planes_of(frame: av.VideoFrame) -> list[Tensor]:
    """The first three, sharing its memory."""
    dtype = torch.uint8 if frame.format.components[0].bits <= 8 else torch.uint16
    return [torch.frombuffer(each, dtype=dtype).view(each.height, -1)[:, : each.width] for each in frame.planes[:3]]


@contextmanager
def open_clip(path: Path) -> Iterator[Clip]:
    with path.open("rb") as file:
        if not (container := container_at(path)):
            raise BenchkitError(
                f"{path} is not a video in a known container, such as MP4, MOV or Matroska; "
                "if it is a playlist, give the clips that it lists"
            )
        if is_cut_short(file, container):
            raise _damaged(path, "it ends before its stated length")
        file.seek(0)
        try:
            # With no protocol allowed, FFmpeg can read nothing but the file that it is handed.
            source = av.open(
                file,
                "r",
                container.demuxer,
                container_options={"protocol_whitelist": "none"},
                metadata_errors="replace",
            )
        except (av.FFmpegError, OSError) as error:
            raise _damaged(path, "its header or index cannot be read") from error
        with source:
            yield _described(path, container, source)


def _described(path: Path, container: Container, source: InputContainer) -> Clip:
    videos = [each for each in source.streams.video if not each.disposition & Disposition.attached_pic]
    if not videos:
        raise BenchkitError(f"{path} has no video track; leave it out")
    video = max(videos, key=lambda each: each.disposition & Disposition.default)
    if video.codec_context is None:
        raise BenchkitError(f"{path} has video in a codec that PyAV cannot decode; export it as H.264 or ProRes")
    if {key.lower(): value for key, value in video.metadata.items()}.get("alpha_mode") == "1":
        raise BenchkitError(f"{path} has WebM's separate alpha, which would be lost; export it as ProRes 4444")
    video.thread_type = "AUTO"
    steps, opening = _timed(path, video, _decoded(path, source, video)), []
    for step in steps:
        opening.append(step)
        if first := step.frame:
            break
    else:
        raise BenchkitError(f"{path} holds no frames; if it only refers to other clips, give those")
    side_data = {kind.name: first.side_data[kind] for kind in first.side_data}
    tags, is_dolby = _tags_of(first), {video.codec_tag, *side_data} & {*_DOLBY_VISION}
    if name := "Dolby Vision" if is_dolby else HDR.get(tags.color_trc):
        raise BenchkitError(f"{path} is HDR video ({name}), which no model here was trained for; export it as SDR")
    if not (colours := tags.colours()):
        raise BenchkitError(
            f"{path} has colours that cannot be converted (matrix {tags.colorspace}, primaries {tags.color_primaries} "
            f"and transfer {tags.color_trc} of H.273); export it as BT.709"
        )
    if "SPHERICAL" in side_data:
        note(f"{path} is 360° video, which PyAV cannot mark its result as; tag that again before you upload it.")
    matrix = struct.unpack("9i", bytes(side_data["DISPLAYMATRIX"])) if "DISPLAYMATRIX" in side_data else None
    return Clip(
        path, container, source, video, first, tags, colours, matrix, _alike(path, chain(opening, steps), first)
    )


def _tags_of(frame: av.VideoFrame) -> Tags:
    stated = Tags(*(getattr(frame, name) for name in Tags._fields))
    stated = stated._replace(color_range=FULL) if frame.format.name.startswith("yuvj") else stated
    return stated.completed(frame.width, frame.height, planar_format(frame.format).is_rgb)


def _alike(path: Path, steps: Iterator[Step], first: av.VideoFrame) -> Iterator[Step]:
    def kind(frame: av.VideoFrame) -> tuple[int, int, str, Tags]:
        return frame.width, frame.height, frame.format.name, _tags_of(frame)

    expected, planar = kind(first), planar_format(first.format)
    for packets, frame in steps:
        if frame:
            if kind(frame) != expected:
                raise BenchkitError(f"{path} changes its size or its colours at {frame.time:.2f} s; split it there")
            for name, code in expected[3]._asdict().items():
                setattr(frame, name, code)
            frame = frame.reformat(format=planar.name)
            frame.make_writable()  # The decoder may still predict from it.
        yield Step(packets, frame)


def _timed(path: Path, video: VideoStream, steps: Iterator[Step]) -> Iterator[Step]:
    """Each frame after the one before, and lasting until the next. Containers state durations in decoding order."""
    tick = video.time_base or 1 / USUAL_RATE
    usual, held, last = max(1, round(1 / (rate_of(video) * tick))), None, 0
    for packets, frame in steps:
        if frame:
            stated = frame.dts if video.container.format.name == "avi" else frame.pts  # AVI has only the one.
            time = stated if stated is not None else last + usual if held else 0
            if held and (last - time) * tick > MISTIMED_SECONDS:
                raise BenchkitError(f"{path} goes back in time at {float(last * tick):.2f} s; split it there")
            frame.pts, frame.time_base = (time := max(time, last + 1) if held else time), tick
            if held:
                held.duration = time - last
            last, held, frame = time, frame, held
        yield Step(packets, frame)
    if held:
        held.duration = held.duration or usual
        if "mov" in video.container.format.name:
            left = (video.start_time or 0) + (video.duration or 0) - last
            held.duration = (
                left if left > 0 else min(held.duration, round(1 / ((video.base_rate or USUAL_RATE) * tick)))
            )
        yield Step([], held)


def _decoded(path: Path, source: InputContainer, video: VideoStream) -> Iterator[Step]:
    packets: list[Any] = []
    end, has_frames = 0.0, False
    try:
        for packet in source.demux():
            if packet.is_corrupt:
                raise _damaged(path, f"a packet after {end:.2f} s is incomplete")
            if packet.pts is not None:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is video:
                for frame in video.decode(packet):
                    if frame.is_corrupt:
                        raise _damaged(path, f"a frame near {end:.2f} s cannot be decoded")
                    has_frames = True
                    yield Step(packets, frame)
                    packets = []
            elif packet.size:
                packets.append(packet)
                if len(packets) == MOST_PACKETS:
                    yield Step(packets, None)
                    packets = []
    except av.FFmpegError as error:
        raise _damaged(path, f"it cannot be decoded after {end:.2f} s") from error
    if has_frames and end + MISTIMED_SECONDS < (stated := (source.duration or 0) / av.time_base):
        raise _damaged(path, f"it ends at {end:.2f} of {stated:.2f} s")
    yield Step(packets, None)


def _damaged(path: Path, sign: str) -> BenchkitError:
    return BenchkitError(f"{path} is truncated or damaged ({sign}); copy it again from its source")
