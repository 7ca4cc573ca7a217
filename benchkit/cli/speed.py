from pathlib import Path
from typing import Annotated

import typer

from benchkit.cli.common import RUNS, Device, Json, ModelSettings, Runs, print_json, users_prints_aside
from benchkit.errors import UsageError


def speed(
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method", metavar="M...", help="Names, module:factory or FILE.onnx.", show_default="every scored model"
        ),
    ] = None,
    more_methods: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    resolutions: Annotated[
        list[str] | None, typer.Option("--resolution", metavar="WxH", help="Repeatable.", show_default="the papers'")
    ] = None,
    backend: Annotated[str | None, typer.Option(help="As `benchkit doctor` names it, or reference.")] = None,
    weights: Annotated[str | None, typer.Option(help="Time these, with their settings.", show_default="fresh")] = None,
    assignments: ModelSettings = None,
    photo: Annotated[Path | None, typer.Option("--image", metavar="PHOTO", help="Tile this to each size.")] = None,
    replay: Annotated[bool, typer.Option("--graph", help="Replay a CUDA graph.")] = False,
    seconds: Annotated[
        int, typer.Option("--time-limit", min=1, metavar="SECONDS", help="For each method at each size.")
    ] = 120,
    runs: Runs = RUNS,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Measure the time and memory of methods or ONNX files, each resolution in a process of its own."""
    from benchkit.devices import choose_device
    from benchkit.experiments.speed import measure_speeds, scored_subjects, subject
    from benchkit.models.onnx_files import is_onnx
    from benchkit.models.weights import implied_method
    from benchkit.records.lookup import find_weights
    from benchkit.reporting.tables.formats import print_table
    from benchkit.reporting.tables.speed import speed_tables
    from benchkit.user_toml import model_settings

    names = [name for words in (*(methods or ()), *(more_methods or ())) for name in words.split(",")]
    if weights and is_onnx(weights):
        raise UsageError(f"{weights} is a whole model; time it with --method {weights}")
    device = device or ("cpu" if any(map(is_onnx, names)) else None)
    weights = weights and find_weights(runs, weights)
    if weights and not names:
        names = [implied_method(weights)]
    if assignments and not names:
        raise UsageError("--set describes a method; name it with --method")
    with users_prints_aside():
        subjects = [subject(name, model_settings(assignments or []), weights) for name in names] or scored_subjects(
            runs
        )
        speeds = list(
            measure_speeds(
                subjects,
                resolutions or [],
                choose_device(device),
                runs,
                backend=backend,
                replay=replay,
                photo=photo,
                seconds=seconds,
            )
        )
    if as_json:
        print_json(speeds)
    else:
        for table in speed_tables(speeds):
            print_table(table)
