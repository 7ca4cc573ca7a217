"""LOL-v2 in each of its layouts, its overlap with LOL and VE-LOL, and the small sets without targets."""

from io import BytesIO
from itertools import permutations
from pathlib import Path

import pytest
from PIL import Image

from benchkit.data.cards import card_names, find_card
from benchkit.errors import BenchkitError
from benchkit.experiments.leaks import declared, is_unseen, overlapping
from benchkit.records.runs import Lesson, Provenance
from tests.data.files import encoded, lol, under, write, zipped
from tests.data.test_ppr10k import prepared
from tests.pictures import sample_photo

REAL = {"Train": ["00001", "00002"], "Test": ["00698", "00699", "00700"]}
SYNTHETIC = {"Train": ["00816405t", "a0e1b2c3t"], "Test": ["fe0a11d9t"]}


def part(photos, names, low, normal):
    """The first two test pairs share a target."""
    files = {}
    for split, (index, name) in [(each, entry) for each in names for entry in enumerate(names[each])]:
        before, after = photos(index if split == "Train" else 2 + index // 2)
        files[f"{split}/{low}{name}.png"] = encoded(before // (1 + index), ".png")
        files[f"{split}/{normal}{name}.png"] = encoded(after, ".png")
    return files


def both_parts(photos, low, normal):
    real, synthetic = part(photos, REAL, f"Low/{low}", f"Normal/{normal}"), part(photos, SYNTHETIC, "Low/r", "Normal/r")
    return under("Real_captured", real) | under("Synthetic", synthetic)


@pytest.mark.parametrize(("card", "names", "prefix"), [("lolv2-real", REAL, ""), ("lolv2-syn", SYNTHETIC, "r")])
def test_every_layout_is_one_dataset(internet, photos, expecting, card, names, prefix):
    expecting(train=2, test=len(names["Test"]))
    authors, repack = (download.url.split("/")[-2] for download in find_card(card).downloads)
    internet.add_drive_file(repack, zipped(under("LOLv2", both_parts(photos, "", ""))))
    found = [prepared(card=card, name="repack")]
    internet.add_drive_file(authors, zipped(under("LOL-v2", both_parts(photos, "low", "normal"))))
    found.append(prepared(card=card))
    write({"real.zip": zipped(part(photos, REAL, "Input/", "GT/"))}, "hub")
    write({"synthetic.zip": zipped(part(photos, SYNTHETIC, "Input/r", "GT/"))}, "hub")
    found.append(prepared("hub", card=card, name="hub"))
    assert len({each.manifest.fingerprint for each in found}) == 1 and found[1].manifest.published_as == card
    assert [pair.name for pair in found[2].manifest.splits["test"]] == [prefix + name for name in names["Test"]]
    assert found[0].groups("test") == [0, 0, 1][: len(names["Test"])]
    with pytest.raises(BenchkitError, match="holds no pairs"):
        prepared("hub/real.zip" if prefix else "hub/synthetic.zip", card=card, name="other")


def test_overlap_is_mutual():
    pairs = {(name, other) for name in card_names() for other in find_card(name).overlaps}
    assert pairs == {*permutations(["lol", "lolv2-real", "velol"], 2), *permutations(["lolv2-syn", "velol-syn"])}


def test_weights_never_rank_on_an_overlapping_dataset(photos, expecting):
    files = part(photos, REAL, "Low/low", "Normal/normal")
    write(under("Real_captured", files) | under("VE-LOL-L-Cap-Full", files), "d")
    expecting(train=2, test=3)
    real = prepared("d", card="lolv2-real")
    prepared("d", card="velol", name="renamed")  # With the very same training pairs.
    own = declared("lolv2-real")
    assert is_unseen(Provenance(method="m", **own), real, "test")
    assert is_unseen(Provenance(method="m", trained_on="lolv2-real"), real, "test")
    for word in (declared("lol"), declared("renamed"), {"trained_on": "velol"}):
        for weights in (Provenance(method="m", **word), Provenance(method="m", earlier=[Lesson(**word)], **own)):
            assert not is_unseen(weights, real, "test") and overlapping(weights, real) == [word["trained_on"]]


def test_test_splits_alone_do_not_stand_for_one_another(cli, photos):
    write(lol(train=0) | under("Real_captured", part(photos, {"Test": REAL["Test"]}, "Low/", "Normal/")), "d")
    first, real = prepared("d", card="lol"), prepared("d", card="lolv2-real")
    assert first.training_fingerprint("test") == real.training_fingerprint("test")
    score = "score d/Real_captured/Test/Low --dataset lolv2-real --metric psnr --name"
    assert cli.json(f"{score} own --trained-on lolv2-real")["ranked"]
    assert not cli.json(f"{score} other --trained-on lol")["ranked"]
    assert "lol overlaps lolv2-real" in " ".join(cli("report leaderboard --no-photos").split())


def test_a_small_set_is_scored_by_niqe(cli, shared):
    Image.fromarray(sample_photo().permute(1, 2, 0).numpy()[:200, :300] // 3).save(bitmap := BytesIO(), "BMP")
    write(
        {"sets.zip": zipped({"Test/LIME/1.bmp": bitmap.getvalue(), "Test/MEF/a.png": encoded(sample_photo(), ".png")})}
    )
    write({"1.bmp": bitmap.getvalue()}, "own")
    assert "1 photos to score" in cli("prepare lime --from sets.zip")
    assert "no pictures in a folder named DICM" in cli.error("prepare dicm --from sets.zip")
    result = cli.json("run --method identity --dataset lime")
    assert (result["split"], result["ranked"], result["dataset"]["published_as"]) == ("test", False, None)
    assert result["mean"] == cli.json("score own --metric niqe")["mean"]
    assert cli.json("score own --dataset lime --name theirs")["mean"] == result["mean"]
    assert cli.json("prepare unpaired --name mine --input own")["fingerprint"] == result["dataset"]["fingerprint"]
    assert "no targets to learn from" in cli.error("run --method lut3d --dataset lime", status=2)
    assert Path("home/datasets/lime/test/metadata.jsonl").exists()
