from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from benchkit.imaging.files import read_image
from benchkit.reporting.shares import shares
from benchkit.study.design import open_study
from benchkit.study.votes import Votes
from benchmarks.study import simulate


@pytest.mark.parametrize("case", [(20, 30, 0, 0), (20, 30, 1, 0), (20, 30, 0, 1.5), (20, 30, 1, 1.5, True)])
def test_intervals_cover_simulated_preferences(case):
    covered, width = simulate(*case, studies=200)
    assert covered > 0.92 and width < (0.25 if any(case[2:]) else 0.08)


def test_unanimous_votes_leave_doubt_and_one_participant_gives_no_interval():
    people, photos = np.divmod(np.arange(60), 10)
    always, never = shares([0] * 60, people, photos, 2)
    assert 0.3 < always.low < 0.9 and always.high == 1 and never.high == pytest.approx(1 - always.low)
    assert shares([0, 1, 1], [7, 7, 7], [0, 1, 2], 2)[1] == (2, pytest.approx(2 / 3), None, None)


def test_the_report_counts_votes_and_keeps_labels_as_text(folder, cli):
    assert "has no votes yet" in cli.error("report study poll")
    votes, labels = Votes(folder), [row.label for row in open_study(folder).rows]
    for favourite, stamina in ((2, 4), (2, 4), (0, 2)):
        participant = ""
        for _ in range(stamina):
            screen, _ = votes.current(participant, 4, 3)
            participant = screen.participant
            votes.cast(screen, screen.rows.index(favourite) + 1)
        report = cli.json("report study poll")
    assert [report[key] for key in ("votes", "participants", "finished", "photos")] == [10, 3, 2, 4]
    assert [(row["label"], row["share"]) for row in report["rows"]] == [
        (labels[2], 0.8),
        (labels[0], 0.2),
        (labels[1], 0),
    ]
    assert "<script" not in Path("runs/report/study-poll.md").read_text().replace("\\<", "")
    for name, column in (("csv", "label"), ("votes.csv", "chosen")):
        assert not pd.read_csv(f"runs/report/study-poll.{name}")[column].str.startswith("=").any()


def test_a_study_holds_the_scored_results_and_is_never_replaced(tiny, cli):
    outputs = Path(cli.json("run --method auto --dataset tiny --name auto --save-outputs")["outputs"])
    cli("run --method identity --dataset tiny --name same")
    assert "2 to 12" in cli.error("study create poll --row auto", status=2)
    assert "only 3 photos" in cli.error("study create poll --row auto --row same --photos 4", status=2)
    made = cli.json("study create poll --row same --row auto=Ours --photos 2")
    assert [row["label"] for row in made["rows"]] == ["same", "Ours"] and len({*made["photos"]}) == 2
    for number, name in enumerate(made["photos"]):
        first, same, auto = (read_image(Path(made["path"], f"pictures/{number}-{each}.png")) for each in range(3))
        assert torch.equal(first, same) and torch.equal(auto, read_image(outputs / f"{name}.png"))
    assert "may hold votes" in cli.error("study create poll --row auto --row same")
    assert len(cli.json("list runs")) == 2
    assert cli.attempt("study create twins --row auto=A --row auto=B").err.count("very same result") == 1
