"""The options by which `prepare pairs` and `score` take masks and groups."""

from pathlib import Path
from typing import Annotated

import typer

Masks = Annotated[
    Path | None, typer.Option("--mask", metavar="DIR", help="Masks of the people, named alike: black is background.")
]
GroupList = Annotated[
    Path | None,
    typer.Option("--groups", metavar="FILE", help="Related shots: a name and its group, or a group, a line."),
]
GroupBy = Annotated[
    str | None,
    typer.Option("--group-by", metavar="REGEX", help="Or the part of a name that a group shares, or `folder`."),
]
