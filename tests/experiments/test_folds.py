from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchkit.data.splits import deal
from benchkit.experiments.folds import views_of
from benchkit.records.runs import fold_folder, read_evaluations

FOLDS = "run --method csrnet --dataset tiny --recipe fast --set epochs=1 --folds 3 --metric psnr"


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.integers(2, 5))
def test_groups_stay_whole_and_folds_even(groups, count):
    folds = deal([f"p{index}" for index in range(len(groups))], groups, count)
    sizes = [folds.count(fold) for fold in range(count)]
    assert len({*zip(groups, folds, strict=True)}) == len({*groups})
    assert max(sizes) - min(sizes) <= max(Counter(groups).values())


@pytest.mark.parametrize(("split", "count"), [("all", 12), ("train", 9)])
def test_each_pair_is_scored_once_by_a_fold_that_lacks_it(tiny, split, count):
    parts = [[{pair.name for pair in side} for side in view.divide("test")] for view in views_of(tiny, split, 4)]
    assert sum(len(scored) for _, scored in parts) == len(set().union(*(scored for _, scored in parts))) == count
    assert all(len(train | scored) == len(train) + len(scored) == count for train, scored in parts)


def test_folds_make_one_ranked_row_beside_methods_that_learn_nothing(cli, tiny):
    results = [cli.json(f"{FOLDS} --seed {seed}") for seed in (0, 1)]
    cli("run --method auto --dataset tiny --folds 3")
    [table] = cli.json("report leaderboard")["tables"]
    assert table["count"] == 12 and sorted(row["seeds"] for row in table["rows"] if row["rank"]) == [[], [0, 1]]
    assert cli.json(FOLDS) == results[0]

    # A fold has seen the dataset's own test pairs, and alone gives the scores that it gave in the whole.
    [whole] = read_evaluations([run := Path(results[0]["path"])])
    alone = cli.json(f"run --weights {fold_folder(run, whole.folds[-1])} --dataset tiny --folds 3 --runs other")
    [again] = read_evaluations([Path(alone["path"])])
    scores = [each.scores.protocols["standard"].per_image["psnr"] for each in (whole, again)]
    assert [a == b for a, b in zip(*scores, strict=True)] == [fold == whole.folds[-1] for fold in whole.folds]
    assert not alone["ranked"]


def test_too_many_folds_are_refused(cli, tiny):
    assert "12 separate" in cli.error(f"{FOLDS} --folds 13", status=2)
