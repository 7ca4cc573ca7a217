"""Weights, and what they say of themselves: their method, their inputs and their training data."""

import json
import shlex
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
from torch import nn

from benchkit.download.files import fetch
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.imaging.input_kind import InputKind
from benchkit.models.catalog import Method, find_method, methods
from benchkit.models.checkpoints import is_safetensors, read_tensors, tensors_digest
from benchkit.models.foreign import REMEDY, methods_that_fit, misfit_remedy, read_foreign, read_release, release_digest
from benchkit.models.state_dicts import State, differences, first_of
from benchkit.models.tensorflow_files import DATA, INDEX
from benchkit.ownership import check_ours, head_of
from benchkit.progress import note
from benchkit.records.runs import STATE_FILE, TRAINING_FILE, WEIGHTS_FILE, Provenance, read_training
from benchkit.records.stored import damaged, has_our_header
from benchkit.seeds import seeded
from benchkit.storage import file_digest, write_file

_SUFFIXES = (".pth", ".pt", ".ckpt", ".safetensors", ".bin", ".tar", ".npz", DATA)
_loads: ContextVar[list["Weights"]] = ContextVar("loads")
_loaded_on_import: dict[Path, list["Weights"]] = {}  # By the file whose top level did it.


class Weights(NamedTuple):
    module: nn.Module
    provenance: Provenance  # With the code and the settings that they have now.
    sha256: str
    changes: dict[str, Any]  # The settings that differ from those stored with them.
    has_its_code: bool  # False if it has changed since they were stored.
    release: str | None  # Their released name, whether they were given by it or as a file.


def check_weights_ours(path: Path) -> None:
    check_ours(path, proof=has_our_header, or_else="save under another name")


