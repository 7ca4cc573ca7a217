from pathlib import Path
from typing import Annotated

import typer

from benchkit.cli.common import RUNS, Device, Json, Protocol, Runs, Split, TrainedOn, print_json, summarise
from benchkit.errors import UsageError


def score(
    output_dir: Annotated[Path, typer.Argument(help="Any method's outputs.")],
    target_dir: Annotated[Path | None, typer.Argument(help="The targets, named alike.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Or use its targets, and add a row to its leaderboard.")] = None,
    name: Annotated[str | None, typer.Option(help="What to call that row.")] = None,
    trained_on: TrainedOn = None,
    split: Split = "test",
    protocol: Protocol = "standard",
    runs: Runs = RUNS,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score a folder of outputs, against a folder of targets or a prepared dataset."""
    from benchkit.devices import choose_device
    from benchkit.experiments.outside import record_outputs
    from benchkit.experiments.run import open_scored
    from benchkit.experiments.scoring import score_folders
    from benchkit.metrics.protocols import find_protocol
    from benchkit.progress import printable
    from benchkit.reporting.tables.formats import Table, print_table
    from benchkit.reporting.tables.numbers import format_scores, headings, score_notes

    find_protocol(protocol)
    if target_dir and split != "test":
        raise UsageError("a folder of targets has no splits; leave out --split, or give --dataset and --name instead")
    if target_dir and dataset is None and name is None and trained_on is None:
        scored, evaluation = score_folders(output_dir, target_dir, protocol, choose_device(device)), None
    elif dataset is not None and name is not None and not target_dir:
        evaluation = record_outputs(
            output_dir, name, trained_on, open_scored(dataset, split), split, runs, choose_device(device)
        )
        scored = evaluation.scores
    else:
        raise UsageError("give either a folder of targets, or both --dataset and --name for a leaderboard's row")
    scores, folder = scored.protocols[protocol], evaluation and evaluation.folder
    if as_json:
        details = {"images": scored.images, "per_image": scores.per_image, "path": folder and folder.resolve()}
        print_json(summarise(scored, protocol) | details | {"ranked": evaluation and evaluation.ranked})
    else:
        title = f"{name or printable(output_dir)}, {len(scored.images)} pairs, {protocol} protocol"
        notes = score_notes(scored, protocol) + [f"Recorded in {folder}."] * bool(folder)
        if evaluation and trained_on is None:
            notes.append("It is ranked only with --trained-on DATASET, or --trained-on none if it learns nothing.")
        elif evaluation and not evaluation.ranked:
            notes.append(f"It is not ranked: training on {trained_on} may have shown it these pictures.")
        print_table(Table(title, [format_scores(scores.mean)], headings(), notes))
