from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from benchkit.cli.annotations import GroupBy, GroupList, Masks
from benchkit.cli.common import InputExposure, Json, print_json
from benchkit.data.limits import DEFAULT_LEVELS, DEFAULT_SCENES, MAX_LEVELS, MAX_SCENES
from benchkit.errors import UsageError

if TYPE_CHECKING:
    from benchkit.data.dataset import Dataset


class _DatasetByDefault(TyperGroup):
    """Reads `prepare fivek` as `prepare dataset fivek`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_dataset = args and args[0] not in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, ["dataset", *args] if is_dataset else args)


app = typer.Typer(
    cls=_DatasetByDefault,
    help="Make a dataset ready for training and scoring, as in `benchkit prepare fivek`. "
    "`benchkit list datasets` names those that can be downloaded.",
)


Name = Annotated[str, typer.Option(help="What to call the dataset.")]
TestFraction = Annotated[
    float | None,
    typer.Option(min=0, max=1, metavar="F", help="The share to test on.", show_default="0.1"),
]
InputEncoding = Annotated[
    Literal["srgb", "prophoto", "fivek-xyz", "xyz"] | None,
    typer.Option(
        case_sensitive=False,
        metavar="NAME",
        help="srgb, prophoto, fivek-xyz or xyz.",
        show_default="the files' profile, else srgb",
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Convert everything anew, and replace different data of the same name.")
]


@app.command("dataset")
def from_card(
    card: Annotated[str, typer.Argument(metavar="DATASET|CARD", help="Such as fivek or lol, or a TOML file.")],
    given: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="PATH", help="A folder or archive in place of the download. May be repeated."),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N pairs of each split.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of an -official or ppr10k dataset."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="What to call it.", show_default="the card and its settings")] = None,
    keep_originals: Annotated[
        bool, typer.Option("--keep-originals", help="Keep what an -official dataset downloads.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Download a published dataset, or take it from files at hand. The word `dataset` may be left out."""
    from benchkit.data.prepare.card import prepare_card
    from benchkit.user_toml import parse_settings

    changes = parse_settings(assignments or [])
    _report(prepare_card(card, given or [], name, limit, changes, keep_originals, overwrite), as_json)


