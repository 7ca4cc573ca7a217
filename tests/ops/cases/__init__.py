"""What test_every_operator.py needs to know of each operator. Every module here has a list, `CASES`."""

import pkgutil
from collections.abc import Callable, Sequence
from importlib import import_module
from operator import itemgetter
from typing import NamedTuple


class Case(NamedTuple):
    operator: str  # As `benchkit doctor` names it.
    function: Callable  # Of an image, then any tensors, then any settings.
    # (shape, choose) -> random arguments, from a float image of that shape. Where the function has a kink,
    # they keep off it. `choose(options)` picks one; tests that need no variety get the first.
    arguments: Callable
    refusals: Sequence = ()  # (part of the message, a call that must raise ValueError)
    differentiable: bool = True
    like_image: bool = True  # Whether the result has the image's shape, type and layout. If not, it is float.
    costly: bool = False  # Whether a pixel is so much work that the tests keep to smaller images.
    tolerance: float = 5e-6
    gradient_tolerance: float = 5e-4

    def typical(self, *shape):
        return self.arguments(shape, itemgetter(0))


def all_cases():
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [case for module in modules for case in module.CASES]
