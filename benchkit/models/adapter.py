"""Any `nn.Module` as a model."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveInt, StrictBool, ValidationError
from torch import Tensor, nn

from benchkit import users
from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import InputKind
from benchkit.models.contract import Model, Network, Penalties, Strengths
from benchkit.models.infer import cropped, padded
from benchkit.ops.pieces import Places
from benchkit.progress import note
from benchkit.seeds import seeded
from benchkit.storage import Fields
from benchkit.user_toml import invalid

TRIAL_SIDE, POINTWISE_SIDE = 256, 64
MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Traits(Fields):
    """What a module may say of itself, in attributes that mean what a `Model`'s do."""

    is_global: StrictBool = False
    tile_margin: NonNegativeInt | None = None
    size_multiple: PositiveInt | None = None
    least_size: PositiveInt = 1
    penalty_names: tuple[str, ...] = ()


class Adapter(Network):
    keeps_range = False

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.module = module
        try:
            # What one of ours says of itself need not hold for a subclass's own `forward`.
            traits = Traits() if isinstance(module, Model) else Traits.model_validate(module, from_attributes=True)
        except ValidationError as error:
            raise invalid(error, type(module).__name__, ()) from None
        vars(self).update(traits, size_multiple=traits.size_multiple or _find_multiple(module, device))
        self._is_pointwise = self.is_global and _is_pointwise(module, self.size_multiple, self.least_size)

    def own_module(self) -> nn.Module:
        return self.module

    def edits_by_colour(self) -> bool:
        """Papers also call a network global that first pools the photo, and its result would change unnoticed."""
        return self._is_pointwise

    def edit(self, plan: None, pixels: Tensor, places: Places) -> Tensor:
        output, extras = _outputs(self.module, pixels.contiguous())
        self.extras = extras if self.training else {}
        return output

    def plain(self, image: Tensor, strengths: Strengths | None = None) -> tuple[Tensor, None]:
        """Extra outputs of the padded size are cropped as the picture is."""
        result = super().plain(image, strengths)
        size = padded(self, image[:1, :1]).shape[2:] if self.extras else ()
        maps = {name: each for name, each in self.extras.items() if isinstance(each, Tensor) and each.shape[2:] == size}
        self.extras = {**self.extras} | {name: cropped(self, each, image) for name, each in maps.items()}
        return result

    def penalties(self, plan: None, image: Tensor, output: Tensor) -> Penalties:
        compute = getattr(self.module, "penalties", None)
        terms = compute(output, image) if compute else None
        for name in self.penalty_names:
            if not isinstance(terms, dict) or not isinstance(terms.get(name), Tensor) or terms[name].numel() != 1:
                raise BenchkitError(
                    f"the model names the penalty {name!r} but gives no value for it; "
                    f"return {{{name!r}: a scalar tensor}} from its penalties(output, image)"
                )
        return {name: terms[name].reshape(()) for name in self.penalty_names if terms}


def _outputs(module: nn.Module, image: Tensor) -> tuple[Tensor, dict[str, Any]]:
    """The picture, and what follows it by name or number. Losses would broadcast a wrong shape into a wrong number."""
    made = module(image)
    named = made._asdict() if hasattr(made, "_asdict") else made
    if not isinstance(named, Mapping):
        named = {str(index): each for index, each in enumerate(made if isinstance(made, tuple | list) else [made])}
    output = next(iter(named.values()), None)
    if not isinstance(output, Tensor) or output.shape != image.shape:
        found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise BenchkitError(
            f"the model{users.place_of_definition(module)} made {found} from {tuple(image.shape)}; "
            "return an image of the input's shape, before anything else"
        )
    return output, dict([*named.items()][1:])


def _run(module: nn.Module, image: Tensor) -> Tensor:
    return _outputs(module, image)[0]


def copy_to_try(module: nn.Module) -> nn.Module | None:
    """Some layers learn from their first input, so trials are made on a copy."""
    kept = (value for part in module.modules() for value in vars(part).values() if isinstance(value, Tensor))
    with suppress(TypeError, RuntimeError):
        return copy.deepcopy(module, {id(each): each.detach().clone() for each in kept}).eval()  # As of weight_norm.
    return None


@torch.no_grad()
def sees_far(module: nn.Module) -> bool:
    """Whether the middle of its result can depend on pixels that are a quarter of the picture away."""
    if (trial := copy_to_try(module)) is None:
        return False
    with suppress(RuntimeError, AssertionError, ValueError, BenchkitError), seeded(0):
        for parameter in trial.cpu().parameters():  # A layer that starts at zero would hide all before it.
            parameter.add_(torch.randn_like(parameter), alpha=0.01)
        image, margin = torch.rand(1, 3, TRIAL_SIDE, TRIAL_SIDE), TRIAL_SIDE // 4
        framed = image / 4
        framed[..., margin:-margin, margin:-margin] = image[..., margin:-margin, margin:-margin]
        first, second = (seeded(0)(_run)(trial, each)[..., 2 * margin, 2 * margin] for each in (image, framed))
        return not torch.allclose(first, second, rtol=0, atol=1e-6)
    return False


@torch.no_grad()
def _is_pointwise(module: nn.Module, multiple: int, least: int) -> bool:
    """Whether pixels keep their results when they are moved among others."""
    if (trial := copy_to_try(module)) is None:
        return False
    with suppress(RuntimeError, AssertionError, ValueError, BenchkitError), seeded(0):
        for parameter in trial.cpu().parameters():  # A layer that starts at zero would hide all before it.
            parameter.add_(torch.randn_like(parameter), alpha=0.01)
        side = -(-max(least, POINTWISE_SIDE) // multiple) * multiple
        image, order = torch.rand(1, 3, side, side), torch.randperm(side * side)
        moved, kept = image.flatten(2)[..., order], side * side // 2
        moved[..., kept:] = moved[..., kept:] / 4 + 0.1
        first, second = (_run(trial, each.view_as(image)).flatten(2) for each in (image.clone(), moved))
        return torch.allclose(first[..., order[:kept]], second[..., :kept], rtol=1e-5, atol=1e-5)
    return False


@torch.no_grad()
def _find_multiple(module: nn.Module, device: torch.device) -> int:
    """The least that it takes odd multiples of."""
    if (trial := copy_to_try(module)) is None:
        note("The model cannot be copied to try it at other sizes; give it a `size_multiple` if it needs one.")
        return 1
    for multiple in MULTIPLES:
        side = (TRIAL_SIDE // multiple | 1) * multiple
        with suppress(RuntimeError, AssertionError, ValueError, BenchkitError), seeded(0):
            _run(trial, torch.rand(1, 3, side, side + 2 * multiple).to(device))
            return multiple
    return 1  # Its own error will say more.


def as_model(module: nn.Module, device: torch.device, input_kind: InputKind | None = None) -> Model[Any]:
    """On `device`, in eval mode."""
    module.to(device)
    model = module if isinstance(module, Model) and type(module).forward is Model.forward else Adapter(module, device)
    model.input_kind = input_kind
    return model.eval()
