"""The user's own modules that a method file imports.

Each method has its own instances of them, made from bytes that are read once. So two methods can
each have a `helper.py`, a notebook's earlier import cannot hide an edit, and a run's copy is what
ran. Nothing is added to `sys.path`, where a user's `random.py` would reach the libraries too.
"""

import ast
import builtins
import importlib
import posixpath
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from os.path import isfile
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from icsl_jax.config.method_patches import Snapshot

_SHARED = sys.stdlib_module_names | {
    *("__main__", "icsl_jax", "jax", "jaxlib", "flax", "optax", "orbax", "numpy"),
    *("ml_collections", "tokenizers", "transformers"),
}
"""A method must get the same instance of these as the package has, even from a checkout."""


class Source(NamedTuple):
    path: Path
    content: bytes


class _Location(NamedTuple):
    file: Path | None
    folders: list[Path]
    """Where a package's modules are."""


class OwnModules:
    def __init__(self, method: Path, folder: Path, prefix: str) -> None:
        """They are looked for in `folder`, then as Python would, and then in the current folder."""
        self._method, self._folder, self._prefix = method.absolute(), folder.absolute(), prefix
        self._found = {"": _Location(None, [self._folder])}
        self._loaded: dict[str, ModuleType] = {}
        self._is_complete = False
        self.package = Snapshot()
        """This package, with each module as it was before the method could reach it."""
        self.sources: dict[str, Source] = {}
        """By the path that each would have beside the method."""

    def run(self, content: bytes) -> ModuleType:
        """Run the method file itself, and read what its hooks will import later."""
        module = self._run("", Source(self._method, content), package="")
        self._read_imports(content, package="")
        for each in list(self._loaded.values()):
            self._read_loaded_otherwise(each)
        self._is_complete = True
        return module

    def files_beside(self, content: bytes) -> dict[str, Path]:
        """The files that the method or a module names in its code, if it looks beside itself."""
        found = {}
        method = Source(self._folder / self._method.name, content)
        for relative, (path, code) in {method.path.name: method, **self.sources}.items():
            for text in _texts(code) if b"__file__" in code else ():
                name = posixpath.normpath(posixpath.join(posixpath.dirname(relative), text))
                is_other = name not in self.sources and name != method.path.name
                if is_other and not name.startswith(("/", "..")) and isfile(path.parent / text):  # noqa: PTH113
                    found[name] = path.parent / text
        return found

    def are_unedited(self) -> bool:
        return all(p.is_file() and p.read_bytes() == old for p, old in self.sources.values())

    def _run(self, name: str, source: Source | None, package: str) -> ModuleType:
        module = self._loaded[name] = ModuleType(_join(self._prefix, name))
        # Flax's modules are dataclasses, which look their own module up by its name.
        sys.modules[module.__name__] = module
        module.__package__ = package
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        if source:
            # A copy of the method finds the copies of the files that lay beside it.
            module.__file__ = str(source.path if name else self._folder / source.path.name)
            try:
                exec(compile(source.content, source.path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del self._loaded[name]
                raise
        return module

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if not level and not self._find(top):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            if top == "icsl_jax":
                self.package.add_new_modules()
            return self._importlib() if module is importlib else module
        name = _absolute(name, (globals or {}).get("__package__", ""), level)
        module = self._load(name)
        for item in getattr(module, "__all__", ()) if fromlist == ("*",) else fromlist or ():
            if not hasattr(module, item) and self._find(_join(name, item)):
                self._load(_join(name, item))
        return module if fromlist else self._load(top)

    def _importlib(self) -> ModuleType:
        """The same, but for an `import_module` that finds what an import statement would."""

        def import_module(name: str, package: str | None = None) -> ModuleType:
            level = len(name) - len(name.lstrip("."))
            absolute = _absolute(name[level:], package or "", level)
            is_own = self._find(absolute.partition(".")[0])
            module = self._load(absolute) if is_own else importlib.import_module(name, package)
            self.package.add_new_modules()
            return module

        module = ModuleType(importlib.__name__)
        vars(module).update(import_module=import_module, __getattr__=partial(getattr, importlib))
        return module

    def _load(self, name: str) -> ModuleType:
        parent, _, last = name.rpartition(".")
        if parent:
            self._load(parent)  # Which may load this one.
        if name not in self._loaded:
            if not (found := self._find(name)):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            module = self._run(name, self._read(name), name if found.folders else parent)
            if parent:
                setattr(self._loaded[parent], last, module)
        return self._loaded[name]

    def _find(self, name: str) -> _Location | None:
        """`None` for what is not the user's own."""
        parent, _, last = name.rpartition(".")
        if name not in self._found:
            above = parent and self._find(parent)
            folders = above.folders if above else [] if parent else self._roots(name)
            if not (found := _search(last, folders, but=self._method)):
                return None
            self._found[name] = found
        return self._found[name]

    def _roots(self, name: str) -> list[Path]:
        if name in _SHARED:
            return []
        usual: list[Path] = []
        with suppress(ValueError):  # A module that was made by hand has no spec.
            if spec := find_spec(name):
                usual = list(map(Path, spec.submodule_search_locations or [str(spec.origin)]))
        if not any(map(_is_installed, usual)):
            return [self._folder, *(path.parent for path in usual), Path.cwd()]
        # A mere folder beside the method, such as datasets/, does not hide a library.
        beside = _search(name, [self._folder], but=self._method)
        return [self._folder] if beside and beside.file else []

    def _read(self, name: str) -> Source | None:
        file, folders = self._found[name]
        if not file:
            return None
        relative = name.replace(".", "/") + ("/__init__.py" if folders else ".py")
        if relative not in self.sources:
            if self._is_complete:
                raise ImportError(
                    f"a run cannot tell beforehand that it needs {file}, and would miss an edit to "
                    f"it. Import {name} at the top of the file."
                )
            self.sources[relative] = Source(file, file.read_bytes())
        return self.sources[relative]

    def _read_imports(self, content: bytes, package: str) -> None:
        waiting, seen = [(content, package)], {""}
        while waiting:
            for name in sorted(_imported_names(*waiting.pop()) - seen):
                seen.add(name)
                if (found := self._find(name)) and (source := self._read(name)):
                    waiting.append((source.content, name if found.folders else _parent(name)))

    def _read_loaded_otherwise(self, module: ModuleType) -> None:
        """The files of what it holds, for those that came by `importlib` or `runpy`."""
        known = {
            self._method,
            self._folder / self._method.name,
            *(source.path for source in self.sources.values()),
        }
        for value in list(vars(module).values()):
            home = value.__dict__ if isinstance(value, ModuleType) else {}
            home = value.__globals__ if isinstance(value, FunctionType) else home
            path, name = Path(home.get("__file__") or "").absolute(), home.get("__name__", "")
            is_new = path.suffix == ".py" and path not in known and path.is_file()
            if is_new and name.partition(".")[0] not in _SHARED and not _is_installed(path):
                self.sources.setdefault(path.name, Source(path, path.read_bytes()))


def _imported_names(content: bytes, package: str) -> set[str]:
    """Each that may be a module's, with its packages', wherever in the file it is imported."""
    names = set()
    with suppress(SyntaxError):  # Running it will tell.
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = _absolute(node.module or "", package, node.level)
                names |= {_join(base, alias.name) for alias in node.names}
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
                names |= {text for text in _texts(ast.unparse(node)) if not text.startswith(".")}
    return {name.rsplit(".", up)[0] for name in names for up in range(name.count(".") + 1)}


def _texts(code: bytes | str) -> list[str]:
    with suppress(SyntaxError):
        constants = (each for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Constant))
        return sorted({each.value for each in constants if isinstance(each.value, str)})
    return []


def _search(name: str, folders: Sequence[Path], but: Path) -> _Location | None:
    """As Python does: a package, a module, or else folders with no `__init__.py`."""
    for place in (folder / name for folder in folders):
        if (file := place / "__init__.py").is_file():
            return _Location(file, [place])
        if (file := place.with_name(f"{name}.py")).is_file() and file.absolute() != but:
            return _Location(file, [])
    bare = [folder / name for folder in folders if (folder / name).is_dir()]
    return _Location(None, bare) if bare else None


def _is_installed(path: Path) -> bool:
    """A package with compiled parts can be loaded only once, so it counts too."""
    return (
        bool({"site-packages", "dist-packages"} & set(path.parts))
        or any(path.parent.glob("*.dist-info"))
        or not (path.is_dir() or path.suffix == ".py")
        or ((path / "__init__.py").is_file() and any(path.rglob("*.so")))
    )


def _absolute(name: str, package: str, level: int) -> str:
    for _ in range(level - 1):
        package = _parent(package)
    return _join(package, name) if level else name


def _parent(name: str) -> str:
    return name.rpartition(".")[0]


def _join(package: str, name: str) -> str:
    return ".".join(filter(None, (package, name)))
