"""Whose pictures stand side by side: one table that all the chosen rows share, and one seed of each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.records.runs import Evaluation
from benchkit.reporting.boards import Board, build_boards
from benchkit.reporting.choosing import Choice
from benchkit.reporting.figures.outputs import Outputs
from benchkit.reporting.figures.trust import is_users_own
from benchkit.reporting.rows import Row


class Shown(NamedTuple):
    label: str
    run: Evaluation
    is_ranked: bool
    has_other_seeds: bool

    def score(self, protocol: str, metric: str, name: str) -> float:
        value = self.run.scores.protocols[protocol].per_image[metric][self.run.scores.images.index(name)]
        return math.nan if value is None else value


def common_board(choices: Sequence[Choice], dataset: str | None, split: str | None, protocol: str | None) -> Board:
    runs = [run for choice in choices for run in choice.evaluations]
    if dataset and dataset not in (names := {run.dataset.name for run in runs}):
        raise unknown("scored dataset", dataset, names)
    boards = build_boards([run for run in runs if dataset in (None, run.dataset.name)], protocol)
    boards = [board for board in boards if split in (None, board.split)]
    its = {choice.label: [board for board in boards if _rows_of(choice, board)] for choice in choices}
    common = [board for board in boards if all(_rows_of(choice, board) for choice in choices)]
    if not common:
        found = "; ".join(f"{label}: {' and '.join(b.title for b in own) or 'nothing'}" for label, own in its.items())
        raise UsageError(f"these rows were not scored on the same data in the same way ({found}); score them alike")
    if len(common := [board for board in common if board.split == "test"] or common) > 1:
        raise UsageError(f"these rows share {' and '.join(b.title for b in common)}; choose with --dataset or --split")
    return common[0]


def _rows_of(choice: Choice, board: Board) -> list[Row]:
    own = {run.configuration for run in choice.evaluations}
    return [row for row in board.scored if row.pool[0].configuration in own]


def one_seed(choice: Choice, board: Board, seed: int | None) -> Shown:
    """The lowest, as the best would be chosen on the scored photos. A row of one seed has no choice."""
    row, *others = _rows_of(choice, board)
    if others:
        raise UsageError(f"{choice.label!r} stands for both {row.name} and {others[0].name}; give each its own label")
    runs = sorted(row.pool, key=lambda run: run.seed or 0)
    if not (fitting := [run for run in runs if seed in (None, run.seed) or len(runs) == 1]):
        raise UsageError(f"{choice.label} has no seed {seed}; choose from {', '.join(str(run.seed) for run in runs)}")
    return Shown(choice.label, fitting[0], board.is_fair(row) or not row.learned, len(runs) > 1)


def outputs_of(row: Shown) -> Outputs:
    """Naming a run is the user's word for their own code, but not for any other that its record may name."""
    outputs = Outputs(row.run, [row.run.method])
    if ":" in row.run.method and not outputs.saved and not is_users_own(row.run.method):
        raise BenchkitError(
            f"{row.label} needs {row.run.method}, which is not defined in your own files in the working directory; "
            "work from the folder that has it or, if you trust it, repeat its `benchkit run` with --save-outputs"
        )
    return outputs
