"""Prepared data in a user's own loop."""

import subprocess
import sys
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

import benchkit
from benchkit.errors import BenchkitError
from benchkit.experiments.run import Job, run
from benchkit.imaging.files import decode_in_any_process, decode_verbatim, encode_png, to_vips
from benchkit.ops import to_float

LOADERS = """
import torch, benchkit
from torch.utils.data import DataLoader

def load(data, method, workers=1):
    return DataLoader(data, None, num_workers=workers, multiprocessing_context=method, timeout=120)

if __name__ == "__main__":
    from benchkit.data.dataset import open_dataset
    stored = open_dataset("deep")
    stored.read_pair(stored.manifest.splits["train"][0])  # libvips now has threads.
    pairs, table = benchkit.torch_dataset("deep", "train+val"), benchkit.load_dataset("deep")["train"]
    both = torch.utils.data.StackDataset(pairs, table)
    for method in ("fork", "spawn"):
        for ((image, _), row), ((wanted, _), wanted_row) in zip(load(both, method), both, strict=True):
            assert image.equal(wanted) and (row["input"].numpy() == wanted_row["input"]).all()
    patches = load(torch.utils.data.Subset(benchkit.torch_dataset("deep", patch=8), [0, 0]), "fork", 2)
    assert len({image.numpy().tobytes() for epoch in range(2) for image, _ in patches}) == 4
"""


def test_any_process_decodes_as_libvips_does():
    deep = np.random.default_rng(0).integers(0, 65536, (37, 53, 3), np.uint16)
    files = []
    for samples in (deep, (deep >> 8).astype(np.uint8)):
        image = to_vips(torch.from_numpy(samples).permute(2, 0, 1))
        files += [image.pngsave_buffer(), image.pngsave_buffer(interlace=True), image.tiffsave_buffer(tile=True)]
        files += [image.tiffsave_buffer(compression="lzw")]
        for each, options in ((samples, {"byteorder": ">"}), (samples.transpose(2, 0, 1), {"planarconfig": 2})):
            tifffile.imwrite(file := BytesIO(), each, photometric="rgb", **options)
            files.append(file.getvalue())
    files += [image.jpegsave_buffer(Q=quality, interlace=each) for quality in (60, 95) for each in (False, True)]
    files += [image.webpsave_buffer(lossless=each) for each in (False, True)]
    for data in files:
        wanted = decode_verbatim(data, Path("a")).permute(1, 2, 0).numpy()
        np.testing.assert_array_equal(decode_in_any_process(data, Path("a")), wanted, strict=True)


@pytest.mark.slow
def test_workers_read_what_the_parent_does(cli):
    for folder in map(Path, "ab"):
        folder.mkdir()
        for number in range(4):
            torch.manual_seed(number)
            pixels = torch.randint(60_000, (3, 64, 80)) + 999 * (folder.name == "b")
            (folder / f"{number}.png").write_bytes(encode_png(pixels.to(torch.uint16)))
    cli("prepare pairs --name deep --input a --target b")
    Path("loop.py").write_text(LOADERS)
    done = subprocess.run([sys.executable, "loop.py"], capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr


def test_the_splits_are_apart_and_are_those_that_run_uses(tiny):
    train, val, test, both = (benchkit.torch_dataset("tiny", each) for each in ("train", "val", "test", "train+val"))
    assert sorted(train.names + val.names) == sorted(both.names) == sorted(each.name for each in tiny.divide("test")[0])
    assert val.names == [pair.name for pair in tiny.divide("val")[1]]
    torch.testing.assert_close(test[0], tuple(map(to_float, tiny.read_pair(tiny.divide("test")[1][0]))))


def test_patches_are_cut_from_both_alike_and_at_random_only_for_training(tiny):
    whole = torch.cat(benchkit.torch_dataset("tiny")[0]).unfold(1, 8, 1).unfold(2, 8, 1)
    patch = torch.cat(benchkit.torch_dataset("tiny", patch=8)[0])
    assert (whole == patch[:, None, None]).all(dim=(0, 3, 4)).any()
    val = benchkit.torch_dataset("tiny", "val", patch=8)
    assert val[0][0].equal(val[0][0])
    with pytest.raises(BenchkitError, match="too small for patch=999"):
        benchkit.torch_dataset("tiny", patch=999)[0]
    for split, patch in (("training", None), ("train", 0), ("train", 2.5)):
        with pytest.raises(BenchkitError):
            benchkit.torch_dataset("tiny", split, patch)


def test_weights_from_an_own_loop_are_ranked_on_the_test_pairs_only(tiny, users_module):
    users_module("import torch\ndef Net(): return torch.nn.Conv2d(3, 3, 1)")
    model = torch.nn.Conv2d(3, 3, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for images, targets in torch.utils.data.DataLoader(benchkit.torch_dataset("tiny", patch=16)):
        optimizer.zero_grad()
        (model(images) - targets).square().mean().backward()
        optimizer.step()
    benchkit.save(model, "mine.safetensors", "mine:Net", trained_on="tiny")
    jobs = (Job(method="mine:Net", weights="mine.safetensors", split=each) for each in ("test", "val"))
    assert [run(job, Path("runs"), torch.device("cpu")).evaluation.ranked for job in jobs] == [True, False]


def test_the_version_is_the_packages():
    assert benchkit.__version__ == version("photo-benchkit")
