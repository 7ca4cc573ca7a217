"""`report study`: each row's share of the votes, as a table and a chart, and the votes themselves."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchkit.errors import BenchkitError
from benchkit.ownership import Ledger
from benchkit.reporting.figures.style import INK, Chart, figure_files, looks, styled
from benchkit.reporting.shares import Share, shares
from benchkit.reporting.tables.formats import LATEX_HEAD, Table, to_csv, to_latex, to_markdown
from benchkit.study.design import Row, Study, open_study
from benchkit.study.votes import Votes


class Results(NamedTuple):
    name: str
    study: Study
    votes: pd.DataFrame
    rows: list[tuple[Row, Share]]  # The most chosen first.

    @property
    def counts(self) -> dict[str, int]:
        cast = self.votes.participant.value_counts()
        finished = int((cast == len(self.study.photos)).sum())
        return {
            "votes": len(self.votes),
            "participants": len(cast),
            "finished": finished,
            "photos": self.votes.photo.nunique(),
        }

    @property
    def notes(self) -> list[str]:
        counts = "Votes: {votes:,}. Participants: {participants:,}, of whom {finished:,} finished. Photos: {photos:,}"
        lines = [f"{counts.format(**self.counts)}, of {self.study.dataset} ({self.study.split})."]
        if self.rows[0][1].low is None:
            lines.append("Intervals need votes from two participants, on two unrelated photos.")
        else:
            lines.append("Each 95% interval holds by itself, over participants and photos.")
        return lines + ["† May have been trained on these photos."] * any(not row.is_ranked for row, _ in self.rows)


def count_votes(folder: Path) -> Results:
    study, screens = open_study(folder), Votes(folder).all()
    if not screens:
        raise BenchkitError(f"the study {folder.name} has no votes yet; collect some with `benchkit study serve`")
    chosen = [screen.rows[screen.place - 1] for screen in screens if screen.place]
    photos = [study.photos[screen.photo] for screen in screens]
    votes = pd.DataFrame(
        {
            "participant": pd.Series(screen.participant for screen in screens).factorize()[0] + 1,
            "photo": [photo.name for photo in photos],
            "chosen": [study.rows[row].label for row in chosen],
            "place": [screen.place for screen in screens],
        }
    )
    found = shares(chosen, votes.participant, [photo.group for photo in photos], len(study.rows))
    return Results(
        folder.name, study, votes, sorted(zip(study.rows, found, strict=True), key=lambda each: -each[1].votes)
    )


def _marked(row: Row) -> str:
    return row.label + "†" * (not row.is_ranked)


def shares_table(results: Results) -> Table:
    rows = [
        {"Method": _marked(row), "Votes": f"{votes:,}", "Share": f"{share:.1%}"}
        | ({} if low is None else {"95% interval": f"{low:.1%} to {high:.1%}"})
        for row, (votes, share, low, high) in results.rows
    ]
    return Table(f"User study {results.name}", rows, ["Votes", "Share", "95% interval"], results.notes)


def shares_frame(results: Results) -> pd.DataFrame:
    return pd.DataFrame([row.model_dump() | share._asdict() for row, share in results.rows])


@styled()
def draw_shares(results: Results) -> Figure:
    chart, frame = Chart("Share of the votes", f"User study {results.name}"), shares_frame(results)
    axes, places = chart.named_rows([f"{_marked(row)}, {share.share:.1%}" for row, share in results.rows])
    axes.barh(places, frame.share, 0.13, color=[look["color"] for look in looks([*frame.label])])
    axes.hlines(places, frame.low.astype(float), frame.high.astype(float), INK, linewidth=1)
    axes.set_xlim(0, min(1, axes.get_xlim()[1]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    chart.paragraph(" ".join(results.notes))
    return chart.finish([], "")


def write_study(results: Results, out: Path) -> list[Path]:
    table, stem = shares_table(results), f"study-{results.name}"
    files: dict[Path, str | bytes] = {
        out / f"{stem}.md": to_markdown(table),
        out / f"{stem}.tex": LATEX_HEAD + to_latex(table),
        out / f"{stem}.csv": to_csv(shares_frame(results)),
        out / f"{stem}.votes.csv": to_csv(results.votes),
    }
    return Ledger().write(files | figure_files(draw_shares(results), out / stem))
