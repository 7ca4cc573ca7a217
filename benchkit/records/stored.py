"""The envelope of every stored document: its format's version and its checksum."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic_core import from_json

from benchkit.errors import BenchkitError
from benchkit.ownership import check_ours, head_of
from benchkit.records.renamed import under_its_new_name
from benchkit.storage import Fields, digest, write_file

FORMAT_VERSION = 3
_CHECKSUM = re.compile(rb'\{\s*"checksum": "(\w+)",')
_OPENING = b'{"format_version":'


class TooNew(BenchkitError):
    pass


def check_version(version: object, source: Path) -> None:
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TooNew(f"{source} was written by a newer benchkit; upgrade to open it")


def damaged(source: Path, remedy: str) -> BenchkitError:
    return BenchkitError(f"{source} is damaged; {remedy}")


def is_stored(path: Path) -> bool:
    """Whether it begins as one of these documents, of any format. It may be damaged or cut short after that."""
    head = re.sub(rb'^\{"checksum":"([0-9a-f]{64}",|[0-9a-f]{0,64}"?$)', b"{", b"".join(head_of(path).split()))
    return head.startswith(_OPENING) or _OPENING.startswith(head) or b'{"checksum":"'.startswith(head)


def has_our_header(weights: Path) -> bool:
    return head_of(weights, 64)[8:].startswith(b'{"__metadata__":{"benchkit":')


def _checksum(rest: bytes) -> str:
    """Of all that follows it. Git may have changed the line ends."""
    return digest(rest.replace(b"\r", b"").strip())


class Stored(Fields):
    """A JSON document that begins with the checksum of the rest."""

    format_version: int = FORMAT_VERSION  # That it was read from. It is always written in the newest.

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        """For a document that needs more than the defaults of its newer fields."""
        return content

    def to_text(self) -> str:
        rest = self.model_copy(update={"format_version": FORMAT_VERSION}).model_dump_json(indent=1)[1:]
        return f'{{\n "checksum": "{_checksum(rest.encode())}",{rest}\n'

    def save(self, path: Path) -> None:
        check_ours(path, proof=is_stored)
        write_file(path, self.to_text())

    @classmethod
    def read(cls, path: Path, remedy: str) -> Self:
        return cls.parse(path.read_bytes(), path, remedy)

    @classmethod
    def parse(cls, data: bytes, source: Path, remedy: str) -> Self:
        try:
            content = from_json(data)
            check_version(content["format_version"], source)
            if content["format_version"] == 1 and "checksum" not in content:
                return cls.model_validate(under_its_new_name(cls.from_format_1(content)))
            if (stated := _CHECKSUM.match(data)) and stated[1].decode() == _checksum(data[stated.end() :]):
                return cls.model_validate(under_its_new_name(content))
        except (ValueError, TypeError, LookupError):
            pass
        raise damaged(source, remedy)
