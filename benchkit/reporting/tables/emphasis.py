"""Scores as a paper prints them: the best and the second stand out, and seeds give a ±."""

from collections.abc import Iterator, Sequence

from benchkit.metrics.protocols import Metric
from benchkit.reporting.rows import Row
from benchkit.reporting.tables.formats import Figure, Place

ABSENT = "–"


def directed(metric: Metric) -> str:
    return metric.heading + {True: " ↑", False: " ↓", None: ""}[metric.higher_is_better]


def placed_scores(rows: Sequence[Row], name: str, metric: Metric, competes: Sequence[bool]) -> list[Figure]:
    """Scores that print alike share a place. One with no rival has none."""
    form = f".{metric.decimals}f"
    printed = [ABSENT if (mean := row.mean.get(name)) is None else f"{mean:z{form}}" for row in rows]
    rivals = [text for text, is_in in zip(printed, competes, strict=True) if is_in and text != ABSENT]
    places: dict[str, Place] = {}
    if metric.higher_is_better is not None and len(rivals) > 1:
        order = sorted({*rivals}, key=float, reverse=metric.higher_is_better)
        places = dict(zip(order, ("best", "second"), strict=False))
    return [
        Figure(
            text.replace("inf", "∞"),
            f" ± {row.deviation[name]:{form}}" if name in row.deviation else "",
            places.get(text) if is_in else None,
        )
        for text, row, is_in in zip(printed, rows, competes, strict=True)
    ]


def emphasis_notes(rows: Sequence[tuple[str, Row]], cells: Sequence[str]) -> Iterator[str]:
    """`rows` come with their labels."""
    figures = [cell for cell in cells if isinstance(cell, Figure)]
    if places := {each.place for each in figures} - {None}:
        yield f"The best is in bold{' and the second underlined' * ('second' in places)}."
    if any("±" in each.tail for each in figures):
        counts = dict.fromkeys((label, len(row.pool)) for label, row in rows if len(row.pool) > 1)
        if len(numbers := {count for _, count in counts}) == 1:
            yield f"± is the standard deviation over {min(numbers)} seeds."
        else:
            yield f"± is the standard deviation over seeds ({'; '.join(f'{label}: {n}' for label, n in counts)})."
