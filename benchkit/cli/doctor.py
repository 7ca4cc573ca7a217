import typer

from benchkit.cli.common import Json, print_json


def doctor(as_json: Json = False) -> None:
    """Show versions, devices and where data lives, and check each kernel against its plain twin."""
    from benchkit.experiments.doctor import diagnose
    from benchkit.reporting.tables.formats import print_table
    from benchkit.reporting.tables.listings import to_table

    findings = diagnose()
    if as_json:
        print_json(findings)
    else:
        for title, part in findings.items():
            rows = part if isinstance(part, list) else [{"name": name, "value": value} for name, value in part.items()]
            print_table(to_table(title.capitalize(), rows))
    raise typer.Exit(any(row["self_check"] == "failed" for row in findings["operators"]))
