import time

import pytest

from benchkit.data.matching import match


def paired(inputs, targets):
    """Each input's target, or "-"."""
    found = match(inputs.split(), targets.split())
    assert found.target_of == match(inputs.split()[::-1], targets.split()[::-1]).target_of
    return " ".join(found.target_of.get(name, "-") for name in inputs.split())


@pytest.mark.parametrize(
    ("inputs", "targets"),
    [
        ("A É trip/a", "a e\u0301 Trip/A"),
        ("7 007", "7 007"),
        ("IMG_7 IMG_10 x", "IMG_007 IMG_010 x"),
        ("low00007", "normal7"),
        ("low00007 low00010", "normal7 normal10"),
        ("test/low1 train/low1", "test/normal1 train/normal1"),
        ("a0001_enhanced b_enhanced", "a0001 b"),
        ("img_1_out img_1_2_out", "img_1 img_1_2"),
        ("lut3d_a0001 lut3d_a0002", "a0001 a0002"),
        ("a_x4 b_x4", "a b"),
        ("sea_low sky_low", "sea-gt sky-gt"),
        ("sea/low sky/low", "sea/gt sky/gt"),
        ("photo1", "photo1-edit"),
        ("r00816405t r0a12t", "00816405t 0a12t"),
        ("a0001 a0002", "a0001-jmac_DSC1459 a0002-dgw_005"),
        ("a b", "trip/a home/b"),
        ("a0001-x_N1.5 a0001-x_P1 a0001-x_0", "a0001-x a0001-x a0001-x"),
        ("a_under a_over b_under", "a_gt a_gt b_gt"),
        ("0_0 0_0_1 0_1 0_1_1 0_10 0_10_1 9_0", "0_0 0_0 0_1 0_1 0_10 0_10 9_0"),
        ("0_0 0_0_1 0_0_2", "0_0 0_0 0_0"),
        ("under/1 under/2 over/1 over/2", "1 2 1 2"),
        ("ev-1_a ev-1_b ev+1_a ev+1_b", "a b a b"),
        ("01_00_0.1s 01_01_0.04s 02_00_0.1s", "01_00_10s 01_00_10s 02_00_30s"),
        ("scene1/ev0 scene1/ev1 scene2/ev0", "scene1/gt scene1/gt scene2/gt"),
        ("0001x4 0002x4", "0001 0002"),
        ("1/1 1/2 2/1 2/2", "1 1 2 2"),
        ("7/1 7/2 1/1 1/2 1/7", "7 7 1 1 1"),
    ],
)
def test_names_that_go_together(inputs, targets):
    assert paired(inputs, " ".join(dict.fromkeys(targets.split()))) == targets


@pytest.mark.parametrize(
    ("inputs", "targets", "expected"),
    [
        ("1_2", "12", "-"),
        ("img12 img13", "img1", "- -"),
        ("x_1.5", "x_1.05 x_1", "-"),
        ("cat", "dog", "-"),
        ("a b cat1", "a b dog1", "a b -"),
        ("7 07", "7", "7 -"),
        ("07", "7 007", "-"),
        ("1_1 1_2", "2_1 2_2", "- -"),
        ("day1/a day1/b", "day2/a day2/b", "- -"),
        ("x/a y/a", "a", "- -"),
        ("1a 2a 3a", "1b 2b 4b", "- - -"),
        ("x/a x/b y/a", "a b", "- - -"),
        ("a b old/a old/b", "a b", "a b - -"),
        ("img_1 img_1_2", "img_1", "img_1 -"),
        ("img_1 img_2 img_1_2 img_1_3", "img_1 img_2", "img_1 img_2 - -"),
        ("a b img_1_2", "a b img_1", "a b -"),
        ("a b img_1", "a b img_1_2", "a b -"),
        ("img_1_out img_2_out img_1_2_out", "img_1 img_2", "img_1 img_2 -"),
        ("a b a_2 a_3 b_3", "a b a_2", "a b a_2 - -"),
        ("a", "a_expert1 a_expert2", "-"),
        ("IMG_1 IMG_2 IMG_3", "edit-0 edit-1 edit-2", "- - -"),
        ("low1 low2 low3", "normal1 normal3", "normal1 - normal3"),
        ("1/2 2/1", "1 2", "- -"),
    ],
)
def test_doubt_leaves_a_name_alone(inputs, targets, expected):
    assert paired(inputs, targets) == expected


def test_what_is_left_and_what_was_guessed_are_told():
    found = match(["a", "7", "z"], ["a", "007", "y"])
    assert (found.lone_inputs, found.lone_targets) == (["z"], ["y"])
    assert found.how == "Paired 1 by what the names have in common, such as '7' with '007'."
    assert match(["a"], ["A"]).how is None
    assert match([], ["a"]).lone_targets == ["a"] and match(["a"], []).lone_inputs == ["a"]


@pytest.mark.slow
def test_many_names_are_matched_quickly():
    started = time.process_time()
    found = match([f"{n // 5}_{n % 5}" for n in range(50_000)], [f"{n:05}" for n in range(10_000)])
    assert not found.lone_inputs and time.process_time() - started < 10
