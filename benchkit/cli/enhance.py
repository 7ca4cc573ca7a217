from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from benchkit.cli.common import (
    Device,
    InputExposure,
    Json,
    Method,
    ModelSettings,
    Weights,
    print_json,
    users_prints_aside,
)
from benchkit.errors import BenchkitError, UsageError


def enhance(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Photos and clips, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results.")],
    method: Method = None,
    weights: Weights = None,
    kind: Annotated[
        Literal["png", "jpg", "tif"] | None,
        typer.Option("--format", case_sensitive=False, show_default="each photo's own"),
    ] = None,
    strength: Annotated[
        float, typer.Option(min=0, max=2, metavar="F", help="0 is the original, 1 the whole edit.")
    ] = 1,
    adjust: Annotated[
        list[str] | None, typer.Option(metavar="OPERATOR=F", help="For a sequential method: a strength from -1 to 1.")
    ] = None,
    exposure: InputExposure = 0,
    assignments: ModelSettings = None,
    compare: Annotated[bool, typer.Option("--compare", help="Also write each beside its original.")] = False,
    quality: Annotated[int, typer.Option(min=1, max=100, metavar="Q", help="Of JPEG, WebP and video.")] = 95,
    strip: Annotated[bool, typer.Option("--strip", help="Leave out the location and all other metadata.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Enhance your own photos and clips: JPEG, PNG, TIFF, WebP, HEIC, AVIF, camera raw, MP4, MOV and more."""
    from benchkit.deploy.batch import Done, Options, enhance_files
    from benchkit.deploy.destinations import find_photos, plan_tasks
    from benchkit.deploy.enhancer import load_enhancer, parse_adjustments
    from benchkit.devices import choose_device, full_precision
    from benchkit.ownership import Ledger
    from benchkit.progress import note
    from benchkit.user_toml import model_settings

    ledger, chosen = Ledger(), choose_device(device)
    photos, unreadable = find_photos(paths, out, ledger)
    tasks, results = plan_tasks(photos, out, kind, compare), []
    clips = {task.source for task in tasks if not task.kind}
    if kind in ("png", "tif") and quality != Options().quality and not clips:
        raise UsageError(f"a .{kind} is lossless, so it has no --quality; leave that out")
    if kind and clips:
        if len(clips) == len(tasks):
            raise UsageError("--format is for photos, and a clip stays a clip; leave that out")
        note("--format is for the photos only; clips stay clips.")
    with users_prints_aside(), full_precision():
        enhancer = load_enhancer(method, weights, model_settings(assignments or []), chosen)
        options = Options(exposure, strength, parse_adjustments(adjust or [], enhancer), quality, overwrite, strip)
        if enhancer.terms:
            note(enhancer.terms)
        lost = (Done(source=path, error=reason) for path, reason in unreadable.items())
        for done in chain(lost, enhance_files(enhancer, tasks, options, chosen, ledger)):
            results.append(done)
            if done.error:
                note(f"Skipped: {done.error}")
    failed = sum(bool(done.error) for done in results)
    groups = {
        "photos": [done for done in results if done.source not in clips],
        "clips": [done for done in results if done.source in clips],
    }
    if as_json:
        print_json({"method": enhancer.method, "terms": enhancer.terms, **groups})
    else:
        for done in filter(lambda done: done.strengths, results):
            typer.echo(f"{done.source}: {' '.join(f'{name}={value:+.2f}' for name, value in done.strengths.items())}")
        counts = {name: sum(not done.error for done in group) for name, group in groups.items()}
        if made := [f"{count} {name[:-1] if count == 1 else name}" for name, count in counts.items() if count]:
            earlier = sum(done.already_done for done in results)
            left_alone = f" ({earlier} already done)" * bool(earlier)
            typer.echo(f"Enhanced {' and '.join(made)} into {out}{left_alone}.")
    if failed:
        raise BenchkitError(f"{failed} of {len(results)} were skipped, for the reasons above")
