import sys
from contextlib import redirect_stdout
from typing import Annotated, Literal

import typer

from benchkit.cli.common import RUNS, Device, Json, Protocol, Runs, print_json, summarise


def run(
    method: Annotated[str, typer.Option(help="A name from `benchkit list methods`, or module:factory.")],
    dataset: Annotated[str | None, typer.Option(help="A prepared dataset.", show_default="the recipe's")] = None,
    recipe: Annotated[str | None, typer.Option(help="A recipe's name or a TOML file.", show_default="paper")] = None,
    weights: Annotated[str | None, typer.Option(help="Only score these: a released name, run folder or file.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Fixes every random choice.")] = 0,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting of the recipe.")
    ] = None,
    split: Annotated[
        Literal["test", "val"],
        typer.Option(help="val holds out a tenth of the training pairs, to choose settings."),
    ] = "test",
    protocol: Protocol = "standard",
    save_outputs: Annotated[bool, typer.Option("--save-outputs", help="Keep the outputs, as PNG.")] = False,
    runs: Runs = RUNS,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Train a method and score it. The same command again resumes or reuses the training."""
    from benchkit.experiments import run as experiment
    from benchkit.metrics.protocols import find_protocol
    from benchkit.reporting.leaderboard import board_tables, build_boards
    from benchkit.reporting.tables import print_table

    find_protocol(protocol)
    with redirect_stdout(sys.stderr):  # A user's model may print.
        evaluation, folder, outputs = experiment.run(
            method,
            dataset,
            recipe_name=recipe,
            weights=weights,
            seed=seed,
            assignments=assignments or [],
            split=split,
            runs=runs,
            device_name=device,
            save_outputs=save_outputs,
        )
    if as_json:
        facts = evaluation.model_dump(exclude={"format_version", "configuration", "scores"})
        paths = {"path": folder.resolve(), "outputs": outputs and outputs.resolve()}
        return print_json(summarise(evaluation.scores, protocol) | paths | facts)
    for table in board_tables(*build_boards([evaluation], protocol)):
        print_table(table._replace(rows=[{k: v for k, v in table.rows[0].items() if k != "#"}]))
    if evaluation.conversion:
        typer.echo("Inputs were converted from {} to {}.".format(*evaluation.conversion))
    typer.echo(f"Run: {folder}" + (f"\nOutputs: {outputs}" if outputs else ""))
    return None
