"""An ablation as a table."""

from benchkit.reporting.ablations import Ablation, format_value
from benchkit.reporting.published import cited_scores
from benchkit.reporting.tables.formats import Table
from benchkit.reporting.tables.numbers import format_scores, headings


def ablation_table(ablation: Ablation) -> Table:
    board, setting, points = ablation
    rows = [
        {"Value": format_value(value), **format_scores(row.mean), "Seeds": str(len(row.seeds)), "Row": row.name}
        for value, row in points
    ]
    if setting in ("model", "model.luts") and ablation.method == "lut3d" and board.split == "test":
        rows += [
            {"Value": f"{each.variant}, cited from {each.source}", **format_scores(each.scores, absent="")}
            for each in cited_scores(board.dataset.published_as, ablated=True)
            if each.protocol == board.protocol
        ]
    return Table(ablation.title, rows, [*headings(), "Seeds"], [board.title], expendable=["Row"])
