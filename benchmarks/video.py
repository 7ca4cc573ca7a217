"""Times `enhance` on a 1080p pan against only decoding and encoding it: `python benchmarks/video.py PHOTO`."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import torch

from benchkit.deploy.enhancer import load_enhancer
from benchkit.deploy.video.editing import Editor
from benchkit.deploy.video.pipeline import enhance_clip
from benchkit.deploy.video.writing import ENCODERS, USUAL_QUALITY
from benchkit.experiments.speed_trial import tiled
from benchkit.imaging.files import read_image
from benchkit.ops import from_float

CPU, WIDTH, HEIGHT, RATE, STEP = torch.device("cpu"), 1920, 1080, 30, 4
PEAK = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
PEAK += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == 'darwin' else 1e3))"


def encode(frames, path: Path) -> None:
    """With the settings that `enhance` has for H.264."""
    encoder = ENCODERS["h264"]
    with av.open(path, "w") as output:
        options = {"crf": str(encoder.crf[0]), **encoder.options}
        video = output.add_stream(encoder.name, RATE, options, width=WIDTH, height=HEIGHT, thread_type="AUTO")
        for frame in frames:
            frame.pict_type = 0
            output.mux(video.encode(frame))
        output.mux(video.encode(None))


def recode(source: Path, path: Path) -> None:
    with av.open(source) as clip:
        clip.streams.video[0].thread_type = "AUTO"
        encode(clip.decode(video=0), path)


def repeat(source: Path, path: Path, times: int) -> None:
    with av.open(source) as clip, av.open(path, "w") as output:
        video = output.add_stream_from_template(own := clip.streams.video[0])
        for turn in range(times):
            clip.seek(0)
            for packet in filter(lambda packet: packet.size, clip.demux(own)):
                packet.pts, packet.dts = packet.pts + turn * own.duration, packet.dts + turn * own.duration
                packet.stream = video
                output.mux(packet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--method", default="lut3d")
    parser.add_argument("--frames", type=int, default=120)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-memory", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        short, long, result = (Path(temporary, f"{name}.mp4") for name in ("short", "long", "result"))
        still = tiled(read_image(arguments.photo), WIDTH + STEP * arguments.frames, HEIGHT)
        still = from_float(still[0], torch.uint8).permute(1, 2, 0)
        crops = (still[:, STEP * index :][:, :WIDTH].contiguous().numpy() for index in range(arguments.frames))
        encode(map(av.VideoFrame.from_ndarray, crops), short)
        editor = partial(Editor, load_enhancer(arguments.method, None, {}, CPU).model, 0, 1, {}, CPU)
        jobs = {
            "decode and encode": partial(recode, short, result),
            "enhance": partial(enhance_clip, short, result, editor, USUAL_QUALITY, False),
        }
        times = {(name, clock): [] for clock in (time.perf_counter, time.process_time) for name in jobs}
        recode(short, result)  # Warms up.
        for _ in range(arguments.rounds):
            for name, job in jobs.items():
                started = {clock: clock() for clock in (time.perf_counter, time.process_time)}
                job()
                for clock, start in started.items():
                    times[name, clock].append(1000 * (clock() - start) / arguments.frames)
        for label, clock in {"Wall": time.perf_counter, "CPU": time.process_time}.items():
            peer, ours = (statistics.median(times[name, clock]) for name in jobs)
            print(f"{label} time a frame: {ours:.1f} ms against {peer:.1f} ms, {ours / peer:.2f}×")
        if not arguments.no_memory:
            repeat(short, long, 10)
            for clip, count in {short: arguments.frames, long: 10 * arguments.frames}.items():
                command = ["-m", "benchkit", "enhance", clip, "--out", f"{temporary}/out", "--method", arguments.method]
                peak = subprocess.check_output([sys.executable, "-c", PEAK, sys.executable, *command])
                print(f"{count} frames: {float(peak):.0f} MB at most")
