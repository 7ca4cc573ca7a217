"""Users' own code, named as `module:name`: finding it, and telling them where it failed."""

import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchkit.errors import BenchkitError, UsageError, describe, is_out_of_memory


def is_library(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts) or file.is_relative_to(
        sysconfig.get_path("stdlib")
    )


def _place_of(error: BaseException) -> str:
    """The innermost line of the user's own that it passed through, or nothing."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    places += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
    for name, line in reversed(places):
        if (file := Path(name)).is_file() and not (is_library(file) or file.is_relative_to(Path(__file__).parent)):
            return f"{file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file}:{line}"
    return ""


def place_of_definition(part: object) -> str:
    """As " (file:line)", for a message about what it returned."""
    function = getattr(part, "forward", None) or (part.__init__ if isinstance(part, type) else part)  # type: ignore[misc]
    code = getattr(function, "__code__", None)
    if not code or is_library(file := Path(code.co_filename)):
        return ""
    return f" ({file.name}:{code.co_firstlineno})"


@contextmanager
def blamed(what: str, always: bool = True) -> Iterator[None]:
    """An exception becomes one line, with the user's file and line. Unless `always`, only one that has such a line."""
    try:
        yield
    except BenchkitError:
        raise
    except Exception as error:
        if is_out_of_memory(error) or not ((place := _place_of(error)) or always):
            raise
        raise BenchkitError(f"{what} failed{place and f' at {place}'} ({describe(error)}); mend it") from error


def load(name: str) -> Callable[..., Any]:
    """A function or class, from a module that is installed or in the working directory."""
    sys.path.insert(0, here := str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:
        if place := _place_of(error):
            raise UsageError(f"cannot import {name}, which fails at {place} ({describe(error)}); mend it") from error
        raise UsageError(
            f"cannot import {name} ({error}); "
            "write it as module:name, with the module importable from the working directory"
        ) from None
    finally:
        # From now on it comes last, so that a user's lpips.py, say, does not stand in for the library.
        sys.path.remove(here)
        sys.path += [here] * (here not in sys.path)
    if not callable(found):
        raise UsageError(f"{name} is not callable; name a function or class")
    return found
