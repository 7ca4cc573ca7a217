"""What there is to choose from, as plain rows. What needs PyTorch is imported where it is used."""

from typing import Any

from benchkit.imaging.input_kind import InputKind
from benchkit.metrics.protocols import PROTOCOLS
from benchkit.models import catalog
from benchkit.progress import skipping
from benchkit.reporting.published import cited_figures
from benchkit.reporting.tables.formats import Table

Rows = list[dict[str, Any]]


def datasets() -> Rows:
    """Those that are prepared, then those that `benchkit prepare NAME` would fetch."""
    from benchkit.data.cards import card_names, find_card
    from benchkit.data.dataset import open_dataset, prepared_names

    rows: Rows = []
    prepared = prepared_names()
    for name in prepared:
        with skipping():
            manifest = open_dataset(name).manifest
            rows.append(
                {"name": name, "prepared": True, "partial": manifest.partial}
                | {split: len(pairs) for split, pairs in manifest.splits.items()}
                | {"unpaired": sum(map(len, manifest.unpaired.values())) or None}
                | {"input": str(manifest.input), "synthetic": manifest.synthetic}
                | {"fingerprint": manifest.fingerprint[:8]}
            )
    for name in card_names():
        if name not in prepared:
            card = find_card(name)
            kind = InputKind.model_validate(card.input.model_dump(exclude={"bits"}))
            rows.append(
                {"name": name, "prepared": False, "partial": None}
                | {"train": card.counts.get("train"), "test": card.counts.get("test"), "unpaired": None}
                | {"input": str(kind), "synthetic": False, "fingerprint": None}
            )
    return rows


def methods() -> Rows:
    return [
        {
            "name": name,
            "parameters": catalog.count_parameters(method.outline()),
            "recipes": list(method.recipes),
            "summary": method.summary,
        }
        for name, method in catalog.methods().items()
    ]


def cited_only() -> str:
    names = sorted({each.method for each in cited_figures()} - catalog.methods().keys())
    return f"Only cited, with no way to run it here: {', '.join(names)}."


def weights() -> Rows:
    return [
        {"method": method.name, "name": name, "input": str(release.input)}
        | release.model_dump(include={"trained_on", "licence"})
        for method in catalog.methods().values()
        for name, release in method.weights.items()
    ]


def protocols() -> Rows:
    return [{"name": name, "version": each.version, "summary": each.summary} for name, each in PROTOCOLS.items()]


def sweeps() -> Rows:
    from benchkit.experiments.grids import list_jobs, named_sweeps, read_sweep

    found = {name: read_sweep(name) for name in named_sweeps()}
    return [{"name": name, "jobs": len(list_jobs(sweep)), "summary": sweep.summary} for name, sweep in found.items()]


def to_table(title: str, rows: Rows) -> Table:
    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, list):
            return ", ".join(value)
        return f"{value:,}" if isinstance(value, int) else str(value or "")

    def heading(key: str) -> str:
        return key.replace("_", " ").capitalize()

    numeric = [heading(key) for key, value in rows[0].items() if type(value) is int]
    return Table(title, [{heading(key): cell(value) for key, value in row.items()} for row in rows], numeric)
