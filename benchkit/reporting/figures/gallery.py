"""The papers' pictures: results beside their targets, and the stages of a sequence."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchkit.errors import BenchkitError, unknown
from benchkit.models.contract import Stage
from benchkit.ownership import Ledger
from benchkit.progress import skipping
from benchkit.records.runs import Evaluation
from benchkit.reporting.boards import Board
from benchkit.reporting.figures.examples import Example, find_examples, find_stages
from benchkit.reporting.figures.grids import Difference, draw_grid
from benchkit.reporting.figures.outputs import Outputs
from benchkit.reporting.figures.style import figure_files, render, wrap
from benchkit.reporting.rows import Row
from benchkit.storage import folder_name


def best_rows(boards: Sequence[Board], names: Sequence[str]) -> Iterator[tuple[Board, Row]]:
    """Each board's best row for each of these methods, or for every method."""
    scored = {row.method for board in boards for row in board.scored}
    for name in set(names) - scored:
        raise unknown("scored method", name, scored)
    for board in boards:
        best = {row.method: row for row in reversed(board.scored) if row.method in (names or scored)}
        yield from ((board, row) for row in best.values())


def figure_stem(kind: str, board: Board, run: Evaluation, out: Path) -> Path:
    return out / f"{board.file_stem(kind)}-{folder_name(run.method, run.configuration[:6])}"


def _label(example: Example) -> str:
    return wrap(f"{example.kind}, {example.psnr:.1f} dB", 20)


def write_before_after(path: Path, evaluation: Evaluation) -> Path:
    rows = [(_label(each), [each.before, each.after, each.target]) for each in find_examples(Outputs(evaluation))]
    title = f"{evaluation.method} on {evaluation.dataset}, {evaluation.split} split"
    return Ledger().write_beside(path, render(draw_grid(title, ["Before", "After", "Target"], rows), "png"))


def _draw_results(title: str, examples: Sequence[Example], difference: Difference) -> Figure:
    maps = [each.error if difference == "delta_e" else (each.after - each.target).norm(dim=0) for each in examples]
    rows = [
        (_label(each), [each.before, each.after, each.target, map]) for each, map in zip(examples, maps, strict=True)
    ]
    return draw_grid(title, ["Input", "Output", "Target", "Difference"], rows, difference=difference)


def _draw_stages(title: str, examples: Sequence[Example], stages: Sequence[Sequence[Stage]]) -> Figure:
    columns = ["Input", *(f"after {stage.operator.replace('_', ' ')}" for stage in stages[0]), "Target"]
    rows = [
        (_label(each), [each.before, *(stage.image for stage in steps), each.target])
        for each, steps in zip(examples, stages, strict=True)
    ]
    captions = [["", *(f"strength {stage.strength.item():+.2f}" for stage in steps)] for steps in stages]
    return draw_grid(title, columns, rows, captions=captions, cell_inches=2)


def write_galleries(
    boards: Sequence[Board],
    names: Sequence[str],
    out: Path,
    random: int | None = None,
    difference: Difference = "delta_e",
) -> list[Path]:
    files: dict[Path, bytes] = {}
    for board, row in best_rows(boards, names):
        with skipping():
            outputs = Outputs(row.pool[0], names)
            title, examples = f"{row.name} on {board.title}", find_examples(outputs, board.protocol, random)
            files |= figure_files(
                _draw_results(title, examples, difference), figure_stem("gallery", board, row.pool[0], out)
            )
            if all(stages := [find_stages(outputs, example) for example in examples]):
                files |= figure_files(
                    _draw_stages(title, examples, stages), figure_stem("stages", board, row.pool[0], out)
                )
    if not files:
        raise BenchkitError("no run could be shown; mend what is named above")
    return Ledger().write(files)
