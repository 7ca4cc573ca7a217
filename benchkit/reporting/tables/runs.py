"""Runs as tables: all of them, one in full, and two side by side."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchkit.progress import printable
from benchkit.records.identity import shortened
from benchkit.records.runs import run_folders
from benchkit.reporting.run_summaries import Difference, Summary, differing, mean_scores, spelled, summarise
from benchkit.reporting.tables.formats import Table
from benchkit.reporting.tables.numbers import columns, format_duration


def listed(folder: Path) -> list[dict[str, Any]]:
    """Oldest first. `settings` are those in which the runs of one method differ."""
    runs = sorted(filter(None, map(summarise, run_folders(folder))), key=lambda run: run.date)

    def kind(run: Summary) -> tuple[str | None, bool]:
        return run.method, "epochs" in run.settings

    def told(run: Summary) -> dict[str, Any]:
        return run.settings | {f"{part} code": shortened(code) for part, code in run.code.items()}

    def is_telling(key: str, kin: Sequence[Summary]) -> bool:
        """A run's model code is known only once it is scored."""
        return not key.endswith(" code") or len({told(run).get(key) for run in kin} - {None}) > 1

    kinds = {each: [run for run in runs if kind(run) == each] for each in {*map(kind, runs)}}
    keys = {each: [key for key in differing([*map(told, kin)]) if is_telling(key, kin)] for each, kin in kinds.items()}
    return [
        run.model_dump(include={"path", "name", "status", "date", "trained_on", "damaged", "method", "seed"})
        | {"scored_on": [f"{each.dataset} {each.split}" for each in run.results]}
        | {"psnr": [each.mean.get("psnr") for each in run.results]}
        | {"settings": {key: value for key, value in told(run).items() if key in keys[kind(run)]}}
        for run in runs
    ]


def _score(metric: str, value: float | None, sign: str = "") -> str:
    decimals = columns([metric])[metric].decimals
    return "" if value is None else f"{value:{sign}.{decimals}f}".replace("inf", "∞")


def _heading(metric: str) -> str:
    return columns([metric])[metric].heading


def _when(date: str) -> str:
    return date[:16].replace("T", " ")


def _filled(table: Table) -> Table:
    return table._replace(rows=table.cells.loc[:, table.cells.ne("").any()])


def runs_table(rows: Sequence[dict[str, Any]]) -> Table:
    cells = [
        {
            "Path": printable(row["path"]),
            "Status": row["status"],
            "Damaged": ", ".join(row["damaged"]),
            "Name": row["name"] or "",
            "Trained on": row["trained_on"] or "",
            "Scored on": ", ".join(row["scored_on"]),
            "PSNR": ", ".join(_score("psnr", each) or "n/a" for each in row["psnr"]),
            "Date": _when(row["date"]),
            "Settings": " ".join(f"{key}={spelled(value)}" for key, value in row["settings"].items()),
        }
        for row in rows
    ]
    notes = ["PSNR is under the standard protocol."]
    notes += ["Settings are those in which one method's runs differ."] * any(row["settings"] for row in rows)
    return _filled(Table("Runs", cells, notes=notes, expendable=["Trained on"]))


def shown(seeds: Sequence[Summary]) -> Iterator[Table]:
    """Its folders, its scores, and then what it is: with a column for each dataset where they differ."""
    folders = [
        {
            "Path": printable(run.path),
            "Seed": spelled(run.seed) if run.seed is not None else "",
            "Status": run.status,
            "Date": _when(run.date),
            "Steps": f"{run.budget.steps:,}" if run.budget else "",
            "Training": format_duration(run.budget.seconds) if run.budget else "",
            "Kept epoch": str(run.kept_epoch or ""),
            "Damaged": ", ".join(run.damaged),
        }
        for run in seeds
    ]
    yield _filled(Table(seeds[0].name or seeds[0].method or "Run", folders, ["Seed", "Steps", "Training"]))
    scores = []
    for scope, means in mean_scores(seeds).items():
        results = [(run.seed, each) for run in seeds for each in run.results if each.scope == scope]
        lines: list[tuple[str, Any]] = [("" if seed is None else str(seed), each.mean) for seed, each in results]
        about = {
            "Scored on": scope,
            "Pairs": str(results[0][1].count),
            "Ranked": "yes" if results[0][1].ranked else "no",
        }
        for seed, mean in [*lines, *[("mean", means)] * (len(lines) > 1)]:
            scores.append(about | {"Seed": seed} | {_heading(name): _score(name, each) for name, each in mean.items()})
    if scores:
        numeric = [*{key for row in scores for key in row} - {"Scored on", "Ranked"}]
        yield _filled(Table("Scores, under the standard protocol", scores, numeric))
    kinds = {tuple(run.data.values()): run for run in sorted(seeds, key=lambda run: len(run.results))}.values()
    columns = {", ".join(run.data.values()) if len(kinds) > 1 else "Value": _described(run) for run in kinds}
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    if keys:
        rows = [{"Setting": key} | {title: column.get(key, "") for title, column in columns.items()} for key in keys]
        yield Table("Settings", rows)


def _described(run: Summary) -> dict[str, str]:
    marks = dict.fromkeys(run.decided, " (decided by the training pairs)")
    facts = {"method": run.method, "parameters": run.parameters and f"{run.parameters:,}"} | run.data
    facts |= {key: spelled(value) + marks.get(key, "") for key, value in run.settings.items()}
    facts |= {f"{part} code": shortened(code) for part, code in run.code.items()}
    facts |= {"source": ", ".join(printable(path) for path in run.source.values())}
    return {key: value for key, value in facts.items() if value}


def compared(difference: Difference, words: Sequence[str]) -> Iterator[Table]:
    legend = f"A is {printable(words[0])}, and B is {printable(words[1])}."
    seeds = [", ".join(map(str, each)) or None for each in difference.seeds]
    changes = difference.settings | difference.data | differing([{"seeds": each} for each in seeds])
    changes |= {f"{part} code": [each and shortened(each) for each in pair] for part, pair in difference.code.items()}
    changes |= difference.software

    def cell(key: str, value: object) -> str:
        return "its default" if value is None and key.startswith("model.") else spelled(value)

    if rows := [{"Setting": key, "A": cell(key, a), "B": cell(key, b)} for key, (a, b) in changes.items()]:
        yield Table("What differs", rows, notes=[legend])
    scores = [
        {"Scored on": scope, "Metric": _heading(metric), "A": _score(metric, a), "B": _score(metric, b)}
        | {"B − A": "" if a is None or b is None else _score(metric, 0 if a == b else b - a, "+")}
        for scope, metrics in difference.scores.items()
        for metric, (a, b) in metrics.items()
    ]
    if scores:
        title = "Scores, under the standard protocol and as means over seeds"
        yield Table(
            title,
            scores,
            ["A", "B", "B − A"],
            [] if rows else [legend, "They have the same settings, code, data and seeds."],
        )
