from typing import Annotated, Literal

import typer

from benchkit.cli.common import RUNS, Json, Runs, print_json


def list_things(
    what: Annotated[Literal["datasets", "methods", "weights", "protocols", "sweeps", "runs"], typer.Argument()],
    runs: Runs = RUNS,
    as_json: Json = False,
) -> None:
    """Show the datasets, methods, weights, protocols, sweeps or runs that there are."""
    from benchkit.reporting import inventory
    from benchkit.reporting.tables import print_table

    rows = inventory.runs(runs) if what == "runs" else getattr(inventory, what)()
    if as_json:
        print_json(rows)
    elif rows:
        notes = [inventory.cited_only()] if what == "methods" else []
        print_table(inventory.to_table(what.capitalize(), rows)._replace(notes=notes))
    else:
        typer.echo("No runs yet. `benchkit run` makes one, and so does `benchkit demo`.")
