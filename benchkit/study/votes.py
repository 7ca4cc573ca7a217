"""A study's SQLite file: each screen that a participant was given, and their vote on it.

A participant is a random token and nothing else. Neither times nor addresses are kept.
"""

import json
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchkit.errors import BenchkitError

VOTES_FILE = "votes.sqlite"
_SCHEMA = """
CREATE TABLE screens (
    id TEXT PRIMARY KEY,
    participant TEXT NOT NULL,
    photo INTEGER NOT NULL,
    rows TEXT NOT NULL,
    place INTEGER,
    UNIQUE (participant, photo)
)
"""
_random = secrets.SystemRandom()


class Screen(NamedTuple):
    id: str  # Random, as it is in the pictures' addresses.
    participant: str
    photo: int
    rows: list[int]  # In the order shown.
    place: int | None  # Of the result that got the vote, from 1.


def _screens(database: sqlite3.Connection, condition: str, *values: str) -> list[Screen]:
    found = database.execute(f"SELECT * FROM screens WHERE {condition} ORDER BY rowid", values)
    return [Screen(id, participant, photo, json.loads(rows), place) for id, participant, photo, rows, place in found]


class Votes:
    def __init__(self, folder: Path) -> None:
        self.path = folder / VOTES_FILE

    @classmethod
    def create(cls, folder: Path) -> None:
        with cls(folder)._transaction("rwc") as database:
            database.execute(_SCHEMA)

    @contextmanager
    def _transaction(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """On disk when the block ends. A missing file is a fault, not a study without votes."""
        try:
            address = f"{self.path.resolve().as_uri()}?mode={mode}"
            with closing(sqlite3.connect(address, timeout=30, uri=True)) as database, database:
                yield database
        except sqlite3.DatabaseError as error:
            remedy = "check its permissions and the free space, or restore it from a copy"
            raise BenchkitError(f"{self.path} cannot be used ({error}); {remedy}") from None

    def current(self, participant: str, photos: int, rows: int) -> tuple[Screen, int]:
        """The screen that awaits their vote, or else their last, and how many votes they have cast.

        An unknown participant gets a token of ours, so that nothing which a browser sends is stored.
        """
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")  # Two tabs must get one screen.
            own = _screens(database, "participant = ?", participant)
            unseen = {*range(photos)} - {screen.photo for screen in own}
            if unseen and all(screen.place for screen in own):
                participant = participant if own else secrets.token_hex(16)
                photo, order = _random.choice([*unseen]), _random.sample(range(rows), rows)
                own.append(screen := Screen(secrets.token_hex(16), participant, photo, order, None))
                database.execute("INSERT INTO screens VALUES (?, ?, ?, ?, NULL)", (*screen[:3], json.dumps(order)))
        return own[-1], sum(bool(screen.place) for screen in own)

    def shown(self, screen: str, participant: str) -> Screen | None:
        with self._transaction() as database:
            return next(iter(_screens(database, "id = ? AND participant = ?", screen, participant)), None)

    def cast(self, screen: Screen, place: int) -> bool:
        """Whether it is the screen's first vote. No other counts."""
        with self._transaction() as database:
            change = "UPDATE screens SET place = ? WHERE id = ? AND place IS NULL"
            return database.execute(change, (place, screen.id)).rowcount == 1

    def all(self) -> list[Screen]:
        with self._transaction() as database:
            return _screens(database, "place IS NOT NULL")
