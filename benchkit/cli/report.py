import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from benchkit.cli.common import RUNS, Json, Runs, print_json, users_prints_aside
from benchkit.errors import BenchkitError, UsageError
from benchkit.metrics.protocols import PROTOCOLS

if TYPE_CHECKING:
    from benchkit.records.speeds import Speed
    from benchkit.reporting.boards import Board
    from benchkit.reporting.tables.formats import Table

app = typer.Typer(help="Turn stored runs into tables, figures and a page.")

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="For the files.", show_default="RUNS/report")]
Protocol = Annotated[
    str | None,
    typer.Option(help=f"One of {', '.join(PROTOCOLS)}.", show_default="the dataset's published one, or standard"),
]


def _boards(runs: Path, protocol: str | None, speeds: Sequence["Speed"] = ()) -> list["Board"]:
    from benchkit.records.runs import read_evaluations, run_folders
    from benchkit.reporting.boards import build_boards

    if not (boards := build_boards(read_evaluations(run_folders(runs)), protocol, speeds)):
        raise BenchkitError(f"{runs} has no scored runs; make one with `benchkit run`, or point --runs at them")
    return boards


def _show(tables: Iterable["Table"], files: Sequence[Path], as_json: bool, /, **content: object) -> None:
    from benchkit.reporting.tables.formats import print_table

    if as_json:
        return print_json(content | {"files": [path.resolve() for path in files]})
    for table in tables:
        print_table(table)
    return typer.echo("\n  ".join(["Written:", *map(str, files)]))


@app.command()
def leaderboard(
    protocol: Protocol = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="A line for every table.", show_default=False)] = "",
    photos: Annotated[bool, typer.Option(help="Also write photos.html, with example results.")] = True,
    runs: Runs = RUNS,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Rank the runs on each dataset: here, as Markdown, CSV and LaTeX, as figures, and as one HTML page."""
    from benchkit.progress import printable
    from benchkit.records.speeds import read_speeds
    from benchkit.reporting.files import write_leaderboard
    from benchkit.reporting.tables.leaderboard import board_tables

    speeds, out, note = read_speeds(runs), out or runs / "report", printable(note)
    boards = _boards(runs, protocol, speeds)
    files = write_leaderboard(boards, speeds, out, note, photos)
    _show((table for board in boards for table in board_tables(board, note)), files, as_json, tables=boards)


@app.command()
def speed(runs: Runs = RUNS, out: Out = None, as_json: Json = False) -> None:
    """Time and memory against resolution, for each machine, photo and engine."""
    from benchkit.records.speeds import read_speeds
    from benchkit.reporting.files import write_speeds
    from benchkit.reporting.tables.speed import speed_tables

    if not (speeds := read_speeds(runs)):
        raise BenchkitError(f"{runs} has no timings; measure some with `benchkit speed --method lut3d`")
    _show(speed_tables(speeds), write_speeds(speeds, out or runs / "report"), as_json, speeds=speeds)


@app.command()
def gallery(
    methods: Annotated[list[str] | None, typer.Option("--method", help="Only this one; repeatable.")] = None,
    random: Annotated[
        int | None, typer.Option(min=1, max=20, metavar="N", help="So many random photos, the same for every method.")
    ] = None,
    difference: Annotated[Literal["delta_e", "l2"], typer.Option(help="What the last column shows.")] = "delta_e",
    protocol: Protocol = None,
    runs: Runs = RUNS,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Each method's best, median and worst result, and the stages of the sequential methods."""
    from benchkit.reporting.figures.gallery import write_galleries

    with users_prints_aside():
        files = write_galleries(_boards(runs, protocol), methods or [], out or runs / "report", random, difference)
    _show([], files, as_json)


@app.command()
def luts(
    rows: Annotated[
        list[str] | None,
        typer.Option("--row", metavar="RUN[=LABEL]", help="Repeatable.", show_default="the best, and a fixed LUT"),
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="If the rows share several.")] = None,
    split: Annotated[str | None, typer.Option(help="If the rows share several.", show_default="test")] = None,
    protocol: Protocol = None,
    runs: Runs = RUNS,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Slices of lut3d's basis LUTs, and of the first row's blends for three photos, beside each row's results."""
    from benchkit.reporting.choosing import choose_rows
    from benchkit.reporting.figures.luts import write_best_luts, write_chosen_luts
    from benchkit.reporting.figures.shown import common_board

    out = out or runs / "report"
    if rows:
        choices = choose_rows(runs, rows)
        files = write_chosen_luts(choices, common_board(choices, dataset, split, protocol), out)
    elif dataset or split:
        raise UsageError("--dataset and --split choose among the scores of a --row; add one, or leave them out")
    else:
        files = write_best_luts(_boards(runs, protocol), out)
    _show([], files, as_json)


