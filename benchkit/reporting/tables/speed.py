"""Speed records as tables, and as the files of `report speed`."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pandas as pd

from benchkit.records.speeds import Speed
from benchkit.reporting.figures.charts import draw_cost
from benchkit.reporting.figures.style import save_figure
from benchkit.reporting.published import cited_timings
from benchkit.reporting.tables.formats import Table, to_csv, to_markdown
from benchkit.reporting.tables.numbers import format_amount
from benchkit.storage import digest, folder_name, write_file

NUMERIC = ("Size", "ms", "Quartiles", "MP/s", "× copy", "Peak MB", "Working MB", "Params")
NOTE = "Float32, batch 1. Peak memory includes the input and the output; working memory does not."


def by_machine(speeds: Sequence[Speed]) -> dict[str, list[Speed]]:
    ordered = sorted(speeds, key=lambda each: (each.environment.machine, each.name, each.megapixels))
    return {machine: list(group) for machine, group in groupby(ordered, lambda each: each.environment.machine)}


def speed_tables(speeds: Sequence[Speed]) -> Iterator[Table]:
    for machine, group in by_machine(speeds).items():
        rows = [_cells(each) for each in group]
        for cited in cited_timings(machine):
            figures = {"ms": format_amount(cited.milliseconds), "Peak MB": format_amount(cited.megabytes)}
            size = str(cited.resolution).replace("x", "×")
            rows.append(
                dict.fromkeys(rows[0], "")
                | figures
                | {"Method": cited.method, "Size": size, "Backend": f"cited, {cited.source}"}
            )
        yield Table(f"Speed on {machine}", rows, NUMERIC, [NOTE], expendable=("Params", "Quartiles", "Peak MB"))


def _cells(speed: Speed) -> dict[str, str]:
    cells = {"Method": speed.name} | dict.fromkeys(NUMERIC, "") | {"Backend": speed.environment.backend}
    cells |= {"Size": f"{speed.width}×{speed.height}", "ms": speed.outcome, "Params": f"{speed.parameters:,}"}
    if cost := speed.cost:
        cells |= {
            "ms": format_amount(cost.milliseconds.median),
            "Quartiles": f"{format_amount(cost.milliseconds.low)}–{format_amount(cost.milliseconds.high)}",
            "MP/s": format_amount(cost.megapixels_per_second),
            "× copy": format_amount(cost.ratio_to_copy),
            "Peak MB": f"{cost.peak_bytes / 1e6:,.0f}",
            "Working MB": f"{cost.working_bytes / 1e6:,.0f}",
            "Backend": cost.backend,
        }
    return cells


def write_speeds(speeds: Sequence[Speed], out: Path) -> list[Path]:
    frame = pd.json_normalize(
        [each.model_dump(exclude={"format_version", "model"}) | {"method": each.name} for each in speeds]
    )
    texts = {
        out / "speed.md": "\n".join(["# Speed\n", *map(to_markdown, speed_tables(speeds))]),
        out / "speed.csv": to_csv(frame.dropna(axis=1, how="all")),
    }
    for path, text in texts.items():
        write_file(path, text)
    files = list(texts)
    for machine, group in by_machine(speeds).items():
        for kind in ("time", "memory"):
            if figure := draw_cost(group, kind):
                files += save_figure(figure, out / folder_name(kind, machine.partition(" (")[0], digest(machine)[:6]))
    return files
