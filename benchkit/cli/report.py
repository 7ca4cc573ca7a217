from pathlib import Path
from typing import Annotated

import typer

from benchkit.cli.common import RUNS, Json, Protocol, Runs, print_json

app = typer.Typer(help="Turn stored runs into tables.")


@app.command()
def leaderboard(
    protocol: Protocol = "standard",
    runs: Runs = RUNS,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the files.", show_default="RUNS/report")] = None,
    as_json: Json = False,
) -> None:
    """Rank the runs on each dataset, in the terminal and as Markdown and CSV."""
    from benchkit.experiments.records import read_evaluations, run_folders
    from benchkit.reporting.leaderboard import board_tables, build_boards, write_leaderboard
    from benchkit.reporting.tables import print_table

    boards = build_boards(read_evaluations(run_folders(runs)), protocol)
    files = write_leaderboard(boards, out or runs / "report")
    if as_json:
        print_json({"tables": boards, "files": [path.resolve() for path in files]})
    else:
        for board in boards:
            for table in board_tables(board):
                print_table(table)
        typer.echo(f"Written: {', '.join(map(str, files))}")
