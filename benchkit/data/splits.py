"""Drawing a share of the pairs, without parting those that belong together."""

from collections.abc import Hashable, Iterable, Sequence

from benchkit.storage import digest


def link(traits: Sequence[Iterable[Hashable]]) -> list[int]:
    """A number for each item, from 0. Items with a trait in common share it, as do those joined through others."""
    parents = list(range(len(traits)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, own in enumerate(traits):
        for trait in own:
            parents[root(index)] = root(first_with.setdefault(trait, index))
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(index), len(numbers)) for index in range(len(traits))]


def _by_group(names: Sequence[str], groups: Sequence[Hashable]) -> dict[Hashable, list[str]]:
    members: dict[Hashable, list[str]] = {}
    for name, group in zip(names, groups, strict=True):
        members.setdefault(group, []).append(name)
    return members


def draw(names: Sequence[str], groups: Sequence[Hashable], fraction: float, purpose: str, cap: bool = True) -> set[str]:
    """Whole groups, picked by a hash of their first names, until they make up `fraction` of the names.

    With `cap`, a group that would overshoot and is the greater part of all is passed over, and so is left to train on.
    """
    members = _by_group(names, groups)
    wanted = max(round(fraction * len(names)), fraction > 0)
    chosen: set[str] = set()
    for together in sorted(members.values(), key=lambda together: digest([purpose, together[0].casefold()])):
        if len(chosen) < wanted and not (cap and len(together) > max(wanted, len(names) / 2)):
            chosen.update(together)
    return chosen


def deal(names: Sequence[str], groups: Sequence[Hashable], count: int) -> list[int]:
    """For each name, one of `count` folds. Whole groups go to the emptiest, the largest first and then by a hash."""
    members = _by_group(names, groups)
    sizes, folds = [0] * count, {}
    for group, together in sorted(
        members.items(), key=lambda item: (-len(item[1]), digest(["fold", item[1][0].casefold()]))
    ):
        folds[group] = sizes.index(min(sizes))
        sizes[folds[group]] += len(together)
    return [folds[group] for group in groups]
