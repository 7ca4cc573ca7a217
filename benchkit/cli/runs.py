from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchkit.cli.common import RUNS, Json, Runs, print_json

if TYPE_CHECKING:
    from benchkit.reporting.run_summaries import Summary

app = typer.Typer(help="Show, compare and remove runs. RUN is a folder or a --name, and stands for all its seeds.")

_RUN = "A run's folder or its --name."
Run = Annotated[str, typer.Argument(metavar="RUN", help=_RUN)]


def _seeds(runs: Path, word: str) -> list["Summary"]:
    from benchkit.records.lookup import find_runs
    from benchkit.reporting.run_summaries import summarise

    found = filter(None, map(summarise, find_runs(runs, word)))
    return sorted(found, key=lambda run: (run.trained_on or "", run.seed or 0))


@app.command()
def show(run: Run, runs: Runs = RUNS, as_json: Json = False) -> None:
    """Show a run's seeds, scores, settings, data and code."""
    from benchkit.reporting.run_summaries import mean_scores
    from benchkit.reporting.tables.formats import print_table
    from benchkit.reporting.tables.runs import shown

    seeds = _seeds(runs, run)
    if as_json:
        each = [seed.model_dump() | {"source": seed.source} for seed in seeds]
        print_json({"name": seeds[0].name, "runs": each, "mean": mean_scores(seeds)})
    else:
        for table in shown(seeds):
            print_table(table)


@app.command()
def diff(first: Run, second: Run, runs: Runs = RUNS, as_json: Json = False) -> None:
    """Show how two runs differ in settings, code, data, seeds, scores and your own source."""
    from benchkit.reporting.run_summaries import compare_runs
    from benchkit.reporting.tables.formats import print_table
    from benchkit.reporting.tables.runs import compared

    difference = compare_runs(_seeds(runs, first), _seeds(runs, second))
    if as_json:
        return print_json(difference)
    tables = [*compared(difference, [first, second])]
    for table in tables:
        print_table(table)
    for patch in difference.source.values():
        typer.echo(patch)
    if not (tables or difference.source):
        typer.echo("They have the same settings, code, data and seeds, and no scores.")
    return None


@app.command()
def rm(
    words: Annotated[list[str], typer.Argument(metavar="RUN...", help=_RUN)], runs: Runs = RUNS, as_json: Json = False
) -> None:
    """Remove runs, each with all its seeds. Files that benchkit did not write stay."""
    from benchkit.progress import format_bytes, printable
    from benchkit.records.removal import remove_runs

    removed = remove_runs(runs, words)
    if as_json:
        return print_json({"removed": removed})
    for each in removed:
        count = f"{len(each.files)} file{'s' * (len(each.files) != 1)}"
        typer.echo(f"Removed {printable(each.path)}: {count}, {format_bytes(each.bytes)}.")
        if each.left:
            names = ", ".join(map(printable, each.left[:5])) + f" and {len(each.left) - 5} more" * (len(each.left) > 5)
            typer.echo(f"  Left there, as benchkit cannot show that the run wrote them: {names}.")
    return None
