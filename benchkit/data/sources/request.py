"""What a card's source is asked for, and what it answers with."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchkit.data.cards import Card, Download
from benchkit.data.sources.layouts import Assignment, WrongSource
from benchkit.data.sources.pairs import PendingPair

InSplit = TypeVar("InSplit", PendingPair, Assignment)


class SourceRequest(NamedTuple):
    name: str
    card: Card
    given: Sequence[Path]  # What the user fetched by hand.
    download: Download | None
    limit: int | None
    keep_originals: bool
    scratch: Path


class FoundPairs(NamedTuple):
    pending: list[PendingPair]
    rejected: dict[str, str] = {}
    counts: dict[str, int] = {}  # Whatever the card counts besides pairs.
    sources: dict[str, str] = {}


def first_of_each_split(items: Iterable[InSplit], limit: int | None) -> list[InSplit]:
    seen: Counter[str] = Counter()
    kept = []
    for item in items:
        seen[item.split] += 1
        if limit is None or seen[item.split] <= limit:
            kept.append(item)
    return kept


def wrong_source(request: SourceRequest, expected: str) -> WrongSource:
    where = " and ".join(map(str, request.given)) or (request.download and request.download.url)
    page = f", which is at {request.card.page}" if request.card.page else ""
    return WrongSource(f"{where} holds no {expected}; give --from the files of {request.name}{page}")
