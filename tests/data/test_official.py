"""The datasets that are rendered from originals."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

from benchkit.data.alignment import resize
from benchkit.data.cards import find_card
from benchkit.data.dataset import open_dataset
from benchkit.data.sources.fivek import prophoto_to_srgb
from benchkit.imaging.encodings import convert, to_linear
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.raw import develop
from benchkit.ops import to_float
from tests.data.files import encoded, read, tarred, write
from tests.internet import Reply
from tests.pictures import read_codes
from tests.raws import dng

MIT, BUCKET = "data.csail.mit.edu/graphics/fivek", "storage.googleapis.com/hdrplusdata/20171106"
SIZE = (120, 160)


def prophoto_tiff(pixels):
    return encoded(convert(to_float(pixels), InputKind(), InputKind(encoding="prophoto")), ".tif", 16)


def light(pixels):
    return to_linear(to_float(pixels), "srgb")


def stored(name):
    dataset = open_dataset(name)
    return {pair.name: (pair, *dataset.read_pair(pair)) for pairs in dataset.manifest.splits.values() for pair in pairs}


def originals_on_disk():
    return [path for path in Path("home").rglob("*") if path.suffix in (".dng", ".tif") or "scratch" in path.parts]


@pytest.fixture
def fivek(shared, internet, photos):
    """MIT's server with four photos: a plain one, a turned one, a small raw, and an edit that was cropped aside."""
    everyone = (shared / "data/fivek-names.txt").read_text().splitlines()
    names = [everyone[number - 1] for number in (1, 532, 4, 4949)]
    internet.files |= {path: content for path, content in read(shared / "mirror").items() if path.endswith(".txt")}
    for file, listed in (("filesAdobe", names[:2]), ("filesAdobeMIT", names[2:])):
        internet.files[f"{MIT}/legal/{file}.txt"] = "\n".join(listed).encode()
    for url in find_card("fivek-official").label_indexes:
        index = {
            names[0]: {"categories": {"location": "outdoor", "time": "day", "light": "sun_sky", "subject": "nature"}}
        }
        internet.files[url.removeprefix("https://")] = json.dumps(index).encode()
    for index, name in enumerate(names):
        before, after = photos(index, (500, 640) if index == 2 else SIZE)
        edit = [after, after.rot90(1, (1, 2)), after, after[:, :80, :100]][index]
        raw = dng(light(resize(before, (250, 320)) if index == 2 else before), border=(14, 10, 6, 4))
        internet.files |= {
            f"{MIT}/img/dng/{name}.dng": raw,
            f"{MIT}/img/tiff16_inputAsShotZeroed/{name}.tif": prophoto_tiff(before),
            f"{MIT}/img/tiff16_c/{name}.tif": prophoto_tiff(edit),
            f"{MIT}/img/tiff16_a/{name}.tif": prophoto_tiff(edit // 2),
        }
    return names


def test_fivek_s_raws_are_framed_like_the_edits(cli, internet, fivek, photos):
    plain, turned, small, cropped = fivek
    assert turned == "a0532-jmacdscf0021 (1)"
    internet.faults[f"{MIT}/img/dng/{turned}.dng"] = [Reply(429), 1000]
    assert "about 310.0 GB, each deleted once it is converted" in cli.attempt("prepare fivek-official").err
    internet.seen.clear()
    result = cli.json("prepare fivek-official")
    assert not internet.seen  # The one pair that it lacks can never be made.
    assert list(result["rejected"]) == [cropped] and (result["partial"], result["published_as"]) == (True, None)
    pairs = stored("fivek-official")
    developed = {name: develop(internet.files[f"{MIT}/img/dng/{name}.dng"], Path()).int() for name in fivek}
    assert torch.equal(pairs[plain][1].int(), developed[plain])
    assert torch.equal(pairs[turned][1].int(), developed[turned].rot90(1, (1, 2)))
    assert (to_float(pairs[plain][2]) - to_float(photos(0, SIZE)[1])).abs().max() < 0.5 / 255
    assert pairs[small][1].shape == (3, 480, 614) and pairs[small][0].input.path.startswith("test/")
    assert [pairs[name][0].labels["subject"] for name in (plain, turned)] == ["nature", "unknown"]
    assert len(pairs[plain][0].originals) == 2 and not originals_on_disk()


def test_other_settings_make_another_dataset(cli, fivek, photos):
    result = cli.json(
        "prepare fivek-official --set input=lightroom --set size=full --set expert=A --limit 1 --keep-originals"
    )
    assert result["name"] == "fivek-official-expert-a-size-full-input-lightroom"
    _, before, after = stored(result["name"])[fivek[2]]
    for found, expected in zip((before, after), (lambda a, b: (a, b // 2))(*photos(2, (500, 640))), strict=True):
        assert found.dtype == torch.uint16 and (to_float(found) - to_float(expected)).abs().max() < 0.5 / 255
    assert len(originals_on_disk()) == 4


def test_a_server_that_fails_midway_costs_no_finished_pair(cli, internet, fivek):
    internet.faults[f"{MIT}/img/tiff16_c/{fivek[0]}.tif"] = [Reply(403)]
    del internet.files[f"{MIT}/img/dng/{fivek[1]}.dng"]
    assert "(HTTP 403); run this again to resume, or download" in cli.attempt("prepare fivek-official").err
    assert "HTTP 404" in cli.json("prepare fivek-official")["rejected"][fivek[1]]
    assert [len(internet.asked(f"{name}.dng")) for name in (fivek[0], fivek[2])] == [1, 1]


def test_mit_s_archive_gives_the_raws_and_their_categories(cli, internet, fivek):
    name = fivek[1]
    files = {
        f"fivek_dataset/raw_photos/HQa1to700/photos/{name}.dng": internet.files[f"{MIT}/img/dng/{name}.dng"],
        "fivek_dataset/categories.txt": f"{name},indoor,None,artificial,people\n".encode(),
    }
    write({"fivek_dataset.tar": tarred(files)})
    cli("prepare fivek-official --from fivek_dataset.tar")
    row = json.loads(next(open_dataset("fivek-official").folder.glob("*/metadata.jsonl")).read_text())
    assert (row["name"], row["location"], row["time"]) == (name, "indoor", "unknown")
    assert not internet.asked(".dng") and not internet.asked(".json") and Path("fivek_dataset.tar").exists()


@pytest.mark.filterwarnings("ignore")
def test_prophoto_converts_as_colour_science_does(shared):
    import colour

    codes = read_codes(shared / "data/photos/prophoto16.tif")[0]
    linear = colour.RGB_to_RGB(codes.permute(1, 2, 0).numpy() ** 1.8, "ProPhoto RGB", "sRGB", "Bradford")
    images = colour.cctf_encoding(linear.clip(0, 1), "sRGB"), to_float(prophoto_to_srgb(codes)).permute(1, 2, 0).numpy()
    assert colour.delta_E(*(colour.XYZ_to_Lab(colour.sRGB_to_XYZ(each)) for each in images), "CIE 1976").mean() < 0.05


@pytest.fixture
def bursts(internet, photos):
    """The bucket. Every sensor darkens towards its right, by a different amount in each colour."""
    ids = ["0006_20160722_115157_431", "0006_20160722_115230_002", "33TJ_20160801_090000_100"]
    ids += ["4KK2_20160905_101010_010", "5a9e_20150403_162152_482", "synthetic_0001"]
    gains = torch.stack([torch.linspace(1, most, SIZE[1]) for most in (3, 2, 1.5)])[:, None]
    shading = np.ones((3, 2, 4), np.float32)
    shading[:, 1] = 3, 2, 2, 1.5
    tifffile.imwrite(shading_file := io.BytesIO(), shading, photometric="minisblack", planarconfig="contig")
    for index, name in enumerate(ids):
        before, after = photos(index % 5, SIZE)
        zoomed = resize(after[:, 24:-24, 32:-32], SIZE)
        final = [after, after.flip(2).rot90(1, (1, 2)), zoomed, photos(0, SIZE)[1], after, after][index]
        model = {1: "angler", 4: "Nexus 5"}.get(index, "Nexus 6P")
        internet.files |= {
            f"{BUCKET}/results_20171023/{name}/merged.dng": dng(light(before) / gains),
            f"{BUCKET}/results_20171023/{name}/final.jpg": encoded(final, ".jpg"),
            f"{BUCKET}/results_20171023/{name}/reference_frame.txt": b"1\n",
            f"{BUCKET}/bursts/{name}/payload_N000.dng": dng(torch.zeros(3, 400, 400), model=model),
            f"{BUCKET}/bursts/{name}/lens_shading_map_N000.tiff": b"another frame's",
            f"{BUCKET}/bursts/{name}/lens_shading_map_N001.tiff": shading_file.getvalue(),
        }
    internet.page_size = 10
    return ids


def test_hdrplus_undoes_shading_orientation_and_zoom(cli, internet, bursts, photos):
    plain, mirrored, zoomed, unrelated, *_ = bursts
    internet.faults[f"{BUCKET}/results_20171023/{plain}/merged.dng"] = [Reply(503), 1000]
    result = cli.json("prepare hdrplus-official --set test_fraction=0.5")
    assert (result["name"], result["input"]["encoding"]) == ("hdrplus-official-test_fraction-0.5", "xyz")
    pairs = stored(result["name"])
    assert (set(pairs), set(result["rejected"])) == ({plain, mirrored, zoomed}, {unrelated})
    evenly_lit = [to_float(develop(dng(light(photos(n, SIZE)[0])), Path(), "xyz")) for n in range(3)]
    expected = evenly_lit[0], evenly_lit[1].flip(2).rot90(1, (1, 2)), resize(evenly_lit[2][:, 24:-24, 32:-32], SIZE)
    for name, wanted in zip((plain, mirrored, zoomed), expected, strict=True):
        assert (to_float(pairs[name][1]) - wanted).abs().mean() < 0.003
    assert all(seen.range for seen in internet.asked("payload")) and not originals_on_disk()


def test_a_day_s_bursts_stay_on_one_side(cli, internet, bursts, monkeypatch):
    monkeypatch.setattr("benchkit.data.sources.hdrplus.fitted", lambda before, after, size: (before, before))
    write({path.removeprefix(f"{BUCKET}/"): content for path, content in internet.files.items()}, "bucket")
    sides = set()
    for seed in range(4):
        result = cli.json(
            f"prepare hdrplus-official --from bucket --set camera=all --set test_fraction=0.5 --set seed={seed}"
        )
        splits = {name: pair.input.path.split("/")[0] for name, (pair, *_) in stored(result["name"]).items()}
        assert sorted(splits) == bursts[:5] and splits[bursts[0]] == splits[bursts[1]]
        sides.add(splits[bursts[0]])
    assert sides == {"train", "test"} and not internet.seen
