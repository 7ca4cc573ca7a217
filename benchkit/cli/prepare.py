import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from benchkit.cli.common import Json, print_json

app = typer.Typer(help="Make a dataset ready for training and scoring.")


def _a_number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # NaN passes any range.
        raise typer.BadParameter("nan is not a number")
    return value


@app.command()
def pairs(
    name: Annotated[str, typer.Option(help="What to call the dataset.")],
    input_folder: Annotated[Path, typer.Option("--input", metavar="DIR", help="The unedited photos.")],
    target_folder: Annotated[Path, typer.Option("--target", metavar="DIR", help="Their edits, named alike.")],
    test_list: Annotated[Path | None, typer.Option(metavar="FILE", help="The test pairs' names, one a line.")] = None,
    test_fraction: Annotated[
        float | None,
        typer.Option(min=0, max=1, callback=_a_number, metavar="F", help="Or their share.", show_default="0.1"),
    ] = None,
    input_encoding: Annotated[
        Literal["srgb", "prophoto", "fivek-xyz", "xyz"] | None,
        typer.Option(
            case_sensitive=False,
            metavar="NAME",
            help="srgb, prophoto, fivek-xyz or xyz.",
            show_default="the files' profile, else srgb",
        ),
    ] = None,
    input_exposure: Annotated[
        float,
        typer.Option(
            min=-10,
            max=10,
            callback=_a_number,
            metavar="STOPS",
            help="How far the inputs are from a normal exposure.",
        ),
    ] = 0.0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a different dataset of this name.")] = False,
    as_json: Json = False,
) -> None:
    """Pair two folders of photos by name, and split them for training and testing."""
    from benchkit.data.prepare import prepare_pairs

    folder, manifest = prepare_pairs(
        name,
        input_folder,
        target_folder,
        test_list=test_list,
        test_fraction=test_fraction,
        encoding=input_encoding,
        exposure=input_exposure,
        overwrite=overwrite,
    )
    counts = {split: len(members) for split, members in manifest.splits.items()}
    if as_json:
        print_json({"path": folder, "splits": counts} | manifest.model_dump(include={"name", "input", "fingerprint"}))
    else:
        typer.echo(
            f"Prepared {name}: {counts['train']} training and {counts['test']} test pairs, inputs in {manifest.input}."
        )
        typer.echo(f"Folder: {folder}")
