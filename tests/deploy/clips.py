"""Clips that the system's ffmpeg makes and judges. It shares no code or build with PyAV's."""

import json
import os
import shutil
import subprocess

import pytest
import torch

from tests.pictures import sample_photo

needs_ffmpeg = pytest.mark.skipif(not (shutil.which("ffmpeg") or os.environ.get("CI")), reason="needs ffmpeg")
SCALER = "-sws_flags accurate_rnd+full_chroma_int+bitexact"


def ffmpeg(arguments, data=b""):
    done = subprocess.run(["ffmpeg", "-v", "error", "-y", *arguments.split()], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def probe(path, entries="stream:format:chapter"):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_entries", entries, str(path)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def pan(photo, step, count, height, width):
    """(count, 3, height, width), or fewer where the photo ends."""
    top, starts = (photo.shape[1] - height) // 2, range(0, photo.shape[2] - width + 1, step)
    return torch.stack([photo[:, top : top + height, left : left + width] for left in starts[:count]])


def make(name, options="-pix_fmt yuv420p", size=(64, 96), inputs="", frames=None):
    frames = pan(sample_photo()[:, ::3, ::3], 2, 8, *size) if frames is None else frames
    source = f"-f rawvideo -pix_fmt rgb24 -s {frames.shape[3]}x{frames.shape[2]} -r 24 -i -"
    ffmpeg(f"{source} {inputs} {SCALER} {options} {name}", frames.permute(0, 2, 3, 1).numpy().tobytes())
    return name


def shown(path, size=(64, 96), options=""):
    """Upright and as its tags say: (frames, 3, H, W) in 8-bit levels."""
    data = ffmpeg(f"-i {path} -map 0:v:0 -fps_mode passthrough {SCALER} {options} -pix_fmt rgb48le -f rawvideo -")
    return torch.frombuffer(bytearray(data), dtype=torch.uint16).view(-1, *size, 3).permute(0, 3, 1, 2).float() / 257
