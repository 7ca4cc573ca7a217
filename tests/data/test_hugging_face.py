import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import benchkit
import datasets
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.storage import digest
from tests.data.files import encoded, write
from tests.internet import Reply
from tests.pictures import smooth_picture

LEVELS = torch.arange(65536).reshape(256, 256)
LEVELS = torch.stack([LEVELS, LEVELS.T, 65535 - LEVELS]).to(torch.uint16)
PREPARE = "prepare hf --name theirs --input-column raw --target-column edit --repo"
COMMIT = "1" * 40


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    datasets.disable_progress_bars()


def publish(**splits):
    """A repository in a folder, with this many rows in each split. Inputs have 16 bits."""
    features = datasets.Features(raw=datasets.Image(), edit=datasets.Image(), note=datasets.Value("string"))
    for number, (split, count) in enumerate(splits.items()):
        pictures = [smooth_picture(16, 24, 100 * number + index) for index in range(count)]
        rows = [
            {"raw": {"bytes": encoded(each / 2, ".png", 16)}, "edit": {"bytes": encoded(each, ".jpg")}, "note": ""}
            for each in pictures
        ]
        datasets.Dataset.from_list(rows, features).to_parquet(f"repo/data/{split}-00000-of-00001.parquet")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_all_65536_levels_survive(cli, suffix):
    write({f"input/ramp{suffix}": encoded(LEVELS, suffix, 16), "target/ramp.png": encoded(LEVELS, ".png")})
    first = prepare_pairs("ramp", Path("input"), Path("target"), test_fraction=1)
    cli("prepare hf --name again --input-column input --target-column target --repo", first.folder)
    for name in ("ramp", "again"):
        [row] = benchkit.load_dataset(name)["test"]
        assert (row["input"].dtype, row["target"].dtype) == (np.uint16, np.uint8)
        assert np.array_equal(row["input"], LEVELS.permute(1, 2, 0))


def test_a_loaded_dataset_can_be_filtered_mapped_and_sliced(tiny):
    loaded = benchkit.load_dataset("tiny")
    assert isinstance(loaded, datasets.DatasetDict) and loaded.num_rows == {"train": 9, "test": 3}
    half = loaded["train"].filter(lambda row: row["half"] == "input").map(lambda row: {"width": row["input"].shape[1]})
    for row, file in zip(half, tiny.unpaired("test")[0], strict=True):
        assert np.array_equal(row["input"], tiny.read(file).permute(1, 2, 0)) and row["width"] == row["input"].shape[1]
    assert len(loaded["test"][:2]["target"]) == 2 and loaded["test"]["target"][0].ndim == 3


def test_8_bits_have_the_image_feature_and_all_that_comes_with_it(tiny):
    test, expected = benchkit.load_dataset("tiny")["test"], tiny.read(tiny.manifest.splits["test"][0].input)
    assert isinstance(test.features["input"], datasets.Image) and test[0]["input"].dtype == np.uint8
    assert torch.equal(test.with_format("torch")[0]["input"], expected)
    assert np.array_equal(next(iter(test.to_iterable_dataset()))["input"], expected.permute(1, 2, 0))
    first, second, *_ = (tiny.folder / file.path for file in tiny.manifest.files())
    first.write_bytes(second.read_bytes())
    with pytest.raises(benchkit.BenchkitError, match="has changed"):
        benchkit.load_dataset("tiny")


@pytest.mark.parametrize(
    "cell", [lambda data: data, lambda data: {"bytes": data, "path": None}], ids=["bare", "record"]
)
def test_plain_bytes_are_pictures_too(cli, cell):
    publish(train=2, test=1)
    for path in Path("repo/data").iterdir():
        rows = datasets.Dataset.from_parquet(str(path)).data.to_pylist()
        plain = [{column: cell(row[column]["bytes"]) for column in ("raw", "edit")} for row in rows]
        datasets.Dataset.from_list(plain).to_parquet(f"plain/data/{path.name}")
    assert cli.json(f"{PREPARE} plain")["fingerprint"] == cli.json(f"{PREPARE} repo --name r")["fingerprint"]


@pytest.fixture
def no_download(monkeypatch):
    monkeypatch.setattr(datasets.DatasetBuilder, "download_and_prepare", lambda *_, **__: pytest.fail("downloaded"))


