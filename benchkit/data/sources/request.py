"""What a card's source is asked for, and what it answers with."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchkit.data.cards import Card, Download
from benchkit.data.dataset import Role
from benchkit.data.sources.pairs import PendingPair
from benchkit.errors import BenchkitError


class WrongSource(BenchkitError):
    """Files that are not the dataset that was asked for."""


class Assignment(NamedTuple):
    key: str
    split: str
    half: Role | None = None


InSplit = TypeVar("InSplit", PendingPair, Assignment)


class SourceRequest(NamedTuple):
    name: str
    card: Card
    is_ours: bool  # Whether the card is.
    given: Sequence[Path]  # What the user fetched by hand.
    download: Download | None
    limit: int | None
    keep_originals: bool
    scratch: Path

    @property
    def share(self) -> float:
        """About how much of the whole dataset the limit leaves."""
        counts = [count for what, count in self.card.counts.items() if what != "augmented"]
        return sum(min(count, self.limit) for count in counts) / sum(counts) if self.limit and any(counts) else 1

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
