import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from benchkit.cli.common import Json, print_json
from benchkit.data.limits import DEFAULT_LEVELS, DEFAULT_SCENES, MAX_LEVELS, MAX_SCENES
from benchkit.errors import UsageError

app = typer.Typer(help="Make a dataset ready for training and scoring.")

InputEncoding = Annotated[
    Literal["srgb", "prophoto", "fivek-xyz", "xyz"] | None,
    typer.Option(
        case_sensitive=False,
        metavar="NAME",
        help="srgb, prophoto, fivek-xyz or xyz.",
        show_default="the files' profile, else srgb",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace different data of the same name.")]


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
    input_encoding: InputEncoding = None,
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
    overwrite: Overwrite = False,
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


@app.command()
def operators(
    dataset: Annotated[
        str | None, typer.Option(help="Draw scenes from its training inputs.", show_default="fivek-dark")
    ] = None,
    scenes: Annotated[int, typer.Option(min=1, max=MAX_SCENES, metavar="N", help="How many.")] = DEFAULT_SCENES,
    levels: Annotated[int, typer.Option(min=2, max=MAX_LEVELS, metavar="N", help="Of each slider.")] = DEFAULT_LEVELS,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Fixes which scenes are drawn.")] = 0,
    export: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Or read an export: {BC,EX,WB,VB}/SCENE-LEVEL.png.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What to call an export.", show_default="lightroom")] = None,
    input_encoding: InputEncoding = None,
    overwrite: Overwrite = False,
    images: Annotated[
        Path | None, typer.Option("--write-images", metavar="DIR", help="Also write every level, in that layout.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make the data on which bilateralops and neurop first learn their operators."""
    from benchkit.data.dataset import open_dataset
    from benchkit.data.operators import write_images
    from benchkit.data.prepare_operators import import_export, prepare_scenes
    from benchkit.imaging.sliders import SLIDERS
    from benchkit.reporting.pictures import write_contact_sheet

    by_default = (scenes, levels, seed) == (DEFAULT_SCENES, DEFAULT_LEVELS, 0)
    if export:
        if dataset or not by_default:
            raise UsageError("an export has its own scenes and levels; leave out --dataset, --scenes, --levels, --seed")
        data = import_export(export, name or "lightroom", input_encoding, overwrite)
    elif name or input_encoding:
        raise UsageError("--name and --input-encoding describe an export; leave them out, or add --from")
    else:
        data = prepare_scenes(open_dataset(dataset or "fivek-dark"), "test", scenes, levels, seed)
    folder, manifest = data
    sheet, count = folder / "contact-sheet.png", len(manifest.scenes)
    write_contact_sheet(sheet, data)
    if images:
        write_images(data, images)
    if as_json:
        facts = manifest.model_dump(include={"levels", "encoding", "synthetic", "fingerprint"})
        print_json(
            {"path": folder, "splits": {"train": count}, "operators": [*SLIDERS], "contact_sheet": sheet} | facts
        )
        return
    photos = f" from {manifest.settings['photos']} photos" if "photos" in manifest.settings else ""
    kind = "synthetic scenes" if manifest.synthetic else "scenes"
    sizes = f"{count} {kind}{photos} × {manifest.levels} levels × {len(SLIDERS)} operators"
    typer.echo(f"Prepared {sizes}, in {manifest.encoding}.")
    typer.echo(f"Folder: {folder}\nContact sheet: {sheet}" + (f"\nImages: {images}" if images else ""))
    if export or not by_default:
        typer.echo(f"Train on it with: --set operators.data={folder.name}")
