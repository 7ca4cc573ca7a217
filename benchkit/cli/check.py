import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from benchkit.cli import prepare
from benchkit.cli.common import Json, print_json, users_prints_aside
from benchkit.errors import BenchkitError


def check(
    path: Annotated[Path, typer.Option("--baseline", metavar="FILE")] = Path("reports/baseline.toml"),
    update: Annotated[bool, typer.Option("--update", help="Write the new scores into the baseline.")] = False,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or mps.", show_default="the baseline's, or cpu")] = None,
    as_json: Json = False,
) -> None:
    """Run what a baseline file describes, and fail if a score, the time or the memory is worse or missing."""
    from benchkit.devices import choose_device
    from benchkit.experiments import check as gate
    from benchkit.progress import note
    from benchkit.reporting.tables.formats import Table, print_table

    baseline = gate.read_baseline(path)
    chosen = choose_device(device or baseline.device)
    with users_prints_aside():
        for line in baseline.prepare:
            prepare.app(_words(line, path), prog_name="benchkit prepare", standalone_mode=False)
        results = gate.measure(baseline, chosen)
    findings = gate.compare(baseline, results)
    failures = sum(not each.passes for each in findings)
    if update:
        gate.update(path, baseline, results)
    elif any(each.expected and each.images is None for each in baseline.runs):
        note(f"{path} does not say which images it scored, so only their number is checked; --update adds that.")
    if as_json:
        print_json({"passed": update or not failures, "updated": update, "findings": findings})
    else:
        for run in dict.fromkeys(each.run for each in findings if each.verdict != "same"):
            changed = [each for each in findings if each.run == run and each.verdict != "same"]
            rows = [
                {
                    "Metric": each.metric,
                    "Baseline": "" if each.expected is None else f"{each.expected:.4f}",
                    "Now": "" if each.found is None else f"{each.found:.4f}",
                    "Tolerance": f"{each.tolerance:g}",
                    "Verdict": "new" if update and each.verdict == "missing" else each.verdict,
                }
                for each in changed
            ]
            reasons = [] if update else list(dict.fromkeys(each.reason for each in changed if each.reason))
            print_table(Table(run, rows, ["Baseline", "Now", "Tolerance"], reasons))
        typer.echo(f"Updated {path}." if update else gate.tally(findings))
    if failures and not update:
        raise BenchkitError(
            f"{path} fails on {failures} of its figures; mend the cause or, if the change is meant, use --update"
        )


def _words(line: str, path: Path) -> list[str]:
    """Split as a shell would, and with variables filled in, but nothing else of a shell."""
    try:
        return [os.path.expandvars(word) for word in shlex.split(line)]
    except ValueError:
        raise BenchkitError(f"{path}: a quotation in `prepare` is not closed; mend {line!r}") from None
