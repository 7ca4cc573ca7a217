"""Time and peak memory of `benchkit prepare` as the number of pairs grows. Run it as `python benchmarks/prepare.py`."""

import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import pyvips
import skimage.data

COUNTS = (1, 500, 5000)  # One pair shows what starting up costs.


def write_archive(path: Path, count: int) -> None:
    """LOL's layout, with 720×480 JPEGs as in FiveK's release."""
    photo = pyvips.Image.new_from_array(skimage.data.coffee(), interpretation="srgb").resize(1.2)
    jpegs = {"low": (photo * 0.3).cast("uchar").jpegsave_buffer(Q=95), "high": photo.jpegsave_buffer(Q=95)}
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(count):
            for side, jpeg in jpegs.items():
                archive.writestr(f"our485/{side}/{index}.jpg", jpeg + str(index).encode())


def measure(count: int) -> tuple[float, float]:
    """Seconds, and peak resident megabytes as Linux counts them."""
    with tempfile.TemporaryDirectory() as folder:
        write_archive(archive := Path(folder, "pairs.zip"), count)
        command = [sys.executable, "-m", "benchkit", "prepare", "lol", "--from", str(archive)]
        started = time.perf_counter()
        process = subprocess.Popen(command, env=os.environ | {"BENCHKIT_HOME": folder}, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("benchkit prepare failed")
        return time.perf_counter() - started, usage.ru_maxrss * 1024 / 10**6


if __name__ == "__main__":
    for count in COUNTS:
        seconds, megabytes = measure(count)
        print(f"{count:>5} pairs: {seconds:5.1f} s, {megabytes:.0f} MB")