def test_a_folder_for_each_side_is_sent_to_prepare_pairs(cli, no_download):
    write({f"repo/Train/{side}/00690.png": encoded(smooth_picture(16, 24, 0), ".png") for side in ("Input", "GT")})
    assert "download its folders, and give them to `benchkit prepare pairs`" in cli.error(f"{PREPARE} repo", status=2)


def test_pairs_of_two_sizes_are_found_out_before_the_download(cli, no_download):
    row = {"raw": encoded(smooth_picture(24, 16, 0), ".png"), "edit": encoded(smooth_picture(16, 24, 0), ".png")}
    datasets.Dataset.from_list([row] * 11).to_parquet("repo/train.parquet")
    assert "none of the first 10 rows of repo makes a pair: train/raw/0.png is" in cli.error(f"{PREPARE} repo")


@pytest.mark.parametrize(
    ("splits", "options", "expected"),
    [
        ({"train": 3, "validation": 1, "test": 2}, "", {"train": 3, "test": 2}),
        ({"train": 3, "validation": 1}, "--test-split validation", {"train": 3, "test": 1}),
        ({"train": 4}, "--test-fraction 0.5", {"train": 2, "test": 2}),
    ],
)
def test_their_splits_become_ours(cli, splits, options, expected):
    publish(**splits)
    result = cli.json(f"{PREPARE} repo {options}")
    assert (result["splits"], result["partial"], result["published_as"]) == (expected, False, None)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("repo --input-column note", 2, "unknown image column 'note'; choose from edit, raw"),
        ("repo --test-split tets", 2, "did you mean 'test'?"),
        ("repo --test-fraction 0.5", 2, "has its own test split"),
        ("repo --config other", 1, "could not load repo"),
    ],
)
def test_a_mistake_gets_one_line_before_the_download(cli, no_download, options, status, message):
    publish(train=1, test=1)
    assert message in cli.error(f"{PREPARE} {options}", status=status)


def test_a_leak_is_refused_with_a_remedy_that_works(cli):
    publish(train=4)
    shutil.copy("repo/data/train-00000-of-00001.parquet", "repo/data/test-00000-of-00001.parquet")
    line = cli.error(f"{PREPARE} repo")
    assert "'test-000000' shares a picture with training pair 'train-000000'" in line
    assert cli.json(f"{PREPARE} repo {line.partition(', with ')[2]}")["splits"] == {"train": 3, "test": 1}


@pytest.mark.slow
def test_a_repository_is_downloaded_from_the_hub(cli, internet, tmp_path):
    publish(train=2, test=1)
    files = {path.relative_to("repo").as_posix(): path.read_bytes() for path in Path("repo").rglob("*.parquet")}
    tree = [{"type": "file", "path": path, "size": len(data), "oid": digest(data)[:40]} for path, data in files.items()]

    streamed = []

    def hub(address, query, headers):
        request, _, rest = address.partition("owner/pairs")
        if request == "datasets/" and (data := files.get(rest.split("/", 3)[-1])):
            about = {"ETag": f'"{digest(data)}"', "X-Repo-Commit": COMMIT}
            if not (part := re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", ""))):
                return Reply(200, data, about)
            streamed.append(rest)
            return Reply(206, data[int(part[1]) : int(part[2]) + 1], about)
        if request != "api/datasets/":
            return Reply(404, b"", {"X-Error-Code": "EntryNotFound"})
        if rest.startswith("/tree"):
            folder = [{"type": "directory", "path": "data", "oid": COMMIT}]
            everything = folder + tree if query.get("recursive", "").lower() == "true" else folder
            return Reply(200, json.dumps(tree if rest.endswith("data") else everything).encode())
        about = {"id": "owner/pairs", "sha": COMMIT, "siblings": [{"rfilename": p, "size": 10**9} for p in files]}
        return Reply(200, json.dumps([] if "paths-info" in rest else about).encode())

    internet.answer = hub
    # Hugging Face reads these on import. The proxy keeps any other host's requests on this server too.
    settings = {"HF_ENDPOINT": internet.url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
    settings |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "http_proxy": internet.url, "https_proxy": internet.url}
    command = [sys.executable, "-m", "benchkit", *PREPARE.split(), "owner/pairs", "--json"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert streamed and "owner/pairs has 2.0 GB" in result.stderr
    assert json.loads(result.stdout)["fingerprint"] == cli.json(f"{PREPARE} repo --name local")["fingerprint"]
