"""Groups of related shots, told by a part of the pairs' names or by a list."""

import csv
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from benchkit.data.name_lists import Pattern, is_comment, name_finder, text_lines, unpadded
from benchkit.errors import BenchkitError, UsageError, nearest
from benchkit.imaging.formats import SUFFIXES
from benchkit.progress import note
from benchkit.storage import name_key

BY_FOLDER = "folder"

_GROUP_HEADING = re.compile(r"(group|scene|session|shoot|burst|series)s?[ _-]?(id|name|no\.?|number)?", re.I)
_NAME_HEADING = re.compile(r"name|file|path|image|photo", re.I)
_LABELLED = re.compile(r"^([^,;\t:]+):\s")
_ADD_HEADING = "write a name and its group on each line, under the heading name,group"

Row = tuple[str, list[str]]  # Where it stands, and its cells.
Finder = Callable[[str], str | None]


def group_key(label: str) -> str:
    """Case, spacing and leading zeros tell no groups apart."""
    return unpadded(" ".join(unicodedata.normalize("NFKC", label).casefold().split()))


def given_groups(names: Mapping[str, str], listed: Path | None, pattern: str | None) -> dict[str, str]:
    """By the options --groups and --group-by. `names` gives each pair's target."""
    if listed and pattern:
        raise UsageError("--groups and --group-by both name the groups; give only one")
    if listed:
        return listed_groups(listed.read_bytes(), listed, names)
    try:
        return groups_by(re.compile(pattern), [*names]) if pattern else {}
    except re.error as error:
        raise UsageError(f"--group-by {pattern} is no regular expression ({error}); mend it, or use --groups") from None


def groups_by(pattern: re.Pattern[str], names: Sequence[str]) -> dict[str, str]:
    """What the pattern finds in each name, or else what its first brackets do."""
    finder = re.compile(r"(.+)/") if pattern.pattern == BY_FOLDER else pattern
    groups = {}
    for name in names:
        found = finder.search(name)
        if not (part := found and found[min(1, finder.groups)]):
            raise BenchkitError(f"grouping by {pattern.pattern} finds nothing in {name!r}; change that, or list groups")
        groups[name] = group_key(part)
    return groups


def listed_groups(data: bytes, source: object, names: Mapping[str, str], pair_by: Pattern = None) -> dict[str, str]:
    """Each pair's group. `names` gives each pair's target, which a list may name in place of its pairs."""
    known = [*{name_key(name): name for name in (*names.values(), *names)}.values()]
    of_pair, of_either = name_finder([*names], pair_by), name_finder(known, pair_by)
    find = cache(lambda cell: of_pair(cell) or of_either(cell))
    listed: dict[str, str] = {}
    for place, cell, label in _entries(_rows(data, source, find), find, source):
        if not (name := find(cell)):
            guess = nearest(cell[:80], known)
            remedy = f"did you mean {guess!r}?" if guess else "remove it, or add that pair"
            raise BenchkitError(f"{place}: no pair is named {cell[:80]!r}; {remedy}")
        if not label:
            raise BenchkitError(f"{place}: {cell!r} has no group; fill it in, or remove the line")
        if listed.setdefault(name, group_key(label)) != group_key(label):
            raise BenchkitError(f"{place}: {cell!r} is in a second group; remove it from one, or {_ADD_HEADING}")
    if not listed:
        raise BenchkitError(f"{source} names none of the pairs, such as {next(iter(names))!r}; {_ADD_HEADING}")
    groups = {name: listed.get(name) or listed.get(target) for name, target in names.items()}
    if alone := [name for name, group in groups.items() if not group]:
        note(f"{source} leaves out {len(alone):,} of the pairs, such as {alone[0]!r}, so each is a group of its own.")
    return {name: group or f"{names[name]} alone" for name, group in groups.items()}


