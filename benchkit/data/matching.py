"""Which target each input has, going by names alone. A wrong pair is worse than none, so doubt leaves a name alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from benchkit.storage import name_key

# A prefix such as "lut3d", a number such as "1.5", a plain word, or any other character.
_PART = re.compile(r"^[a-z]{2,}\d[a-z]+(?=[-_])|\d+(?:\.\d+)*|[^\W\d_]+|.", re.DOTALL)
_SEPARATORS = "/_-.+~#@([ "

Parts = tuple[str, ...]
Names = dict[str, Parts]


class Matches(NamedTuple):
    target_of: dict[str, str]  # By input, in the order given. Several may have the same target.
    lone_inputs: list[str]
    lone_targets: list[str]
    guessed: list[str]  # The inputs whose target has another name.

    @property
    def how(self) -> str | None:
        """The note that a user is owed unless all names were equal."""
        if not self.guessed:
            return None
        examples = " and ".join(
            f"{name!r} with {self.target_of[name]!r}" for name in dict.fromkeys([self.guessed[0], self.guessed[-1]])
        )
        count, targets = len(self.target_of), len({*self.target_of.values()})
        shared = f" {count:,} pairs share {targets:,} target{'s' * (targets > 1)}." * (targets < count)
        return f"Paired {len(self.guessed):,} by what the names have in common, such as {examples}.{shared}"


def match(inputs: Iterable[str], targets: Iterable[str]) -> Matches:
    """Names are relative paths, with "/" and without a suffix. Those of one side must differ in more than case."""
    inputs, targets = list(inputs), list(targets)
    by_key = {name_key(name): name for name in targets}
    exact = {name: by_key[key] for name in inputs if (key := name_key(name)) in by_key}
    found = exact
    if targets and len(exact) < len(inputs):
        sides = [{name: _parts(name) for name in side} for side in (inputs, targets)]
        readings = [*filter(None, _readings(*sides))] or [_by_first_number(*sides)]
        found = _fullest([exact | each for each in readings if exact | each == each | exact]) or exact
    used = set(found.values())
    return Matches(
        {name: found[name] for name in inputs if name in found},
        [name for name in inputs if name not in found],
        [name for name in targets if name not in used],
        [name for name in inputs if name in found and name not in exact],
    )


def _fullest(readings: Sequence[dict[str, str]]) -> dict[str, str] | None:
    """The reading that accounts for most names, unless another one does so differently."""
    sizes = [len(each) + len({*each.values()}) for each in readings]
    best = [each for each, size in zip(readings, sizes, strict=True) if size == max(sizes)]
    return best[0] if best and all(each == best[0] for each in best) else None


def _readings(inputs: Names, targets: Names) -> Iterator[dict[str, str]]:
    """Ways to pair the names, each by one rule for all."""
    yield _by_beginning(inputs, targets)
    yield _by_series(inputs, targets)
    backwards = _by_beginning(targets, inputs)
    claims = Counter(backwards.values())
    loose = [
        {name: target for target, name in backwards.items() if claims[name] == 1},
        _by_beginning(_without_affixes(inputs), _without_affixes(targets)),
    ]
    if any(all("/" not in parts for parts in side.values()) for side in (inputs, targets)):
        files, known = (_owners({name: _split(each)[1] for name, each in side.items()}) for side in (inputs, targets))
        loose.append({name: target for parts, name in files.items() if name and (target := known.get(parts))})
    # Two numberings that merely overlap leave names alone on both sides.
    yield from (each for each in loose if len(each) == len(inputs) or len({*each.values()}) == len(targets))


def _parts(name: str) -> Parts:
    """Numbers lose their leading zeros."""
    parts = _PART.findall(name_key(name))
    return tuple((part.lstrip("0") or "0") if part.isdecimal() else part for part in parts)


def _owners(names: Names) -> dict[Parts, str | None]:
    """The name that each stands for, or None if there are several."""
    owners: dict[Parts, str | None] = {}
    for name, parts in names.items():
        owners[parts] = None if parts in owners else name
    return owners


def _split(parts: Parts) -> tuple[Parts, Parts]:
    """The folders, and the file's own name."""
    start = len(parts) - parts[::-1].index("/") if "/" in parts else 0
    return parts[:start], parts[start:]


