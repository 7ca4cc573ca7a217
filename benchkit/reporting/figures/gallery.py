"""The papers' pictures: results beside their targets, the stages of a sequence, and slices of LUTs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from benchkit.errors import BenchkitError, unknown
from benchkit.models.architectures.lut3d import Lut3D
from benchkit.models.contract import Stage
from benchkit.ops import identity_lut
from benchkit.ownership import Ledger
from benchkit.progress import skipping
from benchkit.records.runs import Evaluation
from benchkit.reporting.boards import Board
from benchkit.reporting.figures.examples import Example, find_examples, find_stages
from benchkit.reporting.figures.grids import draw_grid
from benchkit.reporting.figures.outputs import Outputs
from benchkit.reporting.figures.style import figure_files, render
from benchkit.reporting.rows import Row
from benchkit.storage import folder_name

SLICES = 5
BLUES = [f"blue {level / (SLICES - 1):g}" for level in range(SLICES)]


def best_rows(boards: Sequence[Board], names: Sequence[str]) -> Iterator[tuple[Board, Row]]:
    """Each board's best row for each of these methods, or for every method."""
    scored = {row.method for board in boards for row in board.scored}
    for name in set(names) - scored:
        raise unknown("scored method", name, scored)
    for board in boards:
        best = {row.method: row for row in reversed(board.scored) if row.method in (names or scored)}
        yield from ((board, row) for row in best.values())


def _stem(kind: str, board: Board, row: Row, out: Path) -> Path:
    return out / f"{board.file_stem(kind)}-{folder_name(row.method, row.pool[0].configuration[:6])}"


def _label(example: Example) -> str:
    return f"{example.kind}, {example.psnr:.1f} dB"


def write_before_after(path: Path, evaluation: Evaluation) -> Path:
    rows = [(_label(each), [each.before, each.after, each.target]) for each in find_examples(Outputs(evaluation))]
    title = f"{evaluation.method} on {evaluation.dataset}, {evaluation.split} split"
    return Ledger().write_beside(path, render(draw_grid(title, ["Before", "After", "Target"], rows), "png"))


def _draw_results(title: str, examples: Sequence[Example]) -> Figure:
    rows = [(_label(each), [each.before, each.after, each.target, each.error]) for each in examples]
    return draw_grid(title, ["Input", "Output", "Target", "Difference"], rows)


def _draw_stages(title: str, examples: Sequence[Example], stages: Sequence[Sequence[Stage]]) -> Figure:
    columns = ["Input", *(f"after {stage.operator.replace('_', ' ')}" for stage in stages[0]), "Target"]
    rows = [
        (_label(each), [each.before, *(stage.image for stage in steps), each.target])
        for each, steps in zip(examples, stages, strict=True)
    ]
    captions = [["", *(f"strength {stage.strength.item():+.2f}" for stage in steps)] for steps in stages]
    return draw_grid(title, columns, rows, captions=captions, cell_inches=2)


def write_galleries(boards: Sequence[Board], names: Sequence[str], out: Path) -> list[Path]:
    files: dict[Path, bytes] = {}
    for board, row in best_rows(boards, names):
        with skipping():
            outputs = Outputs(row.pool[0], names)
            title, examples = f"{row.name} on {board.title}", find_examples(outputs, board.protocol)
            files |= figure_files(_draw_results(title, examples), _stem("gallery", board, row, out))
            if all(stages := [find_stages(outputs, example) for example in examples]):
                files |= figure_files(_draw_stages(title, examples, stages), _stem("stages", board, row, out))
    if not files:
        raise BenchkitError("no run could be shown; mend what is named above")
    return Ledger().write(files)


def _slices(lut: Tensor) -> list[Tensor]:
    """(3, D, D, D) -> at a few levels of blue, a picture with red running right and green up."""
    return list(lut[:, torch.linspace(0, lut.shape[1] - 1, SLICES).round().long()].flip(2).unbind(1))


def _draw_bases(name: str, model: Lut3D) -> Figure:
    """A basis LUT is signed and has no scale of its own."""
    rows = [(f"basis {n}", _slices(0.5 + lut / (2 * lut.abs().max() + 1e-9))) for n, lut in enumerate(model.luts, 1)]
    return draw_grid(f"{name}: basis LUTs, with 0 as grey. Red runs right and green up.", BLUES, rows, cell_inches=1.4)


def _draw_blends(name: str, outputs: Outputs, size: int, examples: Sequence[Example]) -> Figure:
    rows: list[tuple[str, list[Tensor | None]]] = [("identity", [None, *_slices(identity_lut(size)), None])]
    captions: list[list[str]] = [[]]
    for example in examples:
        [weights], [lut], _ = outputs.rebuilt(example.name).model.plan_for(example.model_input)
        rows.append((example.kind, [example.before, *_slices(lut), example.after]))
        captions.append(["weights " + ", ".join(f"{weight:.2f}" for weight in weights)])
    title = f"{name}: each photo's own LUT. Red runs right and green up."
    return draw_grid(title, ["Input", *BLUES, "Output"], rows, captions=captions, cell_inches=1.6)


@torch.no_grad()
def write_luts(boards: Sequence[Board], out: Path) -> list[Path]:
    files: dict[Path, bytes] = {}
    for board in boards:
        if row := next((row for row in board.scored if row.method == "lut3d" and row.parameters), None):
            with skipping():
                outputs, name = Outputs(run := row.pool[0]), f"{row.name} on {board.dataset}"
                model, fold = outputs.rebuilt(run.scores.images[0]).model, f", fold {run.folds[0]}" if run.folds else ""
                assert isinstance(model, Lut3D)
                files |= figure_files(_draw_bases(name + fold, model), _stem("basis-luts", board, row, out))
                blends = _draw_blends(name, outputs, model.luts.shape[-1], find_examples(outputs, board.protocol))
                files |= figure_files(blends, _stem("blended-luts", board, row, out))
    if not files:
        raise BenchkitError("there is no lut3d run to draw; make one with `benchkit run --method lut3d`")
    return Ledger().write(files)
