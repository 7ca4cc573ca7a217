"""Whether the code that a record names is the user's own. A record may be anyone's, and could name any callable."""

import inspect
import sys
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path

import benchkit
from benchkit import users
from benchkit.records.runs import EVALUATIONS, TRAINING_FILE


def _is_own(path: Path) -> bool:
    """The working directory also holds environments, and runs with the source that came with them."""
    here, path = Path.cwd(), path.absolute()
    if not path.is_relative_to(here) or users.is_library(path) or path.is_relative_to(Path(benchkit.__file__).parent):
        return False
    folders = (folder for folder in (path, *path.parents) if here in folder.parents)
    return not any((each / TRAINING_FILE).exists() or any(each.glob(f"{EVALUATIONS}/*.json")) for each in folders)


def is_users_own(factory: str) -> bool:
    """Of a `module:name`. The module is imported only if it is theirs, and what it merely imports is not."""
    module, colon, _ = factory.partition(":")
    top, *inner = module.split(".")
    if not colon or not (spec := PathFinder.find_spec(top, [str(Path.cwd()), *sys.path])):
        return False
    if not all(_is_own(Path(root, *inner)) for root in spec.submodule_search_locations or [spec.origin or "/"]):
        return False
    found = inspect.unwrap(users.load(factory))
    defining = inspect.getmodule(found.func if isinstance(found, partial) else found)
    return _is_own(Path(getattr(defining, "__file__", None) or "/"))
