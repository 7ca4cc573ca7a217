"""Weights, and what they say of themselves: their method, their inputs and their training data."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
from torch import Tensor, nn

from benchkit.download import fetch
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.imaging.input_kind import Encoding, InputKind
from benchkit.models.catalog import Method, find_method
from benchkit.models.checkpoints import read_tensors
from benchkit.progress import note
from benchkit.records.runs import WEIGHTS_FILE
from benchkit.records.stored import Stored
from benchkit.storage import digest, write_file

_REMEDY = "pass a released name, a run folder, or a state dict saved from this model"


class Provenance(Stored):
    """Kept in the header of a weights file. None stands for what a bare state dict does not say."""

    method: str
    code: str | None = None  # The digest of a user's model.
    model: dict[str, Any] = {}
    input: InputKind | None = None
    trained_on: str | None = None
    training_fingerprint: str | None = None


class Weights(NamedTuple):
    model: nn.Module
    provenance: Provenance
    sha256: str


def save_weights(path: Path, model: nn.Module, provenance: Provenance) -> None:
    # Cloned because safetensors refuses tied parameters.
    state = {name: tensor.cpu().contiguous().clone() for name, tensor in model.state_dict().items()}
    write_file(path, safetensors.torch.save(state, {"benchkit": provenance.to_text()}))


def load_weights(method: Method, source: str | Path, settings: Mapping[str, Any] | None = None) -> Weights:
    """`source` is a released name, a run folder or a file. `settings` add to those stored with it."""
    if isinstance(source, str) and source in method.weights:
        state, provenance, sha256 = _read_release(method, source)
    elif Path(source).exists():
        state, provenance, sha256 = _read_file(method, Path(source))
    else:
        raise unknown(f"{method.name} weights", str(source), method.weights, "give a run folder or a file")
    provenance = provenance.model_copy(update={"model": {**provenance.model, **(settings or {})}})
    model = method.build(provenance.model)
    try:
        model.load_state_dict(state)
    except (RuntimeError, AttributeError):
        raise BenchkitError(f"{source} does not hold weights that fit {method.name}; {_REMEDY}") from None
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise BenchkitError(f"{source} holds NaN or infinite weights; use those from before the training diverged")
    return Weights(model.eval(), provenance, sha256)


def _read_release(method: Method, name: str) -> tuple[Mapping[str, Tensor], Provenance, str]:
    release = method.weights[name]
    checkpoints = [read_tensors(fetch(file.url, file.sha256), "delete it") for file in release.files]
    state = sys.modules[method.load_factory().__module__].from_release(release, *checkpoints)
    provenance = Provenance(method=method.name, model=release.model, input=release.input, trained_on=release.trained_on)
    return state, provenance, digest([file.sha256 for file in release.files])


def _read_file(method: Method, path: Path) -> tuple[Mapping[str, Tensor], Provenance, str]:
    if path.is_dir():
        path /= WEIGHTS_FILE
        if not path.exists():
            raise BenchkitError(f"{path.parent} is not a finished run; repeat its `benchkit run` to finish it")
    state, provenance = read_tensors(path, _REMEDY), Provenance(method=method.name)
    if path.suffix.lower() == ".safetensors":
        with safetensors.safe_open(path, "pt") as file:
            if header := (file.metadata() or {}).get("benchkit"):
                provenance = Provenance.parse(header.encode(), path, _REMEDY)
    # A user's module may have been renamed since; its tensors' shapes decide.
    if provenance.method != method.name and not (method.is_users and ":" in provenance.method):
        raise BenchkitError(
            f"{path} holds {provenance.method} weights, not {method.name}; use --method {provenance.method}"
        )
    return state, provenance, digest(path.read_bytes())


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
    model, provenance, _ = load_weights(find_method(method), weights, settings)
    vars(model)["input_kind"] = provenance.input
    return model


def save(
    model: nn.Module, path: str | Path, method: str, encoding: Encoding = "srgb", exposure: float = 0, **settings: Any
) -> None:
    """Write a .safetensors file that says which inputs its weights expect, which a bare state dict cannot."""
    if Path(path).suffix != ".safetensors":
        raise UsageError(f"{path} would not be read back; end its name with .safetensors")
    kind = InputKind(encoding=encoding, exposure=exposure)
    save_weights(Path(path), model, Provenance(method=find_method(method).name, model=settings, input=kind))


def expected_input(provenance: Provenance, given: InputKind) -> InputKind:
    if provenance.input is None:
        note(f"These weights do not say which inputs they expect, and get {given}; `benchkit.save` can record another.")
    return provenance.input or given
