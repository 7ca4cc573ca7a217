"""Lists of pairs' names, one a line: bare, or as a file name or path. No name in one is ever passed over."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from benchkit.errors import BenchkitError, nearest
from benchkit.imaging.formats import SUFFIXES
from benchkit.progress import format_bytes
from benchkit.storage import name_key

MAX_BYTES, MAX_LINE, MAX_WORDS = 10**7, 500, 40  # Reading a line takes time in the square of its words.

_COMMENT = re.compile(r"#+(\s|$)")
_WORD = re.compile(r"""[^\s,;:|&+"'\[\]]+""")
_SLASH = re.compile(r"[/\\]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_LEADING_ZEROS = re.compile(r"(?<!\d)(?<!\d\.)0+(?=\d)")

Pattern = re.Pattern[str] | None


def unpadded(name: str) -> str:
    return _LEADING_ZEROS.sub("", name) if "0" in name else name


class _Keys:
    """Names, each also found with other zeros before its numbers, unless that could be another of them."""

    def __init__(self, keys: Collection[str]) -> None:
        self.exact = {*keys}
        self.depth = max((key.count("/") for key in self.exact), default=0)
        self.unpadded: dict[str, str | None] = {}
        for key in self.exact:
            bare = unpadded(key)
            self.unpadded[bare] = None if bare in self.unpadded else key

    def spelling(self, text: str) -> str:
        return text if text in self.exact else self.unpadded.get(unpadded(text)) or text

    def __contains__(self, text: str) -> bool:
        return self.spelling(text) in self.exact


def known_names(data: bytes, source: object, known: Sequence[str], pair_by: Pattern = None) -> set[str]:
    """The `known` names that a list gives. Any other is an error, for a misspelt test pair would be trained on."""
    by_key = {name_key(name): name for name in known}
    names = set()
    for key, number, line in listed_keys(data, source, by_key, pair_by):
        if key not in by_key:
            guess = nearest(key[:80], by_key)
            remedy = f"did you mean {by_key[guess]!r}?" if guess else "remove the line, or add that pair"
            hint = " (a comment starts with '# ')" * line.startswith("#")
            hint += " (a list has only one column)" * bool(re.search("[,;\t]", _unquoted(line)))
            raise BenchkitError(f"{source}, line {number}: no pair is named {line[:80]!r}{hint}; {remedy}")
        names.add(by_key[key])
    return names


def name_finder(known: Sequence[str], pair_by: Pattern = None) -> Callable[[str], str | None]:
    """For the cells of a table: the one `known` name that a text stands for, if any."""
    by_key = {name_key(name): name for name in known}
    keys = _Keys(by_key)

    def find(text: str) -> str | None:
        found = {*map(keys.spelling, _keys_in(name_key(text), keys, pair_by))} if _is_short(text) else set()
        return by_key.get(found.pop()) if len(found) == 1 else None

    return find


def _is_short(text: str) -> bool:
    return len(text) <= MAX_LINE and len(_WORD.findall(text)) <= MAX_WORDS


def listed_keys(data: bytes, source: object, keys: Collection[str], pair_by: Pattern) -> Iterator[tuple[str, int, str]]:
    """The key, line number and text of each name in a list, be it among `keys` or not."""
    has_comments, known, is_empty = not any(map(_COMMENT.match, keys)), _Keys(keys), True
    for number, line in text_lines(data, source):
        if len(line) > MAX_LINE or not (_COMMENT.match(line) or _is_short(line)):
            raise BenchkitError(f"{source}, line {number} is too long for a name; write one name a line")
        if has_comments and is_comment(line):
            continue
        found = {*map(known.spelling, _keys_in(name_key(line), known, pair_by))}
        if len(found) > 1:
            raise BenchkitError(f"{source}, line {number}: {line[:80]!r} names several pairs; write one name a line")
        for key in found:
            is_empty = False
            yield key, number, line
    if is_empty:
        raise BenchkitError(f"{source} lists no names; write one on each line")


def text_lines(data: bytes, source: object) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    if len(data) > MAX_BYTES:
        raise BenchkitError(
            f"{source} is over {format_bytes(MAX_BYTES)}, too large for a list of names; check the path"
        )
    try:
        lines = io.StringIO(data.decode("utf-8-sig"), newline=None)
    except UnicodeError:
        raise BenchkitError(f"{source} is not UTF-8 text; save it as UTF-8, one name a line") from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if _CONTROL.search(line):
            raise BenchkitError(
                f"{source}, line {number} is damaged, or not plain text; save it as UTF-8, one name a line"
            )
        if line:
            yield number, line


def _keys_in(line: str, keys: _Keys, pair_by: Pattern) -> set[str]:
    """All that a line may stand for. A real name may hold dots or commas, so the literal reading comes first."""

    def stem(text: str) -> str:
        return text.rpartition(".")[0] if text.endswith(SUFFIXES) and text not in keys else text

    def key(text: str) -> str:
        match = pair_by and stem(text) not in keys and re.search(pair_by.pattern, stem(text), re.IGNORECASE)
        return match[0] if match and match[0] else stem(text)

    if stem(line) in keys:
        return {stem(line)}
    *folders, last = _SLASH.split(cell := _unquoted(line))
    # A pair in a subfolder is named by its path, of which the line may give more.
    paths = ("/".join([*folders[start:], last]) for start in range(len(folders))[-keys.depth - 1 :])
    nested = next((stem(path) for path in paths if stem(path) in keys), None)
    if nested and not any(part != cell and (stem(part) != part or part in keys) for part in _parts(cell)):
        return {nested}
    if not folders and not last:
        return set()
    if nested:
        above = len(folders) - nested.count("/")
        folders, last = folders[:above], "/".join([*folders[above:], last])
    if folders and cell.startswith("#"):  # A folder, or a path that was commented out?
        return {line}
    # What looks like folders may be other names, and so may what `pair_by` cuts off.
    unused = folders if stem(last) in keys else [*folders, stem(last)]
    others = {key(part) for text in unused for part in _parts(text) if key(part) in keys or stem(part) != part}
    others |= {key(folder) for folder in folders if folder in keys or stem(folder) != folder}
    is_one_unknown_name = key(last) == stem(cell) and len(others) == 1
    return {key(last)} if is_one_unknown_name else others | {key(last)}


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(_unquoted(line)))


def _unquoted(line: str) -> str:
    """As it was before a spreadsheet saved it."""
    return line.rstrip(",; \t").strip('"').strip()


def _parts(text: str) -> Iterator[str]:
    """If it is more than one word: each word, and each beginning that ends with a word."""
    for word in _WORD.finditer(text):
        if word[0] != text:
            yield from (word[0], text[: word.end()])
