"""Finding a model's tensors among all that training code saves, whatever it wraps them in."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchkit.models.unpickling import StandIn

State = dict[str, Any]  # Tensors, and whatever a module keeps as its `_extra_state`.

# What DataParallel, torch.compile, FSDP and activation checkpointing put into names, at any depth.
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
_COUNTERS = ("total_ops", "total_params", "n_averaged")  # Left by thop and by AveragedModel.
MOST_NAMED = 3


class Found(NamedTuple):
    place: str  # Its keys in the checkpoint and then its prefix, joined by dots.
    state: State
    prefix: str = ""
    whole: State = {}  # The state dict that it is a part of.

    def beside(self) -> list[str]:
        """What else that holds."""
        return [name for name in self.whole if not name.startswith(self.prefix) and not name.endswith(_COUNTERS)]


class Differences(NamedTuple):
    missing: list[str]
    extra: list[str]
    reshaped: list[str]

    def __str__(self) -> str:
        kinds = zip(("it lacks ", "the model has no ", ""), self, strict=True)
        return "; ".join(start + first_of(names) for start, names in kinds if names)


def first_of(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more} more" * (more > 0)


def state_dicts_in(checkpoint: object) -> list[Found]:
    """Each mapping of tensors, each part of one under a prefix, and each mapping of those taken as one."""
    seen: set[int] = set()
    found: list[Found] = []

    def visit(holder: object, place: str) -> State:
        if id(holder) in seen or not isinstance(holder, dict | list | tuple):
            return {}
        seen.add(id(holder))
        entries = _entries(holder)
        own = {key: each for key, each in entries.items() if isinstance(each, Tensor) or key.endswith("_extra_state")}
        inner = {key: visit(each, f"{place}{key}.") for key, each in entries.items() if key not in own}
        state = own or {f"{key}.{name}": each for key, part in inner.items() for name, each in part.items()}
        if state:
            found.extend(_by_prefix(_unwrapped(state), place) if own else [Found(place[:-1], _unwrapped(state))])
        return state

    visit(checkpoint, "")
    return found


def _entries(holder: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> dict[str, Any]:
    if not isinstance(holder, dict):
        return {str(index): each for index, each in enumerate(holder)}
    if isinstance(holder, StandIn) and "_modules" in holder:
        return _of_a_module(holder)
    return {} if "param_groups" in holder else {str(key): each for key, each in dict.items(holder)}  # An optimizer's.


def _of_a_module(module: Mapping[str, Any]) -> State:
    """The state dict of one that was saved whole."""
    unsaved = module.get("_non_persistent_buffers_set", ())
    state = {
        name: each for name, each in {**module["_parameters"], **module["_buffers"]}.items() if name not in unsaved
    }
    for name, part in module["_modules"].items():
        state |= {f"{name}.{key}": each for key, each in _of_a_module(part).items()} if part else {}
    return state


def _by_prefix(state: State, place: str) -> Iterator[Found]:
    under: dict[str, State] = defaultdict(dict)
    for name, each in state.items():
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", name))):
            under[name[:start]][name[start:]] = each
    for prefix, part in under.items():
        yield Found((place + prefix)[:-1], part, prefix, state)


def _unwrapped(state: State) -> State:
    """Unless that would give two tensors one name."""
    plain = {_WRAPPERS.sub("", name): each for name, each in state.items()}
    return plain if len(plain) == len(state) else state


def as_named_in(wanted: State, state: State) -> State:
    """With the model's own wrappers, and with each of its tied tensors under all their names."""
    names = dict(zip(_unwrapped(wanted), wanted, strict=True))
    state = {
        names.get(name, name): each
        for name, each in state.items()
        if name in names or name.rpartition(".")[2] not in _COUNTERS
    }
    tied = {id(wanted[name]): each for name, each in state.items() if isinstance(wanted.get(name), Tensor)}
    return {name: tied[id(each)] for name, each in wanted.items() if id(each) in tied} | state


def differences(wanted: State, state: State) -> Differences:
    def shape(each: object) -> tuple[int, ...]:
        return tuple(getattr(each, "shape", ()))

    return Differences(
        [name for name in wanted if name not in state],
        [name for name in state if name not in wanted],
        [
            f"{name} is {shape(state[name])} instead of {shape(each)}"
            for name, each in wanted.items()
            if name in state and shape(state[name]) != shape(each)
        ],
    )


def nearest_to(wanted: State, candidates: list[Found]) -> list[Found]:
    """Those that fit best, less any that only repeat another. If none has a name in common, the largest."""

    def distance(found: Found) -> tuple[int, ...]:
        missing, extra, reshaped = map(len, differences(wanted, found.state))
        return missing, extra + reshaped

    related = [each for each in candidates if not wanted.keys().isdisjoint(each.state)]
    if not related:
        return [max(candidates, key=lambda each: len(each.state), default=Found("", {}))]
    least, best = min(map(distance, related)), list[Found]()
    for each in related:
        if distance(each) == least and not any(_equal(each.state, other.state) for other in best):
            best.append(each)
    return best


def _equal(first: State, second: State) -> bool:
    pairs = ((each, second[name]) for name, each in first.items() if isinstance(each, Tensor))
    return first.keys() == second.keys() and all(a is b or (a.dtype == b.dtype and torch.equal(a, b)) for a, b in pairs)
