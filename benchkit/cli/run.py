import shlex
from typing import Annotated, Literal

import typer

from benchkit.cli.common import (
    RUNS,
    Device,
    Json,
    Metrics,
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
    weights: Annotated[str | None, typer.Option(help="Only score these: a released name, run or file.")] = None,
    init: Annotated[
        str | None, typer.Option(metavar="WEIGHTS", help="Fine-tune these, named as for --weights.")
    ] = None,
    trained_on: TrainedOn = None,
    name: Annotated[str | None, typer.Option(help="What to call the run and its seeds. It retrains nothing.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Fixes the random choices; on a CPU, the result.")
    ] = 0,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting of the recipe.")
    ] = None,
    split: Split = "test",
    folds: Annotated[
        int | None,
        typer.Option(min=2, metavar="K", help="Score every pair, each by one of K models that did not see it."),
    ] = None,
    log: Annotated[Literal["tensorboard"] | None, typer.Option(help="Also write the curves there, live.")] = None,
    metrics: Metrics = None,
    protocol: Protocol = "standard",
    save_outputs: Annotated[bool, typer.Option("--save-outputs", help="Keep the outputs, as PNG.")] = False,
    runs: Runs = RUNS,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Train a method and score it. The same command again resumes or reuses the training."""
    from benchkit.devices import choose_device
    from benchkit.experiments import run as experiment
    from benchkit.experiments.environment import describe_choice
    from benchkit.metrics.protocols import find_protocol
    from benchkit.models.weights import implied_method
    from benchkit.progress import headed
    from benchkit.records.lookup import find_weights
    from benchkit.reporting.tables.formats import print_table
    from benchkit.reporting.tables.leaderboard import run_notes, run_table

    find_protocol(protocol)
    weights, init = weights and find_weights(runs, weights, seed or None, dataset), init and find_weights(runs, init)
    method = method or implied_method(weights or init)
    job = experiment.Job(
        method=method,
        dataset=dataset,
        recipe=recipe,
        weights=weights,
        init=init,
        folds=folds,
        trained_on=trained_on,
        seed=seed,
        set=tuple(assignments or ()),
        split=split,
        metrics=tuple(metrics or ()),
    )
    chosen = choose_device(device)
    with users_prints_aside(), headed(describe_choice(chosen, device)):
        evaluation, folder, outputs = experiment.run(
            job, runs, chosen, save_outputs=save_outputs, tensorboard=bool(log), name=name
        )
    if evaluation is None:
        if as_json:
            return print_json({"protocol": protocol, "count": 0, "mean": None, "path": folder.resolve()})
        use = shlex.join(["--method", method, "--weights", str(folder)])
        return typer.echo(
            f"Trained; only a --metric such as niqe needs no targets. Use it: benchkit enhance PHOTO --out DIR {use}"
        )
    if as_json:
        facts = evaluation.model_dump(exclude={"format_version", "configuration", "scores", "curve", "groups"})
        paths = {"path": folder.resolve(), "outputs": outputs and outputs.resolve()}
        return print_json(summarise(evaluation.scores, protocol) | paths | facts | {"name": evaluation.name})
    print_table(run_table(evaluation, protocol))
    for line in run_notes(evaluation):
        typer.echo(line)
    typer.echo(f"Run: {folder}" + (f"\nOutputs: {outputs}" if outputs else ""))
    return None
