"""The files of `report leaderboard`, `table`, `speed` and `ablation`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchkit.errors import UsageError, unknown
from benchkit.metrics.protocols import METRICS
from benchkit.ownership import Ledger
from benchkit.records.speeds import Speed
from benchkit.reporting.ablations import Ablation, ablation_table
from benchkit.reporting.boards import Board
from benchkit.reporting.figures import charts
from benchkit.reporting.figures.style import figure_files
from benchkit.reporting.page.html import PHOTOS, index_page, photos_page
from benchkit.reporting.tables import leaderboard, paper, speed
from benchkit.reporting.tables.formats import LATEX_HEAD, Table, to_csv, to_latex, to_markdown
from benchkit.reporting.tabulating import Comparison
from benchkit.reporting.timings import by_conditions
from benchkit.storage import digest, folder_name


def _write(out: Path, texts: Mapping[str, str], figures: Iterable[tuple[str, Figure | None]]) -> list[Path]:
    files: dict[Path, str | bytes] = {out / name: text for name, text in texts.items()}
    for stem, figure in figures:
        files |= figure_files(figure, out / stem) if figure else {}
    return Ledger().write(files)


def _markdown(title: str, tables: Iterable[Table]) -> str:
    return "\n".join([f"# {title}\n", *map(to_markdown, tables)])


def write_leaderboard(
    boards: Sequence[Board], speeds: Sequence[Speed], out: Path, note: str, photos: bool
) -> list[Path]:
    tables = [table for board in boards for table in leaderboard.board_tables(board, note)]
    texts = {
        "leaderboard.md": _markdown("Leaderboard", tables),
        "leaderboard.csv": to_csv(leaderboard.to_frame(boards).assign(**{"note": note} if note else {})),
        "leaderboard.tex": "\n".join([LATEX_HEAD, *map(to_latex, tables)]),
    }
    sections, figures = [], []
    for board in boards:
        drawn = {"gaps": charts.draw_gaps(board), "quality-time": charts.draw_quality_against_time(board)}
        figures += [(board.file_stem(kind), chart) for kind, chart in drawn.items()]
        sections.append((board, [*drawn.values(), charts.draw_curves(board)]))
    texts["index.html"] = index_page(sections, speeds, note, photos)
    if photos:
        texts[PHOTOS] = photos_page(boards)
    written = _write(out, texts, figures)
    if not photos:  # The folder may be about to be published.
        Ledger().remove(out / PHOTOS)
    return written


def write_table(comparison: Comparison, table: Table, out: Path) -> list[Path]:
    """In the format that the file's ending names."""
    table = table._replace(hints=())
    texts = {
        ".tex": LATEX_HEAD + to_latex(table, label=re.sub(r"[^A-Za-z0-9]+", "-", out.stem)),
        ".md": to_markdown(table),
        ".csv": to_csv(paper.to_frame(comparison)),
    }
    if out.suffix.lower() not in texts:
        raise UsageError(f"cannot tell the format of {out}; end --out with one of {', '.join(texts)}")
    return Ledger().write({out: texts[out.suffix.lower()]})


def write_speeds(speeds: Sequence[Speed], out: Path) -> list[Path]:
    texts = {"speed.md": _markdown("Speed", speed.speed_tables(speeds)), "speed.csv": to_csv(speed.to_frame(speeds))}
    figures = (
        (folder_name(kind, title.partition(" (")[0], digest(title)[:6]), charts.draw_cost(title, group, kind))
        for title, group in by_conditions(speeds).items()
        for kind in ("time", "memory")
    )
    return _write(out, texts, figures)


def write_ablations(ablations: Sequence[Ablation], metric: str, out: Path) -> list[Path]:
    if metric not in (
        known := {*METRICS, *(name for each in ablations for _, row in each.points for name in row.mean)}
    ):
        raise unknown("metric", metric, known)

    def stem(each: Ablation) -> str:
        members = digest(sorted(row.name for _, row in each.points))[:6]
        return f"{each.board.file_stem('ablation')}-{folder_name(each.method, each.setting, metric, members)}"

    figures = ((stem(each), charts.draw_ablation(each, metric)) for each in ablations)
    tables = [*map(ablation_table, ablations)]
    papers = (table._replace(rows=table.cells.drop(columns=[*table.expendable])) for table in tables)
    texts = {
        "ablations.md": _markdown("Ablations", tables),
        "ablations.tex": "\n".join([LATEX_HEAD, *map(to_latex, papers)]),
    }
    return _write(out, texts, figures)
