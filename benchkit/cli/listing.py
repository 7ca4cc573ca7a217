from typing import Annotated, Literal

import typer

from benchkit.cli.common import RUNS, Json, Runs, print_json


def list_things(
    what: Annotated[Literal["datasets", "methods", "weights", "protocols", "sweeps", "runs"], typer.Argument()],
    runs: Runs = RUNS,
    as_json: Json = False,
) -> None:
    """Show the datasets, methods, weights, protocols, sweeps or runs that there are."""
    from benchkit.reporting.tables import listings
    from benchkit.reporting.tables.formats import print_table
    from benchkit.reporting.tables.runs import listed, runs_table

    rows = listed(runs) if what == "runs" else getattr(listings, what)()
    if as_json:
        print_json(rows)
    elif rows and what == "runs":
        print_table(runs_table(rows))
    elif rows:
        notes = [listings.cited_only()] if what == "methods" else []
        table = listings.to_table(what.capitalize(), rows)
        print_table(table._replace(rows=table.cells.loc[:, table.cells.ne("").any()], notes=notes))
    else:
        typer.echo("No runs yet. `benchkit run` makes one, and so does `benchkit demo`.")
