"""Lists of pairs' names, one a line: bare, or as a file name or path. No name in one is ever passed over."""

import re
from collections.abc import Collection, Iterator, Sequence

from benchkit.errors import BenchkitError, nearest
from benchkit.imaging.files import SUFFIXES
from benchkit.storage import name_key

_LISTED_SUFFIXES = (*SUFFIXES, ".dng")
_COMMENT = re.compile(r"#+(\s|$)")
_WORD = re.compile(r"""[^\s,;:|&+"'\[\]]+""")
_SLASH = re.compile(r"[/\\]")

Pattern = re.Pattern[str] | None


def known_names(data: bytes, source: object, known: Sequence[str], pair_by: Pattern = None) -> set[str]:
    """The `known` names that a list gives. Any other is an error, for a misspelt test pair would be trained on."""
    by_key = {name_key(name): name for name in known}
    listed = listed_keys(data, source, by_key, pair_by)
    for key, (number, line) in listed.items():
        if key not in by_key:
            guess = nearest(key, by_key)
            remedy = f"did you mean {by_key[guess]!r}?" if guess else "remove the line, or add that pair"
            hint = " (a comment starts with '# ')" * line.startswith("#")
            raise BenchkitError(f"{source}, line {number}: no pair is named {line[:80]!r}{hint}; {remedy}")
    return {by_key[key] for key in listed}


def listed_keys(data: bytes, source: object, keys: Collection[str], pair_by: Pattern) -> dict[str, tuple[int, str]]:
    """The key, line number and text of each name in a list, be it among `keys` or not."""
    try:
        lines = [line.strip() for line in data.decode("utf-8-sig").splitlines()]
    except UnicodeError:
        raise BenchkitError(f"{source} is not UTF-8 text; save it as UTF-8, one name a line") from None
    has_comments = not any(map(_COMMENT.match, keys))
    listed: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(lines, 1):
        if has_comments and _COMMENT.match(_unquoted(line)):
            continue
        found = _keys_in(name_key(line), keys, pair_by)
        if len(found) > 1:
            raise BenchkitError(f"{source}, line {number}: {line[:80]!r} names several pairs; write one name a line")
        for key in found:
            listed.setdefault(key, (number, line))
    if not listed:
        raise BenchkitError(f"{source} lists no names; write one on each line")
    return listed


def _keys_in(line: str, keys: Collection[str], pair_by: Pattern) -> set[str]:
    """All that a line may stand for. A real name may hold dots or commas, so the literal reading comes first."""

    def stem(text: str) -> str:
        return text.rpartition(".")[0] if text not in keys and text.endswith(_LISTED_SUFFIXES) else text

    def key(text: str) -> str:
        match = pair_by and stem(text) not in keys and re.search(pair_by.pattern, stem(text), re.IGNORECASE)
        return match[0] if match and match[0] else stem(text)

    if stem(line) in keys:
        return {stem(line)}
    *folders, last = _SLASH.split(cell := _unquoted(line))
    if not folders and not last:
        return set()
    if folders and cell.startswith("#"):  # A folder, or a path that was commented out?
        return {line}
    # What looks like folders may be other names, and so may what `pair_by` cuts off.
    unused = folders if stem(last) in keys else [*folders, stem(last)]
    others = {key(part) for text in unused for part in _parts(text) if key(part) in keys or stem(part) != part}
    others |= {key(folder) for folder in folders if folder in keys or stem(folder) != folder}
    is_one_unknown_name = key(last) == stem(cell) and len(others) == 1
    return {key(last)} if is_one_unknown_name else others | {key(last)}


def _unquoted(line: str) -> str:
    """As it was before a spreadsheet saved it."""
    return line.rstrip(",; \t").strip('"').strip()


def _parts(text: str) -> Iterator[str]:
    """If it is more than one word: each word, and each beginning that ends with a word."""
    for word in _WORD.finditer(text):
        if word[0] != text:
            yield from (word[0], text[: word.end()])