@app.command()
def ablation(
    setting: Annotated[str | None, typer.Option(metavar="KEY", help="Only this one, as in model.luts.")] = None,
    metric: Annotated[str, typer.Option(help="For the charts: any that the runs were scored by.")] = "psnr",
    protocol: Protocol = None,
    runs: Runs = RUNS,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """A metric against each setting in which otherwise equal trainings differ."""
    from benchkit.reporting.ablations import ablation_table, find_ablations
    from benchkit.reporting.files import write_ablations

    found = find_ablations(_boards(runs, protocol), setting)
    listed = [
        {"setting": varied, "dataset": board.dataset, "points": [{"value": value, "row": row} for value, row in points]}
        for board, varied, points in found
    ]
    _show(map(ablation_table, found), write_ablations(found, metric, out or runs / "report"), as_json, ablations=listed)


@app.command()
def table(
    rows: Annotated[list[str], typer.Option("--row", metavar="RUN[=LABEL]", help="A run with its seeds; repeatable.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .tex, .md or .csv.")],
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="C",
            help="A metric, params, macs, time, memory or training; repeatable.",
            show_default="the metrics and params",
        ),
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Add gaps to this row in the first metric, with intervals.")
    ] = None,
    datasets: Annotated[
        list[str] | None, typer.Option("--dataset", metavar="NAME", help="Repeatable.", show_default="all the rows'")
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="For macs, time and memory.", show_default="1920x1080, or as timed"),
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", metavar="MODULE:NAME", help="A model of yours that may be built, to count its macs."),
    ] = None,
    protocol: Protocol = None,
    runs: Runs = RUNS,
    as_json: Json = False,
) -> None:
    """The rows and columns that you choose, on one dataset or several, as a table for a paper."""
    from benchkit.records.speeds import read_speeds
    from benchkit.reporting.choosing import choose_rows
    from benchkit.reporting.files import write_table
    from benchkit.reporting.tables.paper import paper_table, to_frame
    from benchkit.reporting.tabulating import Request, compare_rows

    sides = None
    if size is not None:
        from benchkit.experiments.speed import parse_resolution

        sides = parse_resolution(size)
    request = Request(columns or (), against, datasets or (), protocol, sides, methods or ())
    with users_prints_aside():
        found = compare_rows(choose_rows(runs, rows), read_speeds(runs), request)
    shown, figures = paper_table(found), to_frame(found).to_dict("records")
    files = write_table(found, shown, out)
    _show([shown], files, as_json, title=shown.title, rows=figures, notes=shown.notes, hints=shown.hints)


@app.command()
def compare(
    rows: Annotated[list[str], typer.Option("--row", metavar="RUN[=LABEL]", help="A run to show; repeatable.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .pdf or .png.")],
    images: Annotated[list[str] | None, typer.Option("--image", metavar="NAME", help="A photo; repeatable.")] = None,
    photos: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many to pick by rule.", show_default="up to 3")
    ] = None,
    zooms: Annotated[
        list[str] | None,
        typer.Option("--zoom", metavar="X,Y,W,H", help="In pixels, or none; repeatable.", show_default="two found"),
    ] = None,
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", metavar="M", help="Repeatable.", show_default="psnr and ssim")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Of rows that have several.", show_default="the lowest")] = None,
    width: Annotated[float, typer.Option(min=2, max=20, metavar="INCHES", help="One column is 3.25.")] = 6.875,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="If the rows share several.")] = None,
    split: Annotated[str | None, typer.Option(help="If the rows share several.", show_default="test")] = None,
    protocol: Protocol = None,
    runs: Runs = RUNS,
    as_json: Json = False,
) -> None:
    """The input, each row's result and the target side by side, with zoomed insets and scores, for a paper."""
    from benchkit.reporting.choosing import choose_rows
    from benchkit.reporting.figures.comparison import Request, write_comparison

    request = Request(images or (), photos, zooms or (), metrics or (), seed, dataset, split, protocol, width)
    with users_prints_aside():
        shown = write_comparison(choose_rows(runs, rows), request, out)
    if not as_json:
        for image in shown["images"]:  # As options, to be adjusted.
            boxes = (f" --zoom {','.join(map(str, zoom))}" for zoom in image["zooms"])
            typer.echo(f"--image {shlex.quote(image['name'])}{''.join(boxes) or ' --zoom none'}")
        typer.echo(f"Caption: {shown['caption']}")
    _show([], [out], as_json, **shown)


@app.command()
def curves(
    rows: Annotated[
        list[str] | None,
        typer.Option("--row", metavar="RUN[=LABEL]", help="Repeatable: these in one figure.", show_default="one each"),
    ] = None,
    runs: Runs = RUNS,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR|FILE", help="A folder, or a .pdf or .png.", show_default="RUNS/report")
    ] = None,
    as_json: Json = False,
) -> None:
    """Each loss term, the learning rate and the validation scores by epoch, of unfinished trainings too."""
    from benchkit.reporting.figures.curves import write_curves

    files, trainings = write_curves(runs, rows or [], out or runs / "report")
    _show([], files, as_json, trainings=trainings)


@app.command()
def study(
    name: Annotated[str, typer.Argument(metavar="NAME")], runs: Runs = RUNS, out: Out = None, as_json: Json = False
) -> None:
    """Each method's share of a study's votes, with intervals over participants and photos."""
    from benchkit.reporting.study_results import count_votes, shares_frame, shares_table, write_study
    from benchkit.study.design import study_folder

    results = count_votes(study_folder(runs, name))
    files, rows = write_study(results, out or runs / "report"), shares_frame(results).to_dict("records")
    _show([shares_table(results)], files, as_json, **results.counts, rows=rows)
