"""A clip like another, with new frames. Its other tracks are copied as they are."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import av.filter
from av.codec.context import Flags
from av.container import OutputContainer
from av.stream import Disposition, Stream
from av.video.frame import PictureType
from av.video.stream import VideoStream

from benchkit.deploy.video.colours import RGB
from benchkit.deploy.video.reading import Clip, Step, planar_format, rate_of
from benchkit.errors import BenchkitError
from benchkit.imaging.containers import PLACEHOLDER, state_display_size
from benchkit.progress import note

USUAL_QUALITY = 95


class Encoder(NamedTuple):
    name: str
    crf: tuple[int, int] | None = None  # At the usual quality, and at the worst.
    options: Mapping[str, str] = {}


_FINEST = {"qmin": "2", "qmax": "2"}
# By the codec that each writes. A clip keeps its own if it can, and otherwise gets the first that holds its frames.
ENCODERS = {
    "h264": Encoder("libx264", (18, 51), {"preset": "fast"}),
    "vp9": Encoder("libvpx-vp9", (20, 63), {"cpu-used": "4", "row-mt": "1"}),
    "ffv1": Encoder("ffv1"),
    "hevc": Encoder("libx265", (20, 51), {"x265-params": "log-level=none"}),
    "av1": Encoder("libsvtav1", (22, 63)),
    "prores": Encoder("prores_ks"),
    "png": Encoder("png"),
    "mpeg4": Encoder("mpeg4", None, _FINEST),  # These two give a MOV its odd sizes.
    "mjpeg": Encoder("mjpeg", None, _FINEST),
}
_PROGRESSIVE, _BOTTOM_FIRST = 1, 3
_PACKED = {"gbrp": ("bgr0", "rgb24"), "gbrap": ("bgra", "rgba")}
_PRORES = ("apco", "apcs", "apcn", "apch", "ap4h", "ap4x")  # The tag of each profile.
_WITHOUT_ASPECT = ("libvpx-vp9", "libsvtav1", "ffv1", "prores_ks")  # They leave the shape of pixels to the container.
_IMPERSONAL = ("language", "stereo_mode")
_OUTDATED = ("encoder", "bps", "duration", "number_of_", "_statistics", "major_brand", "minor_version", "compatible_")


@contextmanager
def writing_like(clip: Clip, path: Path, quality: int, strip: bool) -> Iterator[Callable[[Step], bool]]:
    """Yield a function that takes each step in turn, and says whether it had a frame."""
    os.environ.setdefault("SVT_LOG", "1")  # Or the AV1 encoder prints all its settings.
    encoder = _choose_encoder(clip, quality)
    width = _display_width(clip, encoder)
    with path.open("wb") as file, _opened(clip, file, strip, checksums=not width) as output:
        streams: dict[int, Any] = {}
        durations: dict[int | None, int] = {}
        for stream in _kept_streams(clip, strip):
            is_video = stream is clip.video
            new = _add_video(output, clip, encoder, quality) if is_video else _add_copy(output, stream)
            new.metadata.update(_kept_tags(stream.metadata, strip))
            new.disposition, streams[stream.index] = stream.disposition, new
        video = streams[clip.video.index]
        video.metadata.update(PLACEHOLDER if width else {})
        output.start_encoding()
        bare = _without_side_data(clip) if strip else None

        def encode(frame: av.VideoFrame | None) -> None:
            for packet in video.encode(frame):
                packet.duration = durations.pop(packet.pts, 0)  # Encoders lose it, and the last frame's sets the end.
                output.mux(packet)

        def write(step: Step) -> bool:
            for packet in step.packets:
                if packet.stream.index in streams:
                    packet.stream = streams[packet.stream.index]
                    output.mux(packet)
            if frame := step.frame:
                frame.pict_type, durations[frame.pts] = PictureType.NONE, frame.duration
                encode(bare(frame) if bare else frame)
            return bool(frame)

        yield write
        encode(None)
    if width:
        state_display_size(path, width, clip.first.height)


def _display_width(clip: Clip, encoder: Encoder) -> int | None:
    """If the pixels are not square, and neither the encoder nor the muxer would say so."""
    aspect = clip.video.sample_aspect_ratio or 1
    is_lost = aspect != 1 and encoder.name in _WITHOUT_ASPECT and clip.container.muxer in (None, "matroska", "webm")
    return round(clip.first.width * aspect) if is_lost else None


def _without_side_data(clip: Clip) -> Callable[[av.VideoFrame], Any]:
    """Frames bring EXIF and closed captions along, and encoders write them again. Only a filter can remove them."""
    first, graph = clip.first, av.filter.Graph()
    source = graph.add_buffer(
        width=first.width, height=first.height, format=planar_format(first.format), time_base=first.time_base
    )
    graph.link_nodes(source, graph.add("sidedata", "delete"), graph.add("buffersink")).configure()

    def bare(frame: av.VideoFrame) -> Any:
        graph.push(frame)
        return graph.pull()

    return bare


def _opened(clip: Clip, file: BinaryIO, strip: bool = True, checksums: bool = True) -> OutputContainer:
    tags, chapters = _kept_tags(clip.source.metadata, strip), clip.source.chapters()
    # Matroska would count the arbitrary start of another container's clock as a part of the duration.
    start = 0 if clip.container.muxer else clip.source.start_time or 0
    options = {
        "output_ts_offset": f"{-start}us",
        "avoid_negative_ts": "disabled" if clip.container.demuxer == "matroska" else "auto",
        "write_crc32": str(int(checksums)),
        "movie_timescale": str(max(1000, (clip.video.time_base or 1).denominator)),  # Of a start offset.
        "mpegts_copyts": "1",
        "mpegts_m2ts_mode": str(int(".m2ts" in clip.container.suffixes)),
        "movflags": "+write_colr" + "+use_metadata_tags" * any("." in key for key in tags),  # As phones' keys are.
    }
    output = av.open(file, "w", clip.container.muxer or "matroska", container_options=options)
    output.metadata.update(tags)
    output.set_chapters([each | {"metadata": _kept_tags(each["metadata"], strip)} for each in chapters])
    return output


def _kept_tags(tags: Mapping[str, str], strip: bool) -> dict[str, str]:
    kept = {key: value for key, value in tags.items() if not key.lower().startswith(_OUTDATED)}
    return {key: value for key, value in kept.items() if not strip or key.lower() in _IMPERSONAL}


def _holds(clip: Clip, add: Callable[..., object], *arguments: object) -> bool:
    """Encoders and muxers tell what they cannot take only when they start."""
    with suppress(av.FFmpegError, ValueError), _opened(clip, io.BytesIO()) as trial:
        add(trial, *arguments)
        trial.start_encoding()
        return True
    return False


def _choose_encoder(clip: Clip, quality: int) -> Encoder:
    own = clip.video.codec_context.codec.canonical_name
    is_rgb = clip.tags.colorspace == RGB  # Few players show a lossy codec's RGB.
    for codec in sorted(ENCODERS, key=lambda codec: (codec != own, is_rgb and bool(ENCODERS[codec].crf))):
        encoder = ENCODERS[codec]
        if _holds(clip, _add_video, clip, encoder, quality):
            if not encoder.crf and quality != USUAL_QUALITY:
                raise BenchkitError(f"{clip.path} is written as {codec}, which has no --quality; leave that out")
            if codec != own:
                note(f"{clip.path} is {own}, and its result is {codec}.")
            return encoder
    frames = f"{clip.first.width}×{clip.first.height} {clip.first.format.name}"
    raise BenchkitError(f"{clip.path} has {frames} frames, which no encoder puts in its container; copy it into a .mkv")


def _add_video(output: OutputContainer, clip: Clip, encoder: Encoder, quality: int) -> VideoStream:
    options, first, own = {**encoder.options}, clip.first, clip.video.codec_context
    if _display_width(clip, encoder) and clip.video.metadata.get("stereo_mode", "mono") != "mono":
        raise ValueError("its stereo mode is in the way of the placeholder")
    if encoder.crf:
        usual, worst = encoder.crf
        options["crf"] = str(round(usual + (worst - usual) * (USUAL_QUALITY - quality) / (USUAL_QUALITY - 1)))
    if encoder.name == "prores_ks" and own.codec_tag in _PRORES:
        options["profile"] = str(_PRORES.index(own.codec_tag))
    names = [first.format.name, planar := planar_format(first.format).name, planar.replace("yuvj", "yuv")]
    names += _PACKED.get(planar, ())
    if encoder.name == "prores_ks":  # Its decoder gives 12 bits for 4444, and its encoder takes 10.
        names.append(planar.replace("12le", "10le"))
    offered = [each.name for each in av.Codec(encoder.name, "w").video_formats or ()]
    if not (name := next((each for each in names if each in offered), None)):
        raise ValueError(f"{encoder.name} does not take {planar}")
    video: Any = output.add_stream(encoder.name, rate_of(clip.video), options, time_base=clip.video.time_base)
    video.width, video.height, video.pix_fmt, video.thread_type = first.width, first.height, name, "AUTO"
    for tag, code in clip.tags._asdict().items():
        setattr(video, tag, code)
    if aspect := clip.video.sample_aspect_ratio:
        video.sample_aspect_ratio = aspect
    if not own.has_b_frames and clip.video.average_rate != clip.video.base_rate:
        video.max_b_frames = 0  # Reordering frames of uneven length would change the duration that an MP4 states.
    if first.interlaced_frame:
        video.flags |= Flags.interlaced_dct | Flags.interlaced_me
    order = _BOTTOM_FIRST if own.name == "dvvideo" and first.height <= 576 else own.field_order  # DV states none.
    video.field_order = order if first.interlaced_frame else _PROGRESSIVE
    if encoder.name == "libx265" and clip.container.demuxer == "mov":
        video.codec_tag = "hvc1"  # Apple's players open no other.
    video.set_display_matrix(clip.display_matrix)
    return video


def _add_copy(output: OutputContainer, stream: Stream) -> Stream:
    return output.add_stream_from_template(stream, opaque=True)


def _kept_streams(clip: Clip, strip: bool) -> Iterator[Stream]:
    chapters = len(clip.source.chapters())
    for stream in clip.source.streams:
        track, is_data = f"{stream.type} track {stream.index}", stream.type == "data"
        # Such as an iPhone's timed metadata and spatial sound. A muxer may take one, and write a broken description.
        is_unknown = not stream.name if is_data else stream.type == "audio" and not stream.codec_context
        if stream is clip.video:
            yield stream
        elif is_data and 0 < stream.frames <= (1 if "timecode" in stream.metadata else chapters):
            continue  # The muxer makes it again, from the tag or the chapters.
        elif strip and stream.type != "audio":  # Drones write their position as subtitles.
            note(f"{clip.path}: --strip leaves out its {track}, which may hold positions or names.")
        elif stream.type == "video" and not stream.disposition & Disposition.attached_pic:
            note(f"{clip.path}: its {track} is left out, as only the main one is enhanced.")
        elif is_unknown and (is_data or any(each.codec_context for each in clip.source.streams.audio)):
            note(f"{clip.path}: its {track} is left out, as FFmpeg does not know its format.")
        elif _holds(clip, _add_copy, stream):
            yield stream
        elif stream.type == "audio":
            raise BenchkitError(f"{clip.path}: its result cannot hold its {track}; convert that to AAC or FLAC")
        else:
            note(f"{clip.path}: its {track} is left out, as the result's container cannot hold it.")
