from typing import Annotated, Literal

import typer

from benchkit.cli.common import RUNS, Json, Runs, print_json, users_prints_aside
from benchkit.errors import BenchkitError

app = typer.Typer(help="Let people vote blindly on methods' results. `benchkit report study` counts the votes.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The study's.")]


@app.command()
def create(
    name: Name,
    rows: Annotated[list[str], typer.Option("--row", metavar="RUN[=LABEL]", help="A scored run; repeatable.")],
    photos: Annotated[int | None, typer.Option(min=1, help="How many to draw.", show_default="100, or all")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of that draw.")] = 0,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="If the rows share several.")] = None,
    split: Annotated[Literal["test", "val"] | None, typer.Option(show_default="test, where it was scored")] = None,
    runs: Runs = RUNS,
    as_json: Json = False,
) -> None:
    """Draw photos at random, and render each row's results."""
    from benchkit.reporting.choosing import choose_rows
    from benchkit.reporting.study_pictures import render_study
    from benchkit.study.design import study_folder

    folder = study_folder(runs, name)
    with users_prints_aside():
        study = render_study(folder, choose_rows(runs, rows), photos, seed, dataset, split)
    if as_json:
        return print_json({"path": folder.resolve(), "rows": study.rows, "photos": [p.name for p in study.photos]})
    summary = f"{folder} holds {len(study.rows)} results for each of {len(study.photos)} photos of {study.dataset}."
    return typer.echo(f"{summary} Start it with `benchkit study serve {name}`.")


@app.command()
def serve(
    name: Name,
    host: Annotated[str, typer.Option(help="0.0.0.0 admits other machines, over plain HTTP.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8765,
    runs: Runs = RUNS,
) -> None:
    """Print the participants' link, and take their votes until Ctrl-C."""
    from benchkit.study.design import study_folder

    try:
        from benchkit.study import server
    except ModuleNotFoundError as error:
        raise BenchkitError(
            f"serving a study needs {error.name}; install benchkit with its extra, as in pip install '.[study]'"
        ) from None
    server.serve(study_folder(runs, name), host, port, typer.echo)