def save_weights(path: Path, module: nn.Module, provenance: Provenance) -> None:
    check_weights_ours(path)
    # Cloned because safetensors refuses tied parameters.
    state = {name: tensor.cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    header = provenance.model_copy(update={"tensors": tensors_digest(state)})
    write_file(path, safetensors.torch.save(state, {"benchkit": header.to_text()}))


def load_weights(
    method: Method, source: str | Path, settings: Mapping[str, Any] = {}, warn: Callable[[str], object] = note
) -> Weights:
    """`source` is a released name, a run folder, a file or FILE:KEY. `settings` add to those stored with it."""

    def build(stored: Provenance) -> nn.Module:
        with seeded(stored.seed or 0):  # A model may hold random values that are not among its weights.
            return method.build({**stored.model, **settings})

    release = source if isinstance(source, str) and source in method.weights else None
    if release:
        module, sha256 = build(stored := _of_release(method, release)), release_digest(method, release)
        paths = [fetch(file.url, file.sha256) for file in method.weights[release].files]
        state = read_release(method, release, module.state_dict(keep_vars=True), paths)
    else:
        path, place = _locate(source, f"{method.name} weights", method.weights)
        if header := _read_header(path, place):
            state, stored = _read_ours(method, path, header)
            module, sha256 = build(stored), file_digest(path)
        else:
            module = build(stored := Provenance(method=method.name))
            state, shown, release, sha256 = read_foreign(method, module.state_dict(keep_vars=True), path, place)
            if shown is not None:
                stored = _of_release(method, release) if release else _of_authors(method, shown)
                module = build(stored)
    _fill(module, state, method, source)
    code = method.code(module)
    # A bare state dict does not say, and nor need a user's own `benchkit.save`.
    if code != stored.code and (stored.code or (stored.input and not method.is_users)):
        warn(
            f"The code of {method.name} is not known to be that which {source} was trained with, so results may differ."
        )
    before, now = method.essential(stored.model), method.essential({**stored.model, **settings})
    changes = {name: now.get(name, value) for name, value in settings.items() if now.get(name) != before.get(name)}
    provenance = stored.model_copy(update={"method": method.name, "code": code, "model": now})
    has_its_code = (method.name, code) == (stored.method, stored.code)
    return Weights(module.eval(), provenance, sha256, changes, has_its_code, release)


def implied_method(source: str | Path | None, default: str | None = None) -> str:
    """The method that weights are of, or `default` if they do not say. Never a user's, as that would run its code."""
    if source is None:
        if default is None:
            raise UsageError("no method is named; pass --method, or --weights that imply one")
        return default
    names = [name for name, method in methods().items() if isinstance(source, str) and source in method.weights]
    if not names:
        path, place = _locate(source, "weights", {each for method in methods().values() for each in method.weights})
        if header := _read_header(path, place):
            if ":" in header.method:
                raise UsageError(
                    f"{source} is of a model from outside benchkit, whose code runs only on your word; "
                    f"if you trust it, add --method {shlex.quote(header.method)}"
                )
            return header.method
        names = methods_that_fit(path)
    if len(names) == 1:
        return names[0]
    if default and (default in names or not names):
        return default
    found = f"could be of {' or '.join(names)}" if names else "does not say which method it is of"
    raise UsageError(f"{source} {found}; name the method with --method")


def _fill(module: nn.Module, state: State, method: Method, source: str | Path) -> None:
    try:
        module.load_state_dict(state)  # It has the last word, as a module can take names that it once had.
    except RuntimeError as error:
        found = str(differences(module.state_dict(), state)) or str(error).splitlines()[-1].strip()
        raise BenchkitError(
            f"{source} does not hold weights that fit {method.name} ({found}); {misfit_remedy(method)}"
        ) from None
    is_finite = all(each.isfinite().all() for each in module.parameters())
    if not is_finite or any(each.isnan().any() for each in module.buffers()):
        raise BenchkitError(f"{source} holds NaN or infinite weights; use those from before the training diverged")


def _of_release(method: Method, name: str) -> Provenance:
    release = method.weights[name]
    return Provenance(
        method=method.name,
        code=method.declared,
        model=release.model,
        input=release.input,
        trained_on=release.trained_on,
    )


def _of_authors(method: Method, settings: dict[str, Any]) -> Provenance:
    known: dict[str, Any] = {}
    if method.authors:
        known = {"code": method.declared, **method.authors.model_dump(include={"input", "trained_on"})}
    return Provenance(method=method.name, model=settings, **known)


def _locate(source: str | Path, kind: str, released: Iterable[str]) -> tuple[Path, str | None]:
    """The file that is meant, and the key that follows a colon after it."""
    path, (file, _, place) = Path(source), str(source).rpartition(":")
    if path.is_dir():
        if (path / WEIGHTS_FILE).exists():
            return path / WEIGHTS_FILE, None
        if (path / TRAINING_FILE).exists():
            raise BenchkitError(f"{path} is not a finished run; repeat its `benchkit run` to finish it")
        inside = [*path.glob(f"[!.]*/{WEIGHTS_FILE}"), *(each for each in path.iterdir() if each.suffix in _SUFFIXES)]
        choices = first_of(sorted(str(each.parent if each.name == WEIGHTS_FILE else each) for each in inside))
        raise BenchkitError(
            f"{path} is not a run folder; name one, or a checkpoint{f', such as {choices}' * any(inside)}"
        )
    if path.name == STATE_FILE and path.with_name(TRAINING_FILE).exists():
        raise BenchkitError(f"{path} is for resuming, and lacks the model's settings; name its folder, {path.parent}")
    if (data := Path(str(path).removesuffix(INDEX) + DATA)).is_file():  # TensorFlow names a checkpoint without either.
        return data, None
    if path.exists():
        return path, None
    if file and Path(file).is_file():
        return Path(file), place
    if path.suffix or len(path.parts) > 1:
        raise UsageError(f"{source} does not exist; give a released name, a run folder or a file")
    raise unknown(kind, str(source), released, "give a run folder or a file")


def _is_a_runs(path: Path) -> bool:
    return path.name == WEIGHTS_FILE and path.with_name(TRAINING_FILE).exists()


def _remedy(path: Path) -> str:
    return "delete it and repeat its `benchkit run`, which makes it again" if _is_a_runs(path) else REMEDY


def _read_header(path: Path, place: str | None) -> Provenance | None:
    """None for a file that is not ours."""
    if not (_is_a_runs(path) or is_safetensors(path)):
        return None
    try:
        text = head_of(path, 8 + min(int.from_bytes(head_of(path, 8), "little"), path.stat().st_size))[8:]
        header = (json.loads(text).get("__metadata__") or {}).get("benchkit", "")  # safetensors opens only UTF-8 paths.
    except (ValueError, AttributeError):
        raise damaged(path, _remedy(path)) from None
    if header and place is not None:
        raise UsageError(f"{path} holds one set of weights; leave out :{place}")
    return Provenance.parse(header.encode(), path, _remedy(path)) if header or _is_a_runs(path) else None


def _read_ours(method: Method, path: Path, provenance: Provenance) -> tuple[State, Provenance]:
    state, is_a_runs = dict(read_tensors(path, _remedy(path))), _is_a_runs(path)
    if (expected := provenance.tensors or (is_a_runs and _last_state(path))) and expected != tensors_digest(state):
        raise damaged(path, _remedy(path))
    if is_a_runs and provenance.seed is None:
        provenance = provenance.model_copy(update={"seed": read_training(path.parent).seed})
    # A user's module may have been renamed since; its tensors' shapes decide.
    if provenance.method != method.name and not (method.is_users and ":" in provenance.method):
        raise BenchkitError(
            f"{path} holds {provenance.method} weights, not {method.name}; use --method {provenance.method}"
        )
    return state, provenance


def _last_state(weights: Path) -> str | None:
    """Weights of format 1 have no checksum. Their run's last state has one, and holds the same tensors."""
    try:
        return tensors_digest(read_tensors(weights.with_name(STATE_FILE), "")["model"])
    except BenchkitError:
        note(f"{weights} has no checksum, and no sound {STATE_FILE} beside it to be checked against.")
        return None


def load(method: str | Path | None = None, weights: str | Path | None = None, **settings: Any) -> nn.Module:
    """A model in eval mode that maps (B, 3, H, W) to sRGB in [0, 1].

    Args:
        method: a name from `benchkit list methods`, or `module:factory`. Weights that imply one can take its place.
        weights: a released name, a run folder, a file or FILE:KEY. Without it the model is fresh.
        settings: the model's own, such as `luts=5`.

    With weights, `model.input_kind` is the encoding and exposure that they expect, if they say.
    """
    if weights is None and method is not None and _names_weights(method):
        method, weights = None, method
    card = find_method(implied_method(weights) if method is None else str(method))
    if weights is None:
        vars(module := card.build(settings))["loaded_as"] = Provenance(method=card.name, model=card.essential(settings))
        return module.eval()
    found = load_weights(card, weights, settings, warn=partial(warnings.warn, stacklevel=3))
    _loads.get([]).append(about := found._replace(module=nn.Identity()))
    for frame in traceback.extract_stack():
        if frame.name == "<module>":
            _loaded_on_import.setdefault(Path(frame.filename).resolve(), []).append(about)
    vars(found.module).update(input_kind=found.provenance.input, loaded_as=found.provenance, loaded_from=about)
    return found.module


def _names_weights(word: str | Path) -> bool:
    if isinstance(word, Path) or any(word in method.weights for method in methods().values()):
        return True
    path, file = Path(word), Path(word.rpartition(":")[0])
    if ":" in word and not path.exists():
        return file.suffix != ".py" and file.is_file()
    return word not in methods() and (path.exists() or path.suffix in _SUFFIXES or len(path.parts) > 1)


def build_noting_loads(method: Method, settings: Mapping[str, Any]) -> tuple[nn.Module, list[Weights]]:
    """A fresh model, and any weights that its code took from `load`, now or earlier."""
    loads: list[Weights] = []
    token = _loads.set(loads)
    try:
        module = method.build(settings)
    finally:
        _loads.reset(token)
    loads += [each for file in method.users_sources(module) for each in _loaded_on_import.get(file, [])]
    loads += [vars(part)["loaded_from"] for part in module.modules() if "loaded_from" in vars(part)]
    return module, [*{each.sha256: each for each in loads}.values()]


def expected_input(provenance: Provenance, given: InputKind) -> InputKind:
    if provenance.input is None:
        note(f"These weights do not say which inputs they expect, and get {given}; `benchkit.save` can record another.")
    return provenance.input or given
