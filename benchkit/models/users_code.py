"""Identifying the code behind a user's model, so that an edit never inherits old weights, scores or timings."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from torch import nn

from benchkit.models.catalog import Method
from benchkit.storage import digest


def code_digest(method: Method, model: nn.Module) -> str | None:
    """Of the modules that define it and the user's own that those import, less comments and layout."""
    if not method.is_users:
        return None
    waiting = [inspect.getmodule(part) for part in (method.load_factory(), *map(type, model.modules()))]
    sources: dict[ModuleType, str] = {}
    while waiting:
        module = waiting.pop()
        if module is None or module in sources or module.__name__.partition(".")[0] in ("torch", "benchkit"):
            continue
        if (file := _file(module)).suffix == ".py":
            tree = ast.parse(file.read_bytes())
            sources[module] = ast.unparse(tree)
            imported = filter(None, map(sys.modules.get, _imports(tree, module.__package__)))
            waiting += [each for each in imported if not _is_installed(_file(each))]
    return digest(sorted(sources.values()))


def _file(module: ModuleType) -> Path:
    return Path(getattr(module, "__file__", None) or "")


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts) or file.is_relative_to(
        sysconfig.get_path("stdlib")
    )


def _imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    """Not those inside functions: whether they have run yet would change the digest."""
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            yield (base := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{base}.{alias.name}" for alias in node.names)
        elif not isinstance(node, ast.FunctionDef):
            waiting += ast.iter_child_nodes(node)
