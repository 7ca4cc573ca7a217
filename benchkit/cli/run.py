import shlex
from typing import Annotated

import typer

from benchkit.cli.common import (
    RUNS,
    Device,
    Json,
    Protocol,
    RunMethod,
    Runs,
    Split,
    TrainedOn,
    print_json,
    summarise,
    users_prints_aside,
)


def run(
    method: RunMethod = None,
    dataset: Annotated[str | None, typer.Option(help="A prepared dataset.", show_default="the recipe's")] = None,
    recipe: Annotated[str | None, typer.Option(help="A recipe's name or a TOML file.", show_default="paper")] = None,
    weights: Annotated[str | None, typer.Option(help="Only score these: a released name, run folder or file.")] = None,
    trained_on: TrainedOn = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Fixes the random choices; on a CPU, the result.")
    ] = 0,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting of the recipe.")
    ] = None,
    split: Split = "test",
    protocol: Protocol = "standard",
    save_outputs: Annotated[bool, typer.Option("--save-outputs", help="Keep the outputs, as PNG.")] = False,
    runs: Runs = RUNS,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Train a method and score it. The same command again resumes or reuses the training."""
    from benchkit.devices import choose_device
    from benchkit.experiments import run as experiment
    from benchkit.metrics.protocols import find_protocol
    from benchkit.models.weights import implied_method
    from benchkit.reporting.tables.formats import print_table
    from benchkit.reporting.tables.leaderboard import run_notes, run_table

    find_protocol(protocol)
    method = method or implied_method(weights)
    job = experiment.Job(
        method=method,
        dataset=dataset,
        recipe=recipe,
        weights=weights,
        trained_on=trained_on,
        seed=seed,
        set=tuple(assignments or ()),
        split=split,
    )
    with users_prints_aside():
        evaluation, folder, outputs = experiment.run(job, runs, choose_device(device), save_outputs=save_outputs)
    if evaluation is None:
        if as_json:
            return print_json({"protocol": protocol, "count": 0, "mean": None, "path": folder.resolve()})
        use = shlex.join(["--method", method, "--weights", str(folder)])
        return typer.echo(
            f"Trained; unrelated folders have nothing to score. Use it: benchkit enhance PHOTO --out DIR {use}"
        )
    if as_json:
        facts = evaluation.model_dump(exclude={"format_version", "configuration", "scores", "curve", "groups"})
        paths = {"path": folder.resolve(), "outputs": outputs and outputs.resolve()}
        return print_json(summarise(evaluation.scores, protocol) | paths | facts)
    print_table(run_table(evaluation, protocol))
    for line in run_notes(evaluation):
        typer.echo(line)
    typer.echo(f"Run: {folder}" + (f"\nOutputs: {outputs}" if outputs else ""))
    return None
