from typing import Annotated

import typer

from benchkit.cli.common import RUNS, Device, Json, Runs, print_json, users_prints_aside
from benchkit.errors import BenchkitError


def sweep(
    name: Annotated[str, typer.Argument(metavar="FILE|NAME", help="A TOML file, or one of `benchkit list sweeps`.")],
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    jobs_per_gpu: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="Run so many at once on a GPU, for small models.")
    ] = 1,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the jobs.")] = False,
    dataset: Annotated[str | None, typer.Option(help="In place of the sweep's.")] = None,
    recipe: Annotated[str | None, typer.Option(help="In place of the sweep's.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="In place of the sweep's."),
    ] = None,
    runs: Runs = RUNS,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Run a grid of methods, datasets, seeds and settings. Finished jobs are skipped."""
    from benchkit.experiments.grids import list_jobs, read_sweep
    from benchkit.experiments.sweep import check_sharing, inspect_jobs, run_jobs, time_models
    from benchkit.progress import note
    from benchkit.reporting.tables.formats import Table, print_table
    from benchkit.reporting.tables.speed import speed_tables

    if jobs_per_gpu > 1 and not dry_run:
        check_sharing(device, ray)
    grids = read_sweep(name)
    jobs = list_jobs(grids, dataset, recipe, assignments or [])
    with users_prints_aside():
        outcomes = inspect_jobs(jobs, runs, download=not dry_run)
        if not dry_run and (waiting := [job for job in jobs if outcomes[job].status == "to do"]):
            note(f"{len(waiting)} of {len(jobs)} jobs to run.")
            for count, outcome in enumerate(run_jobs(waiting, runs, device, ray, jobs_per_gpu), 1):
                outcomes[outcome.job] = outcome
                note(f"{count}/{len(waiting)} {outcome.status}: {outcome.job}")
        speeds = [] if dry_run else time_models(outcomes.values(), grids.resolutions, runs, device)
    failed = [each for each in outcomes.values() if each.status == "failed"]
    if as_json:
        print_json({"jobs": list(outcomes.values()), "speeds": speeds})
    else:
        rows = [
            {
                "#": str(number),
                "Job": str(each.job),
                "Status": "cannot run" if dry_run and each.error else each.status,
                "PSNR": "" if each.psnr is None else f"{each.psnr:.2f}",
                **({} if each.niqe is None else {"NIQE": f"{each.niqe:.2f}"}),
                "Run": each.path.name if each.path else "",
            }
            for number, each in enumerate(outcomes.values(), 1)
        ]
        causes: dict[str, list[str]] = {}
        for number, each in enumerate(outcomes.values(), 1):
            if each.error:
                causes.setdefault(each.error, []).append(str(number))
        notes = [f"{', '.join(numbers)}: {cause}" for cause, numbers in causes.items()]
        print_table(Table(name, rows, ["#", "PSNR", "NIQE"], notes))
        for table in speed_tables(speeds):
            print_table(table)
    if failed and not dry_run:
        raise BenchkitError(
            f"{len(failed)} of {len(jobs)} jobs failed; mend them and repeat the sweep, which skips the rest"
        )
