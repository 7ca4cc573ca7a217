from pathlib import Path
from typing import Annotated

import typer

from benchkit.cli.common import Device, Json, Protocol, print_json, summarise


def score(
    output_dir: Annotated[Path, typer.Argument(help="Any method's outputs.")],
    target_dir: Annotated[Path, typer.Argument(help="The targets, under the same names.")],
    protocol: Protocol = "standard",
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score a folder of outputs against a folder of targets."""
    from benchkit.devices import choose_device
    from benchkit.experiments.scoring import score_folders
    from benchkit.reporting.cells import HEADINGS, format_scores, score_notes
    from benchkit.reporting.tables import Table, print_table

    scored = score_folders(output_dir, target_dir, protocol, choose_device(device))
    scores = scored.protocols[protocol]
    if as_json:
        print_json(summarise(scored, protocol) | {"images": scored.images, "per_image": scores.per_image})
    else:
        title = f"{output_dir}, {len(scored.images)} pairs, {protocol} protocol"
        print_table(Table(title, [format_scores(scores.mean)], [*HEADINGS.values()], score_notes(scored, protocol)))
