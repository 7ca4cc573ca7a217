"""Datasets, fast methods and honest scores for photo-enhancement research."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchkit import ops
    from benchkit.data.hugging_face import load_dataset
    from benchkit.data.torch_pairs import torch_dataset
    from benchkit.deploy.in_memory import enhance, enhancer
    from benchkit.errors import BenchkitError
    from benchkit.experiments.outside import save
    from benchkit.metrics.scoring import score
    from benchkit.models.weights import load
    from benchkit.training.objective import Objective
    from benchkit.training.objectives.paired import Paired

__all__ = [
    "BenchkitError",
    "Objective",
    "Paired",
    "enhance",
    "enhancer",
    "load",
    "load_dataset",
    "ops",
    "save",
    "score",
    "torch_dataset",
]

# Imported on first use, so that `benchkit --help` does not wait for PyTorch.
_MODULES = {
    "BenchkitError": "errors",
    "Objective": "training.objective",
    "Paired": "training.objectives.paired",
    "enhance": "deploy.in_memory",
    "enhancer": "deploy.in_memory",
    "load": "models.weights",
    "load_dataset": "data.hugging_face",
    "save": "experiments.outside",
    "score": "metrics.scoring",
    "torch_dataset": "data.torch_pairs",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("photo-benchkit")
    if name == "ops":
        return import_module("benchkit.ops")
    if name in _MODULES:
        return getattr(import_module(f"benchkit.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'benchkit' has no attribute {name!r}")
