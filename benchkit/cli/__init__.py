"""The command line. Commands import what they need when they run, so that help is instant."""

import codecs
import io
import sys
from typing import NoReturn

import typer

from benchkit.cli import (
    audit,
    check,
    demo,
    doctor,
    enhance,
    export,
    listing,
    prepare,
    report,
    run,
    runs,
    score,
    speed,
    study,
    sweep,
)
from benchkit.errors import BenchkitError, explain

_IN_ASCII = str.maketrans({"Δ": "d", "−": "-", "–": "-", "×": "x", "³": "^3", "∞": "inf", "±": "+/-", "…": "..."})

app = typer.Typer(
    help="Prepare datasets, train photo-enhancement methods, and score them. Start with `benchkit demo`.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(demo.demo)
app.command("run")(run.run)
app.command("score")(score.score)
app.command("speed")(speed.speed)
app.command("sweep")(sweep.sweep)
app.command("check")(check.check)
app.command("enhance")(enhance.enhance)
app.command("doctor")(doctor.doctor)
app.command("list")(listing.list_things)
app.command("audit")(audit.audit)
app.add_typer(prepare.app, name="prepare")
app.add_typer(runs.app, name="runs")
app.add_typer(report.app, name="report")
app.add_typer(study.app, name="study")
app.add_typer(export.app, name="export")


def main(arguments: list[str] | None = None) -> NoReturn:
    _allow_any_text()
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        sys.exit(app(arguments or ["--help"], prog_name="benchkit", standalone_mode=False))
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "benchkit")
        _fail(f"{' '.join(error.format_message().split()).rstrip('.')}; see `{command} --help`", 2)
    except Exception as error:
        if line := explain(error):
            _fail(line, error.exit_status if isinstance(error, BenchkitError) else 1)
        raise


def _allow_any_text() -> None:
    """A console may lack some characters, and a file's name need not be text at all."""

    def spelled(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        text = error.object[error.start : error.end].translate(_IN_ASCII)
        return text.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("spelled", spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spelled")


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(f"benchkit: {message}", err=True)
    sys.exit(status)
