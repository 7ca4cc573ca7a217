"""Options and output that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from benchkit.experiments.records import Scored

RUNS = Path("runs")

Runs = Annotated[Path, typer.Option("--runs", metavar="DIR", help="The folder of runs.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps.", show_default="the best available")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Protocol = Annotated[str, typer.Option(help="How to score: standard, lut3d or neurop.")]


def print_json(content: object) -> None:
    from pydantic_core import to_json

    typer.echo(to_json(content, indent=2, inf_nan_mode="strings").decode())


def summarise(scored: "Scored", protocol: str) -> dict[str, Any]:
    return {
        "protocol": protocol,
        "protocol_version": scored.protocols[protocol].version,
        "count": len(scored.images),
        "mean": scored.protocols[protocol].mean,
        "lpips_missing": scored.lpips_missing,
    }