def _rows(data: bytes, source: object, find: Finder) -> list[Row]:
    lines = {number: line for number, line in text_lines(data, source) if not is_comment(line)}
    with suppress(ValueError, RecursionError):
        if isinstance(table := json.loads("".join(lines.values())), dict):
            cells = ([key, *(value if isinstance(value, list) else [value])] for key, value in table.items())
            return [(str(source), ["" if cell is None else str(cell) for cell in row]) for row in cells]
    uses = {mark: sum(mark in line for line in lines.values()) for mark in "\t;,"}
    mark = max(uses, key=uses.__getitem__) if any(uses.values()) else " "
    is_labelled, rows = all(map(_LABELLED.match, lines.values())), []
    for number, line in lines.items():
        *label, rest = _LABELLED.split(line)[1:] if is_labelled else [line]
        try:
            [row] = csv.reader([rest], delimiter=mark, skipinitialspace=True)
        except csv.Error as error:
            raise BenchkitError(f"{source}, line {number} cannot be read ({error}); {_ADD_HEADING}") from None
        row = [cell.strip() for cell in label + ([rest] if label and not any(map(find, row)) else row)]
        if any(row):
            rows.append((f"{source}, line {number}", row))
    return rows


def _below_heading(rows: Sequence[Row], find: Finder) -> tuple[list[str], Sequence[Row]]:
    """A heading that names the column of groups, if there is one, and the rows of entries."""
    above = [*takewhile(lambda row: not any(map(find, row[1])), rows)]
    for count, (_, cells) in enumerate(above, 1):
        if len([*filter(None, cells)]) > 1 and any(map(_GROUP_HEADING.fullmatch, cells)):
            return cells, rows[count:]
    # A title, or a heading in other words. One that is like the entries is an entry with a misspelt name.
    later = {cell for _, cells in rows[len(above) :] for cell in cells if cell}
    titles = [*takewhile(lambda row: not any(c in later or c.lower().endswith(SUFFIXES) for c in row[1]), above)]
    if titles and later:
        note(f"Passing over {titles[-1][0]} and any above it, which name no pair.")
    return [], rows[len(titles) :]


def _entries(rows: Sequence[Row], find: Finder, source: object) -> Iterator[tuple[str, str, str]]:
    """The place, name and group of each entry. Which cells are names is told by how many different pairs they name."""

    def naming(cells: Sequence[str]) -> float:
        return len({*map(find, cells)} - {None}) / max(1, len(cells))

    heading, rows = _below_heading(rows, find)
    if not (rows := [*{tuple(cells): (place, cells) for place, cells in rows}.values()]):
        return
    width = max(len(heading), *(len(cells) for _, cells in rows))
    columns = [*zip(*(cells + [""] * (width - len(cells)) for _, cells in rows), strict=True)]
    places = [place for place, _ in rows]
    if heading:
        titled = [n for n, title in enumerate(heading) if _GROUP_HEADING.fullmatch(title)]
        at, *rivals = [n for n in titled if "group" in heading[n].lower()] or titled
        if rivals:
            both = f"{heading[at]!r} and {heading[rivals[0]]!r}"
            raise BenchkitError(f"{source} has the columns {both}; rename them so that only one is `group`")

        def likelihood(n: int) -> tuple[float, ...]:
            """Where pairs are numbered, a column that counts the lines seems to name them too."""
            share, is_titled = naming(columns[n]), any(map(_NAME_HEADING.search, heading[n : n + 1]))
            return share > 0.5, not all(map(str.isdigit, columns[n])), is_titled, share

        names = columns[max((n for n in range(width) if n != at), key=likelihood)]
        if not any(any(column) for column in columns[len(heading) :]):  # Or else each line lists a group's members.
            yield from zip(places, names, columns[at], strict=True)
            return
    filled = [column for column in columns if any(column)]
    first, rest = filled[0], [cell for column in filled[1:] for cell in column if cell]
    lines = [*zip(places, first, ([*filter(None, cells[1:])] for cells in zip(*filled, strict=True)), strict=True)]
    if rest and naming(first) > 0.5 and naming([*first, *rest]) > 0.75:
        yield from ((place, cell, leader) for place, leader, others in lines for cell in (leader, *others))
    elif naming(rest) > 0.5 and (len(filled) > 2 or naming(rest) > naming(first)):
        yield from ((place, cell, label) for place, label, members in lines for cell in members)
    elif len(filled) == 2 and naming(first) > naming(rest):
        yield from zip(places, *filled, strict=True)
    else:
        raise BenchkitError(f"{source} does not show which column has the groups; {_ADD_HEADING}")
