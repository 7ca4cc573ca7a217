"""Options and output that commands share."""

import sys
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from benchkit.metrics.protocols import PROTOCOLS

if TYPE_CHECKING:
    from benchkit.records.runs import Scored

RUNS = Path("runs")

Runs = Annotated[Path, typer.Option("--runs", metavar="DIR", help="The folder of runs.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps.", show_default="the best available")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Method = Annotated[str, typer.Option(help="A name from `benchkit list methods`, or module:factory.")]
Weights = Annotated[str | None, typer.Option(help="A released name, run folder or file.", show_default="released ones")]
ModelSettings = Annotated[list[str] | None, typer.Option("--set", metavar="model.KEY=VALUE", help="A model's setting.")]
InputExposure = Annotated[
    float,
    typer.Option(
        "--input-exposure",
        min=-10,
        max=10,
        metavar="STOPS",
        help="How far the inputs are from a normal exposure.",
    ),
]
Split = Annotated[
    Literal["test", "val"], typer.Option(help="val holds out a tenth of the training pairs, to choose settings.")
]
TrainedOn = Annotated[
    str | None,
    typer.Option(metavar="DATASET", help="To be ranked: your word that it saw only this one's training pairs."),
]
Protocol = Annotated[str, typer.Option(help=f"How to score: one of {', '.join(PROTOCOLS)}.")]


def users_prints_aside() -> AbstractContextManager[object]:
    """A user's model may print, and standard output is for results."""
    return redirect_stdout(sys.stderr)


def print_json(content: object) -> None:
    from pydantic_core import to_json

    typer.echo(to_json(content, indent=2, inf_nan_mode="strings").decode())


def summarise(scored: "Scored", protocol: str) -> dict[str, Any]:
    return {
        "protocol": protocol,
        "protocol_version": scored.protocols[protocol].version,
        "metrics_code": scored.code,
        "count": len(scored.images),
        "mean": scored.protocols[protocol].mean,
        "lpips_missing": scored.lpips_missing,
    }
