from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from benchkit.cli.common import RUNS, Json, print_json


def audit(
    names: Annotated[list[str], typer.Argument(metavar="DATASET...", help="Several are also compared.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to draw the suspects.")] = RUNS / "report",
    as_json: Json = False,
) -> None:
    """Find changed files, misaligned or unedited pairs, repeated targets, and leaks between splits or datasets."""
    from benchkit.data.audit import audit
    from benchkit.data.dataset import dataset_folder, open_dataset
    from benchkit.data.stored_pictures import changed
    from benchkit.reporting.audit import findings_table, write_suspects
    from benchkit.reporting.tables.formats import print_table
    from benchkit.storage import folder_name

    datasets = [open_dataset(name) for name in dict.fromkeys(names)]
    findings = audit(datasets)
    counts = Counter(finding.kind for finding in findings)
    picture = write_suspects(out / f"{folder_name('audit', *names)[:200]}.png", datasets, findings)
    if as_json:
        about = [m.model_dump(include={"name", "partial", "rejected"}) | {"splits": m.counts()} for _, m, _ in datasets]
        rows = [{"kind": k, "name": n, "detail": d, "files": [*map(str, suspects)]} for k, n, d, suspects in findings]
        print_json({"datasets": about, "counts": counts, "findings": rows, "picture": picture})
    else:
        if findings:
            print_table(findings_table(findings))
        for _, manifest, _ in datasets:
            sizes = ", ".join(f"{count:,} {part}" for part, count in manifest.counts().items())
            targets = [pair.target.path for pairs in manifest.splits.values() for pair in pairs]
            shared = f", which share {len({*targets}):,} targets" * (len({*targets}) < len(targets))
            typer.echo(f"Audited {manifest.name}{' (partial)' if manifest.partial else ''}: {sizes}{shared}.")
        typer.echo(f"Found: {', '.join(f'{count:,} {kind}' for kind, count in counts.items()) or 'nothing'}.")
        if picture:
            typer.echo(f"Picture: {picture}")
    if counts["changed"]:
        name, file = findings[0].suspects[0]
        raise changed(dataset_folder(name), file)