def _without_affixes(names: Names) -> Names:
    """Less the words with which all the files' names end and begin. A number is never taken for one."""

    def is_affix(column: Parts) -> bool:
        return len({*column}) == 1 and not column[0][0].isdecimal()

    def common(all_parts: Iterable[Parts]) -> int:
        return len([*takewhile(is_affix, zip(*all_parts, strict=False))])

    end = common(parts[::-1] for parts in names.values())
    split = {name: _split(parts[: len(parts) - end]) for name, parts in names.items()}
    start = common(own for _, own in split.values())
    return {name: folders + own[start:] for name, (folders, own) in split.items() if own[start:]}


def _by_beginning(inputs: Names, targets: Names) -> dict[str, str]:
    """Each input with the target whose name is its own or, but for a tail such as "_P1" or "/2", its beginning."""
    known = _owners(targets)

    def cut(parts: Parts, longest: int) -> tuple[str | None, Parts]:
        """The target, and the form of the tail: "0" stands for any number."""
        for end in range(longest, 0, -1):
            if (end == len(parts) or parts[end] in _SEPARATORS) and parts[:end] in known:
                return known[parts[:end]], tuple("0" if part[0].isdecimal() else part for part in parts[end:])
        return None, ()

    cuts = {name: cut(parts, len(parts)) for parts, name in _owners(inputs).items() if name}
    found = {name: (target, tail) for name, (target, tail) in cuts.items() if target}
    uses, users = Counter(tail for _, tail in found.values()), Counter(tail for _, tail in {*found.values()})
    paired = len({target for target, _ in found.values()})
    between_targets = {cut(parts, len(parts) - 1)[1] for parts in known} - {()}

    def is_sure(tail: Parts) -> bool:
        """Beside "a_out", "a_2_out" may have lost a target of its own, unless such tails are the rule."""
        extends_another = any(tail[start:] in uses for start in range(1, len(tail) + 1))
        is_usual = uses[tail] > 1 and users[tail] >= max(min(2, paired), paired / 2)
        return tail not in between_targets and (is_usual or not extends_another)

    sure = set(filter(is_sure, uses))
    return {name: target for name, (target, tail) in found.items() if tail in sure}


def _by_series(inputs: Names, targets: Names) -> dict[str, str]:
    """Inputs such as "under/a" and "over/a", or "under_a" and "over_a", if each series has every target once."""
    known, found, members = _owners(targets), {}, set()
    for name, parts in inputs.items():
        start = next((n for n in range(1, len(parts)) if parts[n - 1] in _SEPARATORS and parts[n:] in known), 0)
        # A bare number there is more likely the scene, as in "7/1".
        if not (any(map(str.isalpha, parts[:start])) and (target := known[parts[start:]])):
            return {}
        found[name] = target
        members.add((parts[:start], target))
    is_complete = len(inputs) == len(members) == len({series for series, _ in members}) * len(targets)
    return found if is_complete and len(targets) > 1 else {}


def _by_first_number(inputs: Names, targets: Names) -> dict[str, str]:
    """A last resort, for "7_0.1s" with "7_10s" or "scene7/ev1" with "scene7/gt". It must leave no name alone."""

    def head(parts: Parts) -> Parts:
        return parts[: next((n for n, part in enumerate(parts, 1) if part.isdecimal()), 0)]

    known = _owners({name: head(parts) for name, parts in targets.items() if head(parts)})
    found = {name: target for name, parts in inputs.items() if (target := known.get(head(parts)))}
    return found if len(found) == len(inputs) and len({*found.values()}) == len(targets) > 1 else {}
