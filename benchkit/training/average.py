"""An exponential moving average of a model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

WARM_UP = 10


def copy_of(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


class Average:
    def __init__(self, module: nn.Module, decay: float) -> None:
        self.module, self.decay = module, decay
        self.weights: dict[str, Tensor] = {}
        self.steps = 0

    @torch.no_grad()
    def update(self) -> None:
        """The decay rises to its value, or a short training would end with little but its first weights."""
        self.weights = self.weights or copy_of(self.module)
        self.steps += 1
        decay = min(self.decay, self.steps / (self.steps + WARM_UP - 1))
        state = self.module.state_dict(keep_vars=True)
        for name, now in state.items():
            if self.weights[name].device != now.device:  # It was resumed.
                self.weights[name] = self.weights[name].to(now.device)
            if not now.is_floating_point():
                self.weights[name].copy_(now)
        floats = {name: now for name, now in state.items() if now.is_floating_point()}
        torch._foreach_lerp_([self.weights[name] for name in floats], [*floats.values()], 1 - decay)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        own = copy_of(self.module)
        self.module.load_state_dict(self.weights or own)
        try:
            yield
        finally:
            self.module.load_state_dict(own)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any], /) -> None:
        self.weights, self.steps = state["weights"], state["steps"]
