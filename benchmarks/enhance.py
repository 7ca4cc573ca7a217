"""Times `enhance` on a folder of 24 MP JPEGs against only re-encoding them: `python benchmarks/enhance.py PHOTO`."""

import argparse
import shutil
import tempfile
from pathlib import Path

import pyvips
import torch
from racing import race

from benchkit.deploy.batch import Options, enhance_files
from benchkit.deploy.destinations import plan_tasks
from benchkit.deploy.enhancer import load_enhancer
from benchkit.experiments.meters import peak_memory
from benchkit.experiments.speed_trial import tiled
from benchkit.imaging.files import read_image, to_vips
from benchkit.ops import from_float
from benchkit.ownership import Ledger
from benchkit.storage import write_file
from benchkit.threads import map_ahead

CPU, OPTIONS = torch.device("cpu"), Options(overwrite=True)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--count", type=int, default=8)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, pixels = (
            Path(temporary, "photos"),
            from_float(tiled(read_image(arguments.photo), 6000, 4000)[0], torch.uint8),
        )
        folder.mkdir()
        to_vips(pixels).jpegsave(str(folder / "0.jpg"), Q=OPTIONS.quality, profile="srgb")
        for index in range(1, 4 * arguments.count):
            shutil.copy(folder / "0.jpg", folder / f"{index}.jpg")
        tasks, enhancer = (
            plan_tasks({path: Path(path.name) for path in folder.iterdir()}, folder.with_name("out"), None, False),
            load_enhancer("lut3d", None, {}, CPU),
        )

        def enhance(count: int = arguments.count) -> None:
            shutil.rmtree(tasks[0].output.parent, ignore_errors=True)
            assert not any(done.error for done in enhance_files(enhancer, tasks[:count], OPTIONS, CPU, Ledger()))

        def recode(task) -> None:
            """Streaming, so the picture is never whole in memory: the fastest that libvips can do it."""
            image = pyvips.Image.new_from_file(str(task.source), access="sequential")
            write_file(task.output, image.jpegsave_buffer(Q=OPTIONS.quality, profile="srgb"))

        threads = torch.get_num_threads()
        jobs = {
            "enhance": enhance,
            "decode and encode": lambda: list(map_ahead(recode, tasks[: arguments.count], threads)),
        }
        race(f"{arguments.count} JPEGs of 24 MP, {threads} threads", jobs, "decode and encode", rounds=3)
        for count in (arguments.count, len(tasks)):
            print(f"{count} photos: {peak_memory(lambda count=count: enhance(count), CPU) / 1e6:.0f} MB at most")
