"""Options and output that commands share."""

import json
import sys
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from benchkit.metrics.protocols import BUILT_IN, PROTOCOLS

if TYPE_CHECKING:
    from benchkit.records.runs import Scored

RUNS = Path("runs")

Runs = Annotated[Path, typer.Option("--runs", metavar="DIR", help="The folder of runs.")]
Device = Annotated[
    str | None,
    typer.Option(help="cpu, cuda, cuda:1 or mps.", envvar="BENCHKIT_DEVICE", show_default="the best available"),
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
_METHOD = "A name from `benchkit list methods`, or module:factory."
Method = Annotated[str | None, typer.Option(help=_METHOD, show_default="that of --weights, or neurop with fivek-lite")]
RunMethod = Annotated[str | None, typer.Option(help=_METHOD, show_default="that of --weights")]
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
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="M",
        help=f"Compute only these: {', '.join(BUILT_IN)} or module:function.",
        show_default="all that the data allows, but niqe",
    ),
]
Protocol = Annotated[str, typer.Option(help=f"How to score: one of {', '.join(PROTOCOLS)}.")]


def users_prints_aside() -> AbstractContextManager[object]:
    """A user's model may print, and standard output is for results."""
    return redirect_stdout(sys.stderr)


def print_json(content: object) -> None:
    """In ASCII, which is the same in any console's encoding."""
    from pydantic_core import to_jsonable_python

    strict = json.loads(json.dumps(to_jsonable_python(content)), parse_constant=str)  # JSON has no infinity.
    typer.echo(json.dumps(strict, indent=2))


def summarise(scored: "Scored", protocol: str) -> dict[str, Any]:
    return {
        "protocol": protocol,
        "protocol_version": scored.protocols[protocol].version,
        "metrics_code": scored.code,
        "count": len(scored.images),
        "mean": scored.protocols[protocol].mean,
        "lpips_missing": scored.lpips_missing,
        "users_metrics": scored.users_metrics,
        "has_targets": scored.has_targets,
    }
