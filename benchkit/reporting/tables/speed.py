"""Speed records as tables."""

from collections.abc import Iterator, Sequence

import pandas as pd

from benchkit.records.speeds import Speed
from benchkit.reporting.published import cited_timings
from benchkit.reporting.tables.formats import Table
from benchkit.reporting.tables.numbers import format_amount
from benchkit.reporting.timings import by_conditions

NUMERIC = ("Size", "ms", "Quartiles", "MP/s", "× copy", "Peak MB", "Working MB", "Params")
NOTE = "Float32, batch 1. Peak memory includes the weights, the input and the output; working memory does not."


def speed_tables(speeds: Sequence[Speed]) -> Iterator[Table]:
    for conditions, group in by_conditions(speeds).items():
        cited = [
            {"Method": each.method, "Size": str(each.resolution).replace("x", "×"), "Backend": f"cited, {each.source}"}
            | {"ms": format_amount(each.milliseconds), "Peak MB": format_amount(each.megabytes)}
            for each in cited_timings(group[0].environment.machine)
        ]
        rows = pd.DataFrame([*map(_cells, group), *cited], columns=["Method", *NUMERIC, "Backend"])
        yield Table(f"Speed on {conditions}", rows, NUMERIC, [NOTE], expendable=("Params", "Quartiles", "Peak MB"))


def _cells(speed: Speed) -> dict[str, str]:
    cells = {"Method": speed.name, "Size": f"{speed.width}×{speed.height}", "Params": f"{speed.parameters:,}"}
    if not (cost := speed.cost):
        return cells | {"ms": speed.outcome, "Backend": speed.environment.backend}
    return cells | {
        "ms": format_amount(cost.milliseconds.median),
        "Quartiles": f"{format_amount(cost.milliseconds.low)}–{format_amount(cost.milliseconds.high)}",
        "MP/s": format_amount(cost.megapixels_per_second),
        "× copy": format_amount(cost.ratio_to_copy),
        "Peak MB": f"{cost.peak_bytes / 1e6:,.0f}",
        "Working MB": f"{cost.working_bytes / 1e6:,.0f}",
        "Backend": cost.backend,
    }


def to_frame(speeds: Sequence[Speed]) -> pd.DataFrame:
    records = [
        {"conditions": conditions} | each.model_dump(exclude={"format_version", "model"}) | {"method": each.name}
        for conditions, group in by_conditions(speeds).items()
        for each in group
    ]
    return pd.json_normalize(records).dropna(axis=1, how="all")
