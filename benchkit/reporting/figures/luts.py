"""`report luts`: slices of lut3d's basis LUTs, and of their blends for three photos."""

from collections.abc import Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from benchkit.errors import BenchkitError, UsageError
from benchkit.models.architectures.lut3d import Lut3D
from benchkit.ops import identity_lut
from benchkit.ownership import Ledger
from benchkit.progress import skipping
from benchkit.reporting.boards import Board
from benchkit.reporting.choosing import Choice
from benchkit.reporting.figures.examples import find_examples, shrunk
from benchkit.reporting.figures.gallery import figure_stem
from benchkit.reporting.figures.grids import draw_grid
from benchkit.reporting.figures.outputs import Outputs
from benchkit.reporting.figures.shown import one_seed
from benchkit.reporting.figures.style import figure_files, wrap

SLICES = 5
BLUES = [f"blue {level / (SLICES - 1):g}" for level in range(SLICES)]
AXES = "Red runs right and green up."


def _slices(lut: Tensor) -> list[Tensor]:
    """(3, D, D, D) -> at a few levels of blue, a picture with red running right and green up."""
    return list(lut[:, torch.linspace(0, lut.shape[1] - 1, SLICES).round().long()].flip(2).unbind(1))


def _draw_bases(board: Board, rows: dict[str, Outputs]) -> Figure:
    """A basis LUT is signed and has no scale of its own."""
    lines = []
    for label, outputs in rows.items():
        run = outputs.evaluation
        model, fold = outputs.rebuilt(run.scores.images[0]).model, f", fold {run.folds[0]}" if run.folds else ""
        if not isinstance(model, Lut3D):
            raise UsageError(f"{label} has no basis LUTs; choose runs of lut3d")
        for number, lut in enumerate(model.luts, 1):
            lines.append(
                (f"{wrap(label + fold, 20)}\nbasis {number}", _slices(0.5 + lut / (2 * lut.abs().max() + 1e-9)))
            )
    return draw_grid(f"Basis LUTs, with 0 as grey. {AXES} Scored on {board.dataset}.", BLUES, lines, cell_inches=1.4)


def _draw_blends(board: Board, rows: dict[str, Outputs]) -> Figure:
    """The first row's, and beside them every row's results."""
    (label, first), *others = rows.items()
    lines: list[tuple[str, list[Tensor | None]]] = []
    captions: list[list[str]] = [[]]
    for example in find_examples(first, board.protocol):
        [weights], [lut], _ = first.rebuilt(example.name).model.plan_for(example.model_input)
        pair = first.dataset.read_pair(first.pairs[example.name])
        results = [shrunk(outputs.output(example.name, *pair)) for _, outputs in others]
        lines.append((example.kind, [example.before, *_slices(lut), example.after, *results]))
        captions.append(["weights " + ", ".join(f"{weight:.2f}" for weight in weights)])
    lines.insert(0, ("identity", [None, *_slices(identity_lut(lut.shape[-1])), *[None] * len(rows)]))
    title, headings = f"{label} on {board.dataset}: each photo's own LUT. {AXES}", [wrap(name, 20) for name in rows]
    return draw_grid(title, ["Input", *BLUES, *headings], lines, captions=captions, cell_inches=1.6)


@torch.no_grad()
def _files(board: Board, rows: dict[str, Outputs], out: Path) -> dict[Path, bytes]:
    run = next(iter(rows.values())).evaluation
    bases = figure_files(_draw_bases(board, rows), figure_stem("basis-luts", board, run, out))
    return bases | figure_files(_draw_blends(board, rows), figure_stem("blended-luts", board, run, out))


def write_chosen_luts(choices: Sequence[Choice], board: Board, out: Path) -> list[Path]:
    rows = {choice.label: Outputs(one_seed(choice, board, None).run) for choice in choices}
    return Ledger().write(_files(board, rows, out))


def write_best_luts(boards: Sequence[Board], out: Path) -> list[Path]:
    """Each board's best lut3d, and beside it the best that has one fixed LUT."""
    files: dict[Path, bytes] = {}
    for board in boards:
        if rows := [row for row in board.scored if row.method == "lut3d" and row.parameters]:
            fixed = [row for row in rows if row.pool[0].model.get("adaptive") is False]
            with skipping():
                files |= _files(board, {row.name: Outputs(row.pool[0]) for row in rows[:1] + fixed[:1]}, out)
    if not files:
        raise BenchkitError("there is no lut3d run to draw; make one with `benchkit run --method lut3d`")
    return Ledger().write(files)