@app.command()
def pairs(
    name: Name,
    input_folder: Annotated[Path, typer.Option("--input", metavar="DIR", help="The unedited photos.")],
    target_folder: Annotated[Path, typer.Option("--target", metavar="DIR", help="Their edits, named alike.")],
    test_list: Annotated[Path | None, typer.Option(metavar="FILE", help="The test pairs' names, one a line.")] = None,
    test_fraction: TestFraction = None,
    mask_folder: Masks = None,
    group_list: GroupList = None,
    group_by: GroupBy = None,
    input_encoding: InputEncoding = None,
    input_exposure: InputExposure = 0.0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Pair two folders of photos by name, and split them for training and testing."""
    from benchkit.data.cards import Inputs
    from benchkit.data.prepare.folders import prepare_pairs

    inputs = Inputs(encoding=input_encoding, exposure=input_exposure)
    given = name, input_folder, target_folder, test_list, test_fraction, inputs, overwrite
    _report(prepare_pairs(*given, mask_folder=mask_folder, group_list=group_list, group_by=group_by), as_json)


@app.command()
def unpaired(
    name: Name,
    input_folder: Annotated[Path, typer.Option("--input", metavar="DIR", help="Photos like those to be edited.")],
    target_folder: Annotated[
        Path | None, typer.Option("--target", metavar="DIR", help="Any photos with the wanted look.")
    ] = None,
    input_encoding: InputEncoding = None,
    input_exposure: InputExposure = 0.0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Take two unrelated folders, to learn the second's look. Without --target, the photos are only for scoring."""
    from benchkit.data.cards import Inputs
    from benchkit.data.prepare.folders import prepare_unpaired

    inputs = Inputs(encoding=input_encoding, exposure=input_exposure)
    _report(prepare_unpaired(name, input_folder, target_folder, inputs, overwrite), as_json)


@app.command()
def hf(
    name: Name,
    repo: Annotated[str, typer.Option(help="OWNER/NAME on the Hub, or a folder.")],
    input_column: Annotated[str, typer.Option(help="The unedited photos.")],
    target_column: Annotated[str, typer.Option(help="Their edits.")],
    config: Annotated[str | None, typer.Option(help="One of the repository's configurations.")] = None,
    revision: Annotated[str | None, typer.Option(help="A commit, tag or branch.")] = None,
    test_split: Annotated[
        str | None,
        typer.Option(help="The split to score on, or `train` to draw --test-fraction from it.", show_default="test"),
    ] = None,
    test_fraction: TestFraction = None,
    input_encoding: InputEncoding = None,
    input_exposure: InputExposure = 0.0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Take two image columns of a Hugging Face dataset."""
    from benchkit.data.cards import Inputs
    from benchkit.data.prepare.hub import prepare_hf
    from benchkit.data.sources.hub import Repository

    source = Repository(repo, config, revision, columns={"input": input_column, "target": target_column})
    inputs = Inputs(encoding=input_encoding, exposure=input_exposure)
    _report(prepare_hf(name, source, test_split, test_fraction, inputs, overwrite), as_json)


def _report(dataset: "Dataset", as_json: bool) -> None:
    from benchkit.data.audit import quick_checks
    from benchkit.progress import note

    folder, manifest, _ = dataset
    counts, warnings = manifest.counts(), quick_checks(dataset)
    credit = {key: manifest.sources[key] for key in ("licence", "citation") if manifest.sources.get(key)}
    pairs = [pair for split in manifest.splits.values() for pair in split]
    groups, augmented = len({pair.group for pair in pairs} - {None}), sum(bool(pair.variant_of) for pair in pairs)
    for warning in warnings:
        note(f"{warning}. See `benchkit audit {manifest.name}`.")
    if as_json:
        facts = manifest.model_dump(include={"name", "input", "partial", "published_as", "rejected", "fingerprint"})
        facts |= {"masks": manifest.has_masks, "groups": groups, "augmented": augmented}
        print_json({"path": folder, "splits": counts, "warnings": warnings} | facts | credit)
        return
    if manifest.unpaired:
        sizes = (
            "{input:,} photos to score"
            if manifest.is_only_scored
            else "{input:,} inputs and {target:,} unpaired targets"
        )
    else:
        sizes = (
            "{train:,} training" + f" ({augmented:,} of them augmented)" * bool(augmented) + " and {test:,} test pairs"
        )
        sizes += f" in {groups:,} groups" * bool(groups) + ", with masks" * manifest.has_masks
    title = f"{manifest.name} (partial)" if manifest.partial else manifest.name
    typer.echo(f"Prepared {title}: {sizes.format(**counts)}, inputs in {manifest.input}.\nFolder: {folder}")
    for key, text in credit.items():
        typer.echo(f"{key.capitalize()}: {text}")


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
    from benchkit.data.prepare.operators import import_export, prepare_scenes
    from benchkit.imaging.sliders import SLIDERS
    from benchkit.reporting.figures.grids import write_contact_sheet

    by_default = (scenes, levels, seed) == (DEFAULT_SCENES, DEFAULT_LEVELS, 0)
    if export:
        if dataset or not by_default:
            raise UsageError("an export has its own scenes and levels; leave out --dataset, --scenes, --levels, --seed")
        data = import_export(export, name or "lightroom", input_encoding, overwrite)
    elif name or input_encoding:
        raise UsageError("--name and --input-encoding describe an export; leave them out, or add --from")
    else:
        data = prepare_scenes(open_dataset(dataset or "fivek-dark"), "test", scenes, levels, seed, overwrite)
    folder, manifest = data
    sheet, count = write_contact_sheet(folder / "contact-sheet.png", data), len(manifest.scenes)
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
