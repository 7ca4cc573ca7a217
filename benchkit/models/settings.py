"""A model's settings, which are its factory's keyword arguments, read by their types."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from benchkit.errors import UsageError, unknown

# Without an annotation, the default shows the type. `gain=1` may well be meant to take 0.5.
_LIKE: dict[type, Any] = {bool: bool, float: float, int: Annotated[int | float, Field(union_mode="left_to_right")]}
_ANSWERS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}


def checked(factory: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each as the type of its parameter, so that "2" is 2."""
    parameters = _parameters(factory)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    values = dict(settings)
    for name, value in settings.items():
        if name in parameters:
            values[name] = _as_its_type(parameters[name], value)
        elif takes_any:
            values[name] = _yes_or_no(value)
        else:
            raise unknown("setting", f"model.{name}", [f"model.{each}" for each in parameters])
    return values


def essential(factory: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: _as_json(each.default) for name, each in _parameters(factory).items()}
    values = {name: _as_json(value) for name, value in checked(factory, settings).items()}
    return {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}


def _parameters(factory: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    from torch import nn

    if inspect.isclass(factory) and factory.__init__ is nn.Module.__init__:
        return {}  # PyTorch's seems to take any, and takes none.
    try:
        return inspect.signature(factory, eval_str=True).parameters
    except NameError:  # An annotation that only a type checker can read.
        return inspect.signature(factory).parameters


def _as_its_type(parameter: inspect.Parameter, value: object) -> object:
    is_annotated = parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str)
    kind = parameter.annotation if is_annotated else _LIKE.get(type(parameter.default), Any)
    if not (is_annotated or isinstance(parameter.default, str)) and isinstance(answer := _yes_or_no(value), bool):
        return answer
    if isinstance(value, bool) and parameter.annotation in (int, float):
        raise UsageError(f"model.{parameter.name} is not a matter of true or false; give a number")
    try:
        with suppress(PydanticUserError):  # A class that no setting can spell.
            return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        if is_annotated and value is not parameter.default:
            raise UsageError(f"model.{parameter.name} = {value!r}: {error.errors()[0]['msg']}") from None
        # A default is only a hint, as `padding=1` may also take "same". But any word would pass for true.
        if kind is bool and isinstance(value, str):
            raise UsageError(
                f"model.{parameter.name} = {value!r} is neither true nor false; give one of those, or annotate the "
                "argument with the type that it takes"
            ) from None
    return value


def _yes_or_no(value: object) -> object:
    """Where nothing says that a word is meant, as "no" would count as true."""
    return _ANSWERS.get(value.lower(), value) if isinstance(value, str) else value


def _as_json(value: object) -> object:
    return to_jsonable_python(value, fallback=repr)
