"""Which code a result came from, so that those of different code are never reused or pooled as one."""

import ast
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from pydantic import ConfigDict, PositiveInt

from benchkit.storage import Fields, digest

# Our modules that decide what a model computes or learns. The rest only find, read, store and show.
_DECISIVE = re.compile(
    r"benchkit\.(models\.(architectures|parts|contract|infer|adapter)|ops|imaging\.(encodings|matrices|sliders)"
    r"|training|metrics|data\.operators)\b"
)
_IMPORTERS = ("import_module", "__import__", "spec_from_file_location", "run_path")

Module = tuple[str, Path]  # Its name and its file.


class Versioned(Fields):
    """A card for code of ours. Its `version` is raised whenever results change, and `source` whenever code does."""

    model_config = ConfigDict(extra="forbid")

    factory: str  # As module:name.
    version: PositiveInt = 1
    source: str = ""  # The digest of the source that this version was declared for.

    def modules(self) -> list[str]:
        return [self.factory.partition(":")[0]]

    def source_now(self) -> str:
        texts = _sources(self.modules(), lambda name, _: bool(_DECISIVE.match(name)))
        # Python's releases differ in which quotes they write inside f-strings.
        return digest(sorted(re.sub(r"['\"\\]", "", text) for text in texts))[:16]

    @property
    def declared(self) -> str | None:
        """None for version 1, which is what records of format 1 came from."""
        return f"version {self.version}" if self.version > 1 else None

    def revision(self) -> str | None:
        return self.declared if (found := self.source_now()) == self.source else f"edit {found[:8]}"


def joined(revisions: Iterable[str | None]) -> str | None:
    """One revision for code in several parts."""
    named = [revision for revision in revisions if revision]
    if len(named) > 1 and any(revision.startswith("edit") for revision in named):
        return f"edit {digest(named)[:8]}"
    return ", ".join(named) or None


def users_digest(modules: Iterable[str]) -> str:
    """Of these modules, and of all the user's own that they can import, less comments and layout."""

    def is_foreign(name: str) -> bool:
        return name.partition(".")[0] not in ("torch", "benchkit")

    def is_users(name: str, file: Path) -> bool:
        is_library = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        return is_foreign(name) and not is_library and not file.is_relative_to(sysconfig.get_path("stdlib"))

    return digest(sorted(_sources(filter(is_foreign, modules), is_users)))


def _sources(names: Iterable[str], follows: Callable[[str, Path], bool]) -> list[str]:
    waiting = [(name, file) for name in names if (file := _locate(name))]
    texts: dict[Path, str] = {}
    while waiting:
        name, file = waiting.pop()
        if (file := file.resolve()) not in texts:
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            texts[file], imports = _parse(file.read_bytes(), package)
            for imported in imports:
                waiting += [each for each in _candidates(imported, package, file.parent) if follows(*each)]
    return list(texts.values())


def _candidates(name: str | None, package: str, folder: Path) -> list[Module]:
    """What an import may load. A name made at run time can be any neighbour, and `sys.path` can gain a folder."""
    if name is None:
        return [(f"{package}.{file.stem}".lstrip("."), file) for file in folder.glob("*.py")]
    if file := _locate(name):
        return [(name, file)]
    is_unknown = "." not in name and name not in sys.stdlib_module_names and name not in sys.modules
    return [(name, file) for file in folder.glob(f"*/{name}.py")] if is_unknown else []


def _locate(name: str) -> Path | None:
    """Without importing anything, so that it makes no difference whether an import has run yet."""
    parts, file, folders = name.split("."), None, sys.path
    for count in range(1, len(parts) + 1):
        if module := sys.modules.get(".".join(parts[:count])):
            file, folders = getattr(module, "__file__", None), list(vars(module).get("__path__", []))
        elif spec := PathFinder.find_spec(parts[count - 1], folders):
            file, folders = spec.origin, [*_namespace(parts[count - 1], folders)]
        else:
            return None
    return Path(file) if file and file.endswith(".py") else None


def _namespace(name: str, folders: Iterable[str]) -> Iterator[str]:
    return (str(Path(folder, name)) for folder in folders if Path(folder, name).is_dir())


@lru_cache(maxsize=1024)
def _parse(source: bytes, package: str) -> tuple[str, list[str | None]]:
    """The code without its comments and layout, and what it imports anywhere; None for a name made at run time."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Nothing can have imported it yet.
        return digest(source), []
    imports: list[str | None] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [name for alias in node.names for name in (alias.name, alias.name.partition(".")[0])]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _IMPORTERS:
            literal = getattr(node.args[0], "value", None) if len(node.args) == 1 else None
            imports.append(literal if isinstance(literal, str) and _locate(literal) else None)
    return ast.unparse(tree), imports
