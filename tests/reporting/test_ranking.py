import numpy as np
import pytest
from scipy import stats

from benchkit.reporting.ranking import compare, range_quantile
from benchmarks.ranks import UNEQUAL, World
from tests.reporting.records import IMAGES, NOISE

TABLES = 400  # A true share of 5% stays under 7.5%, 99 times in 100.


def test_the_margin_is_that_of_a_plain_jackknife():
    groups = np.repeat(range(10), 6)
    found = compare([IMAGES[None], (IMAGES + NOISE)[None]], [False] * 2, groups)
    moves = [NOISE[groups != group].mean() - NOISE.mean() for group in range(10)]
    assert found.margins[0, 1] == pytest.approx(stats.t.ppf(0.975, 9) * np.linalg.norm(moves), rel=1e-3)


@pytest.mark.parametrize(("rows", "freedom"), [(2, 1), (2, 1e9), (3, 2), (21, 5), (12, 100), (1000, 1), (1000, 1e9)])
def test_tukeys_bound_is_scipys(rows, freedom):
    expected = stats.studentized_range.ppf(0.95, rows, freedom) / 2**0.5
    assert range_quantile(rows, freedom) == pytest.approx(expected, rel=1e-3)


def test_unequal_groups_leave_the_mean_that_of_the_images():
    groups = np.repeat(range(10), [2, 3, 4, 5, 6, 6, 7, 8, 9, 10])
    assert compare([IMAGES[None], NOISE[None]], [False] * 2, groups).means == pytest.approx(
        [IMAGES.mean(), NOISE.mean()]
    )


@pytest.mark.parametrize(
    ("methods", "world"),
    [
        *((methods, World([1] * images)) for methods in (3, 7, 21) for images in (6, 15, 500)),
        (7, World([8] * 6, agreement=1)),
        (3, World(UNEQUAL[2], agreement=1)),
        (21, World(UNEQUAL[3], agreement=1)),
        (7, World([1] * 10, spread=4)),
        (7, World(kinship=0.95)),
        (7, World([1] * 10, noise="heavy")),
        (7, World(seeds=[2], seed_noise=0.2)),
        (3, World(seeds=[5], seed_noise=3)),
        (7, World(seeds=[2], seed_noise=3, seed_spread=16)),
        (21, World(seeds=[3], seed_noise=3, seed_spread=16)),
        (7, World(seeds=[3, 1, 1, 1, 1, 1, 1], seed_noise=3)),
        (7, World([4] * 6, agreement=0.5, seeds=[3, 1], seed_noise=0.5, jitter=1)),
    ],
)
@pytest.mark.slow
def test_equal_methods_seldom_differ(methods, world):
    assert world.false_share(methods, TABLES) <= 0.075


@pytest.mark.parametrize(("seeds", "over_all"), [([1], 0.77), ([3], 0.55), ([3] + [1] * 11, 0.2)])
def test_a_lead_of_one_decibel_is_found(seeds, over_all):
    worst = World(lead=1, seeds=seeds, seed_noise=0.05 * (max(seeds) > 1)).ranks(12, TABLES)[:, 0, 1]
    assert (worst < 12).mean() > 0.85 and (worst == 1).mean() > over_all


def test_only_what_learned_borrows_the_luck_of_training():
    rows = [IMAGES + np.array([[0], [1], [2]]), IMAGES[None] + 20, IMAGES[None] + 19.9]
    assert compare(rows, [True, False, False], range(60)).ranks == [(3, 3), (1, 1), (2, 2)]
    assert compare(rows, [True, True, True], range(60)).ranks == [(3, 3), (1, 2), (1, 2)]


def test_identical_rows_are_not_told_apart_by_rounding():
    assert compare([IMAGES[None], np.tile(IMAGES, (3, 1)) + 1e-12], [True] * 2, range(60)).ranks == [(1, 2)] * 2


def test_without_an_image_that_is_finite_in_every_row_nothing_is_shown():
    rows = [np.where(np.arange(60) % 2 == side, np.inf, IMAGES)[None] for side in (0, 1)]
    assert compare(rows, [False] * 2, range(60)).ranks == [(1, 2)] * 2
