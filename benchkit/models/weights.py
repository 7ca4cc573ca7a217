"""Weights, and what they say of themselves: their method, their inputs and their training data."""

import sys
import warnings
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
from torch import Tensor, nn

from benchkit.download.files import fetch
from benchkit.errors import BenchkitError, unknown
from benchkit.imaging.input_kind import InputKind
from benchkit.models.catalog import Method, find_method
from benchkit.models.checkpoints import read_tensors, tensors_digest
from benchkit.progress import note
from benchkit.records.runs import STATE_FILE, TRAINING_FILE, WEIGHTS_FILE, Provenance, read_training
from benchkit.records.stored import damaged
from benchkit.seeds import seeded
from benchkit.storage import digest, write_file

_REMEDY = "pass a released name, a run folder, or a state dict saved from this model"
_loads: ContextVar[list[str]] = ContextVar("loads")


class Weights(NamedTuple):
    module: nn.Module
    provenance: Provenance  # With the code and the settings that they have now.
    sha256: str
    changes: dict[str, Any]  # The settings that differ from those stored with them.
    has_its_code: bool  # False if it has changed since they were stored.


def save_weights(path: Path, module: nn.Module, provenance: Provenance) -> None:
    # Cloned because safetensors refuses tied parameters.
    state = {name: tensor.cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    header = provenance.model_copy(update={"tensors": tensors_digest(state)})
    write_file(path, safetensors.torch.save(state, {"benchkit": header.to_text()}))


def load_weights(
    method: Method, source: str | Path, settings: Mapping[str, Any] = {}, warn: Callable[[str], object] = note
) -> Weights:
    """`source` is a released name, a run folder or a file. `settings` add to those stored with it."""
    if isinstance(source, str) and source in method.weights:
        state, stored, sha256 = _read_release(method, source)
    elif Path(source).exists():
        state, stored, sha256 = _read_file(method, Path(source))
    else:
        raise unknown(f"{method.name} weights", str(source), method.weights, "give a run folder or a file")
    with seeded(stored.seed or 0):  # A model may hold random values that are not among its weights.
        module = method.build({**stored.model, **settings})
    try:
        module.load_state_dict(state)
    except (RuntimeError, AttributeError):
        raise BenchkitError(f"{source} does not hold weights that fit {method.name}; {_REMEDY}") from None
    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        raise BenchkitError(f"{source} holds NaN or infinite weights; use those from before the training diverged")
    code = method.code(module)
    # A bare state dict does not say, and nor need a user's own `benchkit.save`.
    if code != stored.code and (stored.code or (stored.input and not method.is_users)):
        warn(
            f"The code of {method.name} is not known to be that which {source} was trained with, so results may differ."
        )
    before, now = method.essential(stored.model), method.essential({**stored.model, **settings})
    changes = {name: now.get(name, value) for name, value in settings.items() if now.get(name) != before.get(name)}
    provenance = stored.model_copy(update={"method": method.name, "code": code, "model": now})
    return Weights(module.eval(), provenance, sha256, changes, (method.name, code) == (stored.method, stored.code))


def _read_release(method: Method, name: str) -> tuple[Mapping[str, Tensor], Provenance, str]:
    release = method.weights[name]
    checkpoints = [read_tensors(fetch(file.url, file.sha256), "delete it") for file in release.files]
    state = sys.modules[method.load_factory().__module__].from_release(release, *checkpoints)
    provenance = Provenance(
        method=method.name,
        code=method.declared,
        model=release.model,
        input=release.input,
        trained_on=release.trained_on,
    )
    return state, provenance, digest([file.sha256 for file in release.files])


def _read_file(method: Method, path: Path) -> tuple[Mapping[str, Tensor], Provenance, str]:
    if path.is_dir():
        path /= WEIGHTS_FILE
        if not path.exists():
            raise BenchkitError(f"{path.parent} is not a finished run; repeat its `benchkit run` to finish it")
    is_a_runs = path.name == WEIGHTS_FILE and path.with_name(TRAINING_FILE).exists()
    remedy = "delete it and repeat its `benchkit run`, which makes it again" if is_a_runs else "copy or save it again"
    state, provenance = read_tensors(path, remedy), Provenance(method=method.name)
    if path.suffix.lower() == ".safetensors":
        with safetensors.safe_open(path, "pt") as file:
            if (header := (file.metadata() or {}).get("benchkit", "")) or is_a_runs:
                provenance = Provenance.parse(header.encode(), path, remedy)
    if (expected := provenance.tensors or (is_a_runs and _last_state(path))) and expected != tensors_digest(state):
        raise damaged(path, remedy)
    if is_a_runs and provenance.seed is None:
        provenance = provenance.model_copy(update={"seed": read_training(path.parent).seed})
    # A user's module may have been renamed since; its tensors' shapes decide.
    if provenance.method != method.name and not (method.is_users and ":" in provenance.method):
        raise BenchkitError(
            f"{path} holds {provenance.method} weights, not {method.name}; use --method {provenance.method}"
        )
    return state, provenance, digest(path.read_bytes())


def _last_state(weights: Path) -> str | None:
    """Weights of format 1 have no checksum. Their run's last state has one, and holds the same tensors."""
    try:
        return tensors_digest(read_tensors(weights.with_name(STATE_FILE), "")["model"])
    except BenchkitError:
        note(f"{weights} has no checksum, and no sound {STATE_FILE} beside it to be checked against.")
        return None


def load(method: str, weights: str | Path | None = None, **settings: Any) -> nn.Module:
    """A model in eval mode that maps (B, 3, H, W) to sRGB in [0, 1].

    Args:
        method: a name from `benchkit list methods`, or `module:factory`.
        weights: a released name, a run folder or a file. Without it the model is fresh.
        settings: the model's own, such as `luts=5`.

    With weights, `model.input_kind` is the encoding and exposure that they expect, if they say.
    """
    if weights is None:
        return find_method(method).build(settings).eval()
    found = load_weights(find_method(method), weights, settings, warn=partial(warnings.warn, stacklevel=3))
    _loads.get([]).append(found.sha256)
    vars(found.module)["input_kind"] = found.provenance.input
    return found.module


def build_noting_loads(method: Method, settings: Mapping[str, Any]) -> tuple[nn.Module, list[str]]:
    """A fresh model, and the digests of any weights that its factory took from `load`."""
    loads: list[str] = []
    token = _loads.set(loads)
    try:
        return method.build(settings), loads
    finally:
        _loads.reset(token)


def expected_input(provenance: Provenance, given: InputKind) -> InputKind:
    if provenance.input is None:
        note(f"These weights do not say which inputs they expect, and get {given}; `benchkit.save` can record another.")
    return provenance.input or given
