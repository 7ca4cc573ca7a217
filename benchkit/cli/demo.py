import typer

from benchkit.cli.common import RUNS, Device, Json, Runs, print_json


def demo(runs: Runs = RUNS, device: Device = None, as_json: Json = False) -> None:
    """Prepare a small synthetic dataset, train the 3D LUT on it and score it. Needs no network."""
    from benchkit.experiments.demo import run_demo
    from benchkit.reporting.leaderboard import board_tables, build_boards
    from benchkit.reporting.pictures import write_before_after
    from benchkit.reporting.tables import print_table

    dataset, results = run_demo(runs, device)
    [board] = build_boards([result.evaluation for result in results], "standard")
    picture = runs / "report" / "demo.png"
    write_before_after(picture, dataset, results[-1])
    if as_json:
        print_json({"tables": [board], "picture": picture.resolve()})
    else:
        for table in board_tables(board):
            print_table(table)
        typer.echo(f"Before and after: {picture}")
