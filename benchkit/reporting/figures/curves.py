"""`report curves`: each loss term, the rate and the validation scores, by epoch."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from benchkit.errors import BenchkitError, UsageError
from benchkit.metrics.protocols import BUILT_IN
from benchkit.ownership import Ledger
from benchkit.progress import skipping, without_folders
from benchkit.records.lookup import find_runs, known_runs, trainings_of
from benchkit.records.runs import Training, read_training
from benchkit.reporting.choosing import split_row
from benchkit.reporting.figures.style import (
    INK,
    Look,
    count_lines,
    figure_files,
    file_kind,
    looks,
    plain_log_ticks,
    render,
    styled,
    wrap,
)
from benchkit.storage import digest, folder_name

WIDTH, COLUMNS, PANEL_HEIGHT = 6.875, 3, 1.75
VALIDATION = "validation"
KEPT: Look = {"marker": "*", "markersize": 9, "markeredgecolor": "white", "markeredgewidth": 0.4, "linestyle": ""}


class Traced(NamedTuple):
    folder: Path
    training: Training  # With all the traces that there are so far.


class Bundle(NamedTuple):
    """The seeds and folds of one run."""

    label: str
    members: list[Traced]

    @property
    def name(self) -> str:
        count, unfinished = len(self.members), sum(not each.training.budget for each in self.members)
        marks = [f"{count} trainings"] * (count > 1) + [f"{unfinished} unfinished" if count > 1 else "unfinished"] * (
            unfinished > 0
        )
        return f"{self.label} ({', '.join(marks)})" if marks else self.label


def read_traced(folder: Path) -> Traced:
    """An older training has only its total loss. One under way may be partly through its last epoch."""
    training = read_training(folder)
    curve, traces = training.curve, training.traces
    traces = traces | {f"{phase}/loss": dict(enumerate(losses, 1)) for phase, losses in curve.items()}
    if not training.budget and curve:
        *_, (phase, losses) = curve.items()
        for tag in (tag for tag in traces if tag.startswith(f"{phase}/")):
            traces[tag] = {epoch: value for epoch, value in traces[tag].items() if epoch < len(losses)}
    return Traced(folder, training.model_copy(update={"traces": {tag: own for tag, own in traces.items() if own}}))


def _bundle(label: str | None, folders: Sequence[Path]) -> Bundle:
    if not (places := [each for folder in folders for each in trainings_of(folder)]):
        raise UsageError(f"{label or folders[0]} holds no training, so it has no curves; leave it out")
    if not (members := [each for each in map(read_traced, places) if each.training.traces]):
        raise BenchkitError(f"{label or folders[0]} has recorded no whole epoch yet; let its `benchkit run` go on")
    first = members[0].training
    name = f"{first.method} {without_folders(first.label)}" + " in folds" * (places[0] != folders[0])
    return Bundle(label or " ".join(name.split()), members)


def _heading(tag: str, phases: Sequence[str]) -> str:
    phase, _, name = tag.partition("/")
    if phase == VALIDATION:
        metric = BUILT_IN.get(name)
        return (
            f"Validation {metric.heading} {'↑' if metric.higher_is_better else '↓'}" if metric else f"Validation {name}"
        )
    heading = {"loss": "Total loss", "rate": "Learning rate"}.get(name, f"Loss term {name}")
    return f"{heading} ({phase})" if len(phases) > 1 else heading


def _draw_tag(axes: Axes, tag: str, bundles: Sequence[Bundle], colours: Sequence[Look]) -> None:
    """Several trainings are thin lines round their mean, which ends where the first of them does."""
    values = []
    for bundle, look in zip(bundles, colours, strict=True):
        trainings = [each.training for each in bundle.members if tag in each.training.traces]
        if not trainings:
            continue
        lines = [pd.Series(each.traces[tag]).sort_index() for each in trainings]
        for training, line in zip(trainings, lines, strict=True):
            values += [*line]
            axes.plot(line, color=look["color"], linewidth=0.6, alpha=0.4, marker="." if len(line) == 1 else "")
            if tag.startswith(f"{VALIDATION}/") and (kept := training.kept_epoch or 0) in line:
                axes.plot(kept, line[kept], color=look["color"], zorder=4, **KEPT)
        if len(mean := pd.concat(lines, axis=1).mean(axis=1, skipna=False).dropna()):
            axes.plot(mean, linewidth=1.3, markevery=[-1], markersize=3, zorder=3, **look)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-3, 5) if tag.endswith("/rate") else (-9, 9))
    axes.yaxis.get_offset_text().set_fontsize(7.5)
    if tag.endswith("/rate"):
        axes.set_ylim(0, 1.05 * max(values) or None)
    elif not tag.startswith(f"{VALIDATION}/") and 0 < 20 * min(values) < max(values):  # Or its end would look flat.
        axes.set_yscale("log")
        plain_log_ticks(axes.yaxis)


@styled()
def draw_bundles(bundles: Sequence[Bundle]) -> Figure:
    trainings = [each.training for bundle in bundles for each in bundle.members]
    found = [*dict.fromkeys(tag for training in trainings for tag in training.traces)]
    phases = [*dict.fromkeys(tag.partition("/")[0] for tag in found if not tag.startswith(f"{VALIDATION}/"))]
    phases.sort(key=lambda phase: all(f"{phase}/loss" not in t.traces or [*t.curve][-1:] == [phase] for t in trainings))
    order = {"loss": -1, "rate": 1}
    tags = sorted(found, key=lambda t: ([*phases, VALIDATION].index(t.split("/")[0]), order.get(t.split("/")[1], 0)))
    columns = 2 if len(tags) == 4 else min(COLUMNS, len(tags))
    lines, colours = math.ceil(len(tags) / columns), looks([each.members[0].training.method for each in bundles])
    key = [
        (wrap(each.name, 44), Line2D([], [], markersize=3, **look)) for each, look in zip(bundles, colours, strict=True)
    ]
    if any(training.kept_epoch for training in trainings):
        key.append(("The epoch that was kept", Line2D([], [], color=INK, **KEPT)))
    names, handles = zip(*key, strict=True)
    height = PANEL_HEIGHT * lines + 0.4 + 0.17 * math.ceil(len(key) / 2) * max(map(count_lines, names))
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    for number, tag in enumerate(tags, 1):
        axes = figure.add_subplot(lines, columns, number)
        _draw_tag(axes, tag, bundles, colours)
        axes.set_title(wrap(_heading(tag, phases), 26), size=8.5)
        axes.set_xlabel("Epoch", size=8)
        axes.tick_params(labelsize=7.5)
    figure.suptitle(wrap(f"Trained on {trainings[0].dataset}", 80), size=9)
    legend = figure.legend(handles, [" "] * len(key), loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    for text, name in zip(legend.get_texts(), names, strict=True):  # Given at once, a leading _ would hide a name.
        text.set_text(name)
    return figure


def _chosen(runs: Path, rows: Sequence[str]) -> list[Bundle]:
    bundles, data = [], {}
    for word, label in (split_row(runs, each) for each in rows):
        folders = find_runs(runs, word)
        bundles.append(_bundle(label or (None if Path(word).name in {f.name for f in folders} else word), folders))
        for first in (read_training(each) for folder in folders for each in trainings_of(folder)[:1]):
            data[first.dataset.fingerprint] = first.dataset  # Each fold has a fingerprint of its own.
    if len({bundle.label for bundle in bundles}) < len(bundles):
        raise UsageError("two rows would have one name; label each, as in --row RUN=LABEL")
    if len(data) > 1:
        names = " and ".join(f"{each} {each.fingerprint[:8]}" for each in data.values())
        raise UsageError(
            f"these rows were trained on different data or folds ({names}); draw them apart, naming folders"
        )
    return bundles


def _every_run(runs: Path) -> dict[str, list[Bundle]]:
    """By the stem of its files."""
    seeds: dict[str, list[Path]] = {}
    known = [each for each in known_runs(runs) if trainings_of(each.folder)]
    for each in known:
        seeds.setdefault(each.configuration, []).append(each.folder)
    figures = {}
    for configuration, name in {each.configuration: each.name for each in known}.items():
        with skipping():
            bundle = _bundle(name, seeds[configuration])
            dataset = bundle.members[0].training.dataset.name
            figures[f"{folder_name('curves', dataset, bundle.label)}-{digest(configuration)[:6]}"] = [bundle]
    if not figures:
        raise BenchkitError(f"{runs} has no training to draw; make one with `benchkit run`, or point --runs at them")
    return figures


def write_curves(runs: Path, rows: Sequence[str], out: Path) -> tuple[list[Path], list[dict[str, Any]]]:
    """The `rows` in one figure, or else one for each run. `out` is a folder, or the file of the only figure."""
    figures = {"curves": _chosen(runs, rows)} if rows else _every_run(runs)
    if out.suffix.lower() not in (".pdf", ".png"):
        drawn = (figure_files(draw_bundles(bundles), out / stem) for stem, bundles in figures.items())
        files = {path: content for each in drawn for path, content in each.items()}
    elif len(figures) == 1:
        files = {out: render(draw_bundles(*figures.values()), file_kind(out), dpi=300)}
    else:
        raise UsageError(f"{len(figures)} runs make a figure each; give --out a folder, or choose some with --row")
    listed = [
        {"label": bundle.label, "path": folder.resolve(), "finished": bool(training.budget)}
        | training.model_dump(include={"seed", "kept_epoch", "traces"})
        for bundles in figures.values()
        for bundle in bundles
        for folder, training in bundle.members
    ]
    return Ledger().write(files), listed
