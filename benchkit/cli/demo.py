import typer

from benchkit.cli.common import RUNS, Device, Json, Runs, print_json


def demo(runs: Runs = RUNS, device: Device = None, as_json: Json = False) -> None:
    """Prepare a small synthetic dataset, then train, score and time the 3D LUT on it. Needs no network."""
    from benchkit.devices import choose_device
    from benchkit.experiments.demo import run_demo
    from benchkit.reporting.boards import build_boards
    from benchkit.reporting.figures.gallery import write_before_after
    from benchkit.reporting.tables.formats import print_table
    from benchkit.reporting.tables.leaderboard import board_tables

    evaluations, speeds = run_demo(runs, choose_device(device))
    [board] = build_boards(evaluations, "standard", speeds)
    picture = write_before_after(runs / "report" / "demo.png", evaluations[-1])
    if as_json:
        print_json({"tables": [board], "picture": picture.resolve()})
    else:
        for table in board_tables(board):
            print_table(table)
        typer.echo(f"Before and after: {picture}")
