from pathlib import Path
from typing import Annotated

import typer

from benchkit.cli.annotations import GroupBy, GroupList, Masks
from benchkit.cli.common import (
    RUNS,
    Device,
    Json,
    Metrics,
    Protocol,
    Runs,
    Split,
    TrainedOn,
    print_json,
    summarise,
    users_prints_aside,
)
from benchkit.errors import UsageError


def score(
    output_dir: Annotated[Path, typer.Argument(help="Any method's outputs.")],
    target_dir: Annotated[Path | None, typer.Argument(help="The targets, named alike.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Or use its targets, and add a row to its leaderboard.")] = None,
    name: Annotated[str | None, typer.Option(help="What to call that row.")] = None,
    trained_on: TrainedOn = None,
    split: Split = "test",
    mask_folder: Masks = None,
    group_list: GroupList = None,
    group_by: GroupBy = None,
    metrics: Metrics = None,
    protocol: Protocol = "standard",
    runs: Runs = RUNS,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score a folder of outputs, against a folder of targets or a prepared dataset, or alone with --metric niqe."""
    from benchkit.devices import choose_device
    from benchkit.experiments.outside import record_outputs
    from benchkit.experiments.run import open_scored
    from benchkit.experiments.scoring import Annotations, metrics_for, score_alone, score_folders
    from benchkit.metrics.choice import check_used, choose_metrics
    from benchkit.metrics.protocols import find_protocol
    from benchkit.progress import printable
    from benchkit.reporting.tables.formats import Table, print_table
    from benchkit.reporting.tables.numbers import format_scores, score_notes

    find_protocol(protocol)
    if dataset is None and split != "test":
        raise UsageError("a folder has no splits; leave out --split, or give --dataset and --name instead")
    given = Annotations(mask_folder, group_list, group_by)
    if dataset is not None and any(given):
        raise UsageError("a dataset has its own masks and groups; leave out --mask, --groups and --group-by")
    with users_prints_aside():
        chosen, where, evaluation = choose_metrics(metrics, *given.has), choose_device(device), None
        check_used(chosen, *given.has)
        if dataset is not None and name is not None and not target_dir:
            data = open_scored(dataset, split, or_unpaired=bool(metrics))
            evaluation = record_outputs(
                output_dir, name, trained_on, data, split, runs, where, metrics_for(metrics, data)
            )
            scored = evaluation.scores
        elif (dataset, name, trained_on) != (None, None, None):
            raise UsageError("give either a folder of targets, or both --dataset and --name for a leaderboard's row")
        elif target_dir:
            scored = score_folders(output_dir, target_dir, protocol, where, chosen, given)
        else:
            scored = score_alone(output_dir, protocol, where, chosen, given)
    scores, folder = scored.protocols[protocol], evaluation and evaluation.folder
    if as_json:
        details = {"images": scored.images, "path": folder and folder.resolve()}
        details |= scores.model_dump(include={"per_image", "per_group"})
        print_json(summarise(scored, protocol) | details | {"ranked": evaluation and evaluation.ranked})
    else:
        kind = "pairs" if scored.has_targets else "pictures"
        title = f"{name or printable(output_dir)}, {len(scored.images)} {kind}, {protocol} protocol"
        notes = score_notes(scored, protocol) + [f"Recorded in {folder}."] * bool(folder)
        if evaluation and "psnr" not in scores.mean:
            notes.append("It is not ranked, as ranks go by PSNR.")
        elif evaluation and trained_on is None:
            notes.append("It is ranked only with --trained-on DATASET, or --trained-on none if it learns nothing.")
        elif evaluation and evaluation.overlapping:
            notes.append(f"It is not ranked: {trained_on} overlaps {dataset}, so its training pairs show test photos.")
        elif evaluation and not evaluation.ranked:
            notes.append(f"It is not ranked: training on {trained_on} may have shown it these pictures.")
        cells = {heading: cell for heading, cell in format_scores(scores.mean).items() if cell}
        print_table(Table(title, [cells], [*cells], notes))
