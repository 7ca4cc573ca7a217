"""A user's loss, named as `module:name`."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from benchkit import users
from benchkit.errors import BenchkitError
from benchkit.seeds import seeded

TRIAL_SIDE = 64


class UsersLoss:
    """A function, a module, or a class that makes one without arguments."""

    def __init__(self, name: str, device: torch.device) -> None:
        found = users.load(name)
        with users.blamed(f"the loss {name}"):
            self.function = found() if isinstance(found, type) else found
        if isinstance(self.function, nn.Module):
            self.function.to(device).eval()
        self.name, self.device, self.title = name, device, f"the loss {name}{users.place_of_definition(self.function)}"
        try:
            parameters = [*inspect.signature(getattr(self.function, "forward", self.function)).parameters.values()]
        except ValueError:  # One written in C.
            parameters = []
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        # Never a parameter with a default, as `eps=1e-3` would get a picture.
        self.wanted = [each for each in named[2:] if each.default is each.empty]
        self.takes_all = any(each.kind is each.VAR_POSITIONAL for each in parameters)

    def __call__(self, output: Tensor, target: Tensor, extras: Mapping[str, Any]) -> Tensor:
        """`extras` are the model's other outputs: by their names if they have those of parameters, or else in turn."""
        if len(extras) < len(self.wanted):
            raise BenchkitError(
                f"{self.title} needs {self.wanted[len(extras)].name!r} beside the output and the target; "
                "return it from the model, after the picture"
            )
        unnamed = (value for name, value in extras.items() if name not in [each.name for each in self.wanted])
        values = {each: extras[each.name] if each.name in extras else next(unnamed) for each in self.wanted}
        in_turn = [value for each, value in values.items() if each.kind is not each.KEYWORD_ONLY]
        by_name = {each.name: value for each, value in values.items() if each.kind is each.KEYWORD_ONLY}
        with users.blamed(self.title):
            loss = self.function(output, target, *in_turn, *(unnamed if self.takes_all else ()), **by_name)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = f"a tensor of {tuple(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise BenchkitError(f"{self.title} gave {found}; return one scalar tensor, such as a .mean()")
        if output.requires_grad and not loss.requires_grad:
            raise BenchkitError(f"{self.title} has no gradient; compute it with PyTorch, without .detach() or .item()")
        return loss.reshape(())

    def state_dict(self) -> dict[str, Any]:
        """Its buffers. Its parameters, which may be a whole VGG, never change."""
        return dict(self.function.named_buffers()) if isinstance(self.function, nn.Module) else {}

    def load_state_dict(self, state: dict[str, Any], /) -> None:
        if isinstance(self.function, nn.Module):
            self.function.load_state_dict(state, strict=False)

    def is_pointwise(self) -> bool:
        """Whether it is the same for a picture's pixels in any arrangement, so that a sample of them will do."""
        if self.wanted:
            return False
        with seeded(0):
            pair = torch.rand(2, 2, 3, TRIAL_SIDE, TRIAL_SIDE).sort().values.to(self.device)
            whole, shuffled = self(pair[0], pair[1], {}), pair.flatten(3)[..., None, torch.randperm(TRIAL_SIDE**2)]
            try:
                return torch.allclose(self(shuffled[0], shuffled[1], {}), whole, rtol=1e-4)
            except BenchkitError:
                return False
