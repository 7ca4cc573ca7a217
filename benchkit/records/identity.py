"""Which code a result came from, so that those of different code are never reused or pooled as one."""

import ast
import re
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import ClassVar

from pydantic import ConfigDict, PositiveInt

from benchkit.storage import Fields, digest
from benchkit.users import is_library

_IMPORTERS = ("import_module", "__import__", "spec_from_file_location", "run_path")

Module = tuple[str, Path]  # Its name and its file.


class Versioned(Fields):
    """A card for code of ours. Its `version` is raised whenever results change, and `source` whenever code does."""

    model_config = ConfigDict(extra="forbid")

    # Our modules that decide what a model computes or learns. The rest only find, read, store and show.
    decisive: ClassVar[str] = (
        r"benchkit\.(models\.(architectures|parts|contract|infer|adapter)|ops|imaging\.(encodings|matrices|sliders)"
        r"|training|metrics|data\.operators)\b"
    )

    factory: str  # As module:name.
    version: PositiveInt = 1
    source: str = ""  # The digest of the source that this version was declared for.

    def modules(self) -> list[str]:
        return [self.factory.partition(":")[0]]

    def source_now(self) -> str:
        texts = _sources(self.modules(), lambda name, _: bool(re.match(self.decisive, name)))
        # Python's releases differ in which quotes they write inside f-strings.
        return digest(sorted(re.sub(r"['\"\\]", "", text) for text in texts.values()))[:16]

    @property
    def declared(self) -> str | None:
        """None for version 1, which is what records of format 1 came from."""
        return f"version {self.version}" if self.version > 1 else None

    def revision(self) -> str | None:
        return self.declared if (found := self.source_now()) == self.source else f"edit {found[:8]}"


def is_edit(code: str) -> bool:
    return code.startswith("edit ")


def shortened(code: str) -> str:
    """A revision of ours is a few words, and a user's is a digest."""
    return code if " " in code else code[:6]


def joined(revisions: Iterable[str | None]) -> str | None:
    """One revision for code in several parts."""
    named = [revision for revision in revisions if revision]
    if len(named) > 1 and any(is_edit(revision) for revision in named):
        return f"edit {digest(named)[:8]}"
    return ", ".join(named) or None


def with_own(ours: str | None, modules: Iterable[str]) -> str:
    """One revision for training code of ours and a user's parts."""
    return ", ".join(filter(None, [ours, f"own {users_digest(modules)[:8]}"]))


def parts_of(code: str | None) -> tuple[str, str]:
    """The inverse of `with_own`."""
    ours, _, own = (code or "").partition("own ")
    return ours.rstrip(", "), own


def users_digest(modules: Iterable[str], package: str = "") -> str:
    return digest(sorted(users_sources(modules, package).values()))


def users_sources(modules: Iterable[str], package: str = "") -> dict[Path, str]:
    """These modules, and all the user's own that they can import, less comments and layout.

    Installed modules are not the user's own, except those of `package`.
    """

    def is_foreign(name: str) -> bool:
        return name.partition(".")[0] not in ("torch", "benchkit")

    def is_users(name: str, file: Path) -> bool:
        return is_foreign(name) and (name.partition(".")[0] == package or not is_library(file))

    return _sources(filter(is_foreign, filter(None, modules)), is_users)


def _sources(names: Iterable[str], follows: Callable[[str, Path], bool]) -> dict[Path, str]:
    waiting = [(name, file) for name in names if (file := _locate(name))]
    texts: dict[Path, str] = {}
    while waiting:
        name, file = waiting.pop()
        if (file := file.resolve()) not in texts:
            package = name if file.name == "__init__.py" else name.rpartition(".")[0]
            texts[file], imports = _parse(file.read_bytes(), package)
            for imported in imports:
                waiting += [each for each in _candidates(imported, file.parent) if follows(*each)]
    return texts


def _candidates(name: str, folder: Path) -> list[Module]:
    """What an import in a file of `folder` may load. Code can add a folder below that one to `sys.path`."""
    if name.endswith("*"):
        package = name[:-1].rstrip(".")
        folders = _find(package)[1] if package else [str(folder)]
        return [(name[:-1] + file.stem, file) for each in folders for file in Path(each).glob("*.py")]
    if file := _locate(name):
        return [(name, file)]
    is_unknown = "." not in name and name not in sys.stdlib_module_names and name not in sys.modules
    return [(name, file) for file in folder.glob(f"*/{name}.py")] if is_unknown else []


def _locate(name: str) -> Path | None:
    file = _find(name)[0]
    return Path(file) if file and file.endswith(".py") else None


def _find(name: str) -> tuple[str | None, list[str]]:
    """A module's file, and a package's folders. Nothing is imported, so it is the same before and after an import."""
    parts, file, folders = name.split("."), None, sys.path
    for count, part in enumerate(parts, 1):
        if module := sys.modules.get(".".join(parts[:count])):
            file, folders = getattr(module, "__file__", None), list(vars(module).get("__path__", []))
        elif spec := PathFinder.find_spec(part, folders):
            file, folders = spec.origin, [str(Path(each, part)) for each in folders if Path(each, part).is_dir()]
        else:
            return None, []
    return file, folders


@lru_cache(maxsize=1024)
def _parse(source: bytes, package: str) -> tuple[str, list[str]]:
    """The code without its comments and layout, and what it imports anywhere. "a.*" is any module of a."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Nothing can have imported it yet.
        return digest(source), []
    imports: list[str] = []
    depth = package.count(".") + bool(package)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [name for alias in node.names for name in (alias.name, alias.name.partition(".")[0])]
        elif isinstance(node, ast.ImportFrom) and node.level <= depth:
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _IMPORTERS:
            imports += _named_at_run_time(node, package)
    return ast.unparse(tree), imports


def _named_at_run_time(call: ast.Call, package: str) -> list[str]:
    """The module that it spells out, or else all the importer's neighbours and all of any package that it spells."""
    texts = [node.value for node in ast.walk(call) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    if len(call.args) == 1 and isinstance(call.args[0], ast.Constant) and texts and _locate(texts[0]):
        return texts[:1]
    packages = [package, *(text.rpartition(".")[0] for text in texts if re.match(r"\w+\.", text))]
    return [f"{each}.*".lstrip(".") for each in packages]
