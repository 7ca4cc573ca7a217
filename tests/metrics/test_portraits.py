import numpy as np
import pytest
import torch
from skimage.color import lab2rgb

import benchkit
from benchkit.errors import BenchkitError

HALF = (torch.arange(400) < 200).expand(300, 400)
ALL = ["psnr", "delta_e", "psnr_hc", "delta_e_hc"]


@pytest.mark.parametrize(
    ("mask", "gain", "share"),
    [(HALF, 2.041, 0.75), (HALF.numpy() * 1, 2.041, 0.75), (HALF[None] * 0.01, 2.041, 0.75), (HALF * 0, 6.021, 0.5)],
)
def test_the_background_counts_half(mask, gain, share):
    target = torch.full((3, 300, 400), 100, dtype=torch.uint8)
    scores = benchkit.score(target + 9, target, mask=mask, metrics=ALL)
    assert scores["psnr_hc"] - scores["psnr"] == pytest.approx(gain, abs=5e-4)
    assert scores["delta_e_hc"] == pytest.approx(share * scores["delta_e"])


def test_errors_on_people_count_in_full():
    target = torch.full((3, 300, 400), 0.5)
    scores = benchkit.score(target + HALF / 4, target, "neurop", ALL, mask=HALF)
    assert (scores["psnr_hc"], scores["delta_e_hc"]) == pytest.approx((scores["psnr"], scores["delta_e"]))


@pytest.mark.parametrize(("groups", "expected"), [("aaa", 2), ("aaab", 1), ("abcd", 0), ("abab", (8 + 392) / 4)])
def test_each_group_counts_once_with_its_sample_variance(groups, expected):
    colours = [(40, 0, 5), (50, 2, 5), (60, 4, 5), (50, 30, 5)][: len(groups)]
    outputs = np.stack([lab2rgb(np.full((8, 8, 3), colour, float)) for colour in colours])
    found = benchkit.score(outputs, protocol="neurop", metrics=["glc"], groups=groups)
    assert found == {"glc": pytest.approx(expected, rel=1e-3)}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"metrics": ["glc"]}, "pass groups="),
        ({"mask": HALF}, "masks are 1 of 400×300"),
        ({"groups": [1, 2]}, "2 entries"),
        ({"mask": torch.ones(16, 16), "metrics": ["psnr"]}, "uses masks"),
        ({"groups": [1], "metrics": ["psnr"]}, "uses groups"),
    ],
)
def test_what_is_refused(given, said):
    with pytest.raises(BenchkitError, match=said):
        benchkit.score(torch.rand(3, 16, 16), torch.rand(3, 16, 16), **given)
