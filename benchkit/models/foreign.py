"""Checkpoints that benchkit did not write: a user's own, and those in the layout of a method's authors."""

import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchkit.errors import BenchkitError
from benchkit.models.catalog import Method, methods
from benchkit.models.checkpoints import read_checkpoint, tensors_digest
from benchkit.models.state_dicts import Found, State, as_named_in, first_of, nearest_to, state_dicts_in
from benchkit.progress import note
from benchkit.records.stored import damaged
from benchkit.storage import digest, file_digest

REMEDY = "copy or save it again"


class Foreign(NamedTuple):
    state: State  # Under the model's names.
    settings: dict[str, Any] | None  # Those that the authors' layout shows, if it has that.
    release: str | None  # The released weights that these are.
    sha256: str


def read_foreign(method: Method, wanted: State, path: Path, place: str | None) -> Foreign:
    """The tensors in a file, or at one place in it, that are nearest to `wanted`. They may yet not fit."""
    checkpoint = read_checkpoint(path, REMEDY)
    state, is_authors = _choose(method, wanted, checkpoint, path, place)
    paths = _saved_together(method, path) if is_authors and state.keys() != wanted.keys() else [path]
    for other in paths:
        if other != path:
            state |= _choose(method, wanted, read_checkpoint(other, REMEDY), other, place)[0]
    digests = [file_digest(each) for each in paths]
    if not is_authors:
        return Foreign(state, None, None, digests[0] if place is None else digest([*digests, place]))
    if release := _which_release(method, state, paths, digests):
        return Foreign(released_state(method, release, state), {}, release, release_digest(method, release))
    settings: dict[str, Any] = getattr(_architecture(method), "release_settings", lambda *_: {})(state, checkpoint)
    return Foreign(state, settings, None, digest([*digests, place]))


def release_digest(method: Method, name: str) -> str:
    return digest([file.sha256 for file in method.weights[name].files])


def released_state(method: Method, name: str, state: State) -> State:
    if method.weights[name].input.encoding == "fivek-xyz":  # Some authors trained on Z, Y, X.
        return dict(getattr(_architecture(method), "reverse_inputs", dict)(state))
    return state


def read_release(method: Method, name: str, wanted: State, paths: list[Path]) -> State:
    parts = [_choose(method, wanted, read_checkpoint(path, "delete it"), path, None)[0] for path in paths]
    return released_state(method, name, {key: each for part in parts for key, each in part.items()})


def methods_that_fit(path: Path) -> list[str]:
    """Those of ours whose tensors it names, or of whose authors' files it is one."""
    found, names = _found_in(read_checkpoint(path, REMEDY), path), []
    for method in methods().values():
        wanted = method.outline().state_dict(keep_vars=True)
        is_split = bool(_own_part(method, path))
        for each, ours in zip(found, _candidates(method, wanted, found), strict=True):
            is_part = is_split and _is_authors(method, each) and not wanted.keys().isdisjoint(ours.state)
            if wanted and (ours.state.keys() == wanted.keys() or is_part):
                names.append(method.name)
                break
    return names


def misfit_remedy(method: Method) -> str:
    parts = " and ".join(f"{part}.pth" for part in _parts(method))
    remedy = "check --method, and give the settings that they were trained with as --set model.NAME=VALUE"
    return remedy + f", or keep its authors' {parts} together under those names" * bool(parts)


def _candidates(method: Method, wanted: State, found: list[Found]) -> list[Found]:
    return [each._replace(state=as_named_in(wanted, _converted(method, each.state))) for each in found]


def _architecture(method: Method) -> Any:
    return sys.modules[method.load_factory().__module__]


def _converted(method: Method, state: State) -> State:
    """From the authors' layout, if it is that. Only a method whose card tells of their weights knows one."""
    with suppress(LookupError, RuntimeError):  # Their names, on something else.
        knows_one = method.weights or method.authors
        if knows_one and (ours := _architecture(method).from_release(state)).keys() != state.keys():
            return dict(ours)
    return state


def _is_authors(method: Method, found: Found) -> bool:
    return _converted(method, found.state) is not found.state


def _found_in(checkpoint: object, path: Path) -> list[Found]:
    try:
        return state_dicts_in(checkpoint)
    except (RecursionError, LookupError, TypeError, AttributeError):
        raise damaged(path, REMEDY) from None


def _choose(method: Method, wanted: State, checkpoint: object, path: Path, place: str | None) -> tuple[State, bool]:
    """The nearest state dict, and whether it was in the authors' layout."""
    found = _found_in(checkpoint, path)
    if wanted and not found:
        raise BenchkitError(f"{path} holds no PyTorch tensors; pass what `torch.save(model.state_dict(), …)` writes")
    named = found
    if place is not None:
        inside = [each for each in found if each.place.startswith(f"{place}.")]
        if not (named := [each for each in found if each.place == place] + inside):
            places = sorted({each.place for each in found} - {""}, key=lambda each: (each.count("."), each))
            raise BenchkitError(f"{path} has no tensors under {place!r}; name one of {first_of(places)}, or none")
    best, *rivals = nearest_to(wanted, _candidates(method, wanted, named))
    if rivals:
        choices = " or ".join(shlex.quote(f"{path}:{each.place}") for each in (best, *rivals)[:8])
        raise BenchkitError(f"{path} holds {len(rivals) + 1} different sets of weights; choose one, as {choices}")
    if best.beside() and place is None and best.state.keys() == wanted.keys():
        note(f"Only {best.place} is used from {path}, without {first_of(best.beside())}.")
    return best.state, any(_is_authors(method, each) for each in named if each.place == best.place)


def _parts(method: Method) -> tuple[str, ...]:
    """How the names of the files differ, if the authors' code saves a checkpoint as several."""
    return getattr(_architecture(method), "RELEASE_FILES", ()) if method.weights else ()


def _own_part(method: Method, path: Path) -> re.Match[str] | None:
    return re.search("|".join(parts), path.name, re.IGNORECASE) if (parts := _parts(method)) else None


def _saved_together(method: Method, path: Path) -> list[Path]:
    """All the files of its checkpoint, such as LUTs_9.pth and classifier_9.pth."""
    if not (own := _own_part(method, path)):
        return [path]
    names = [path.name[: own.start()] + part + path.name[own.end() :] for part in _parts(method)]
    beside = {each.name.lower(): each for each in path.parent.iterdir()} | {path.name.lower(): path}
    for name in names:
        if name.lower() not in beside:
            raise BenchkitError(f"{path} is only a part of {method.name}'s weights; put its {name} beside it")
    return [beside[name.lower()] for name in names]


def _which_release(method: Method, state: State, paths: list[Path], digests: list[str]) -> str | None:
    """By their files, or by their tensors if they have been saved again."""
    owners = {file.sha256: name for name, release in method.weights.items() for file in release.files}
    names = [owners[each] for each in digests if each in owners]
    if len(set(names)) > 1:
        parts = " and ".join(f"{path} is of {name!r}" for path, name in zip(paths, names, strict=False))
        raise BenchkitError(f"{parts}, which are different released weights; use files that belong together")
    if names and len(names) == len(method.weights[names[0]].files):
        return names[0]
    tensors = tensors_digest({name: each for name, each in state.items() if isinstance(each, torch.Tensor)})
    return next((name for name, release in method.weights.items() if release.tensors == tensors), None)
