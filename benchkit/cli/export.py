from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from benchkit.cli.common import (
    InputExposure,
    Json,
    Method,
    ModelSettings,
    Weights,
    print_json,
    users_prints_aside,
)
from benchkit.errors import BenchkitError

if TYPE_CHECKING:
    from benchkit.deploy.enhancer import Enhancer

app = typer.Typer(help="Write a model in a form that other programs read.")

EXPORT = {"kind": "export"}

Out = Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")]


def _load(
    method: str | None, weights: str | None, assignments: list[str] | None, out: Path, overwrite: bool
) -> "Enhancer":
    from benchkit.deploy.destinations import check_writable
    from benchkit.deploy.enhancer import load_enhancer
    from benchkit.devices import choose_device
    from benchkit.ownership import Ledger
    from benchkit.user_toml import model_settings

    if (ledger := Ledger()).facts(out) not in (None, EXPORT):
        raise BenchkitError(f"{out} is a result of another command, not an export; choose another --out")
    check_writable(out, ledger, overwrite)
    return load_enhancer(method, weights, model_settings(assignments or []), choose_device("cpu"))


def _write(out: Path, content: str | bytes, enhancer: "Enhancer", summary: str, as_json: bool, **facts: object) -> None:
    from benchkit.ownership import Ledger
    from benchkit.progress import note

    Ledger().write({out: content}, EXPORT)
    if enhancer.terms:
        note(enhancer.terms)
    if as_json:
        print_json({"path": out.resolve(), "terms": enhancer.terms} | facts)
    else:
        typer.echo(f"Wrote {out}: {summary}.")


@app.command()
def cube(
    out: Out,
    image: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The photo whose look to keep, or a folder to average over."),
    ] = None,
    method: Method = None,
    weights: Weights = None,
    exposure: InputExposure = 0,
    tolerance: Annotated[float, typer.Option(min=0, metavar="LEVELS", help="The largest 8-bit error to accept.")] = 1,
    assignments: ModelSettings = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The look of a global method, as a 3D LUT from sRGB to sRGB."""
    from benchkit.deploy.cube import COMMON_SIZE, bake, to_text
    from benchkit.imaging.folders import pictures_in
    from benchkit.progress import printable

    with users_prints_aside():
        enhancer = _load(method, weights, assignments, out, overwrite)
        paths = [] if image is None else pictures_in(image).complete() if image.is_dir() else [image]
        if image and not paths:
            raise BenchkitError(f"there are no photos in {image}; check the path")
        lut, error, coarser, distances = bake(enhancer, paths, exposure, tolerance)
    checked = {0: "on a sample of all colours", 1: "on this photo"}.get(
        len(paths), f"of {len(paths):,} photos' mean edit"
    )
    summary = f"{lut.shape[-1]}³, within {error:.2f} of an 8-bit level {checked}, trilinear or tetrahedral"
    if len(paths) > 1:
        worst, (mean, largest) = max(distances.items(), key=lambda each: each[1].mean)
        summary += (
            f". Their own edits lie {fmean(each.mean for each in distances.values()):.1f} levels from it on average, "
            f"and furthest for {printable(worst)}: {mean:.1f}, and up to {largest:.0f}"
        )
    if COMMON_SIZE in coarser:
        summary += f". For programs that stop at {COMMON_SIZE}³, use --tolerance {coarser[COMMON_SIZE] + 0.05:.1f}"
    photos = [{"source": path} | each._asdict() for path, each in distances.items()]
    _write(out, to_text(lut), enhancer, summary, as_json, size=lut.shape[-1], error=error, photos=photos)


@app.command()
def onnx(
    out: Out,
    method: Method = None,
    weights: Weights = None,
    image: Annotated[Path | None, typer.Option(metavar="PHOTO", help="Check on this.", show_default="a sample")] = None,
    exposure: InputExposure = 0,
    assignments: ModelSettings = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """The whole model: float32 sRGB (batch, 3, height, width) in and out. It is checked against PyTorch."""
    from benchkit.deploy.onnx_model import export_onnx
    from benchkit.imaging.photos import read_photo

    with users_prints_aside():
        enhancer = _load(method, weights, assignments, out, overwrite)
        content, error, takes_batches = export_onnx(enhancer, exposure, read_photo(image).pixels if image else None)
    summary = f"ONNX Runtime is within {error:.1e} of PyTorch at two other sizes"
    if not takes_batches:
        summary += ". The model's code fixes the batch size, so it is 1; write x.shape[0] for len(x) to free it"
    _write(out, content, enhancer, summary, as_json, error=error, takes_batches=takes_batches)
