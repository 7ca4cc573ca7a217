"""What a card's source is asked for, and what it answers with."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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

    def within_limit(self, items: Iterable[InSplit]) -> Iterator[InSplit]:
        """The first of each split."""
        seen: Counter[str] = Counter()
        for item in items:
            seen[item.split] += 1
            if self.limit is None or seen[item.split] <= self.limit:
                yield item

    def lacks(self, expected: str) -> WrongSource:
        where = " and ".join(map(str, self.given)) or (self.download and self.download.url)
        page = f", which is at {self.card.page}" if self.card.page else ""
        return WrongSource(f"{where} holds no {expected}; give --from the files of {self.name}{page}")


class FoundPairs(NamedTuple):
    pending: list[PendingPair]
    rejected: dict[str, str] = {}
    counts: dict[str, int] = {}  # Whatever the card counts besides pairs.
    sources: dict[str, str] = {}
