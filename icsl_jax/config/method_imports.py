"""A method file's code: the file, and the user's own modules that it imports.

Each file runs in a package of its own, where `import helper` means `from . import helper`, from
bytes that are read once. So two files can each have a `helper.py`, a notebook's earlier import
cannot hide an edit, and a run's copy is what ran. Nothing is added to `sys.path`, where a user's
`random.py` would reach the libraries too.
"""

import ast
import builtins
import importlib
import posixpath
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec, resolve_name
from itertools import count
from os.path import isfile
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from icsl_jax.config.method_patches import Snapshot

PACKAGE = "icsl_method_"
"""With a number, it names a file's package in `sys.modules`."""
_numbers = count()
_SHARED = sys.stdlib_module_names | {
    *("__main__", "icsl_jax", "jax", "jaxlib", "flax", "optax", "orbax", "numpy"),
    *("ml_collections", "tokenizers", "transformers"),
}
"""A method must get the same instance of these as the package has, even from a checkout."""


class SourceFile(NamedTuple):
    path: Path
    content: bytes


class _Location(NamedTuple):
    source: SourceFile | None
    folders: list[Path]
    """Where a package's modules are."""


class Code(Loader):
    def __init__(self, file: SourceFile, folder: Path, snapshot: Snapshot) -> None:
        """Run it. Imports look in `folder`, where Python would, and in the current folder."""
        self.file, self._folder, self._snapshot = file, folder.absolute(), snapshot
        self.modules: dict[str, SourceFile] = {}
        """By the path that each would have beside the file."""
        self._package, self._is_complete = f"{PACKAGE}{next(_numbers)}", False
        self._found = {"__method__": _Location(file, [])}
        self._loaded: list[ModuleType] = []
        importlib.invalidate_caches()
        spec = ModuleSpec(self._package, self, is_package=True)
        sys.modules[self._package] = module_from_spec(spec)
        self.names = vars(importlib.import_module(".__method__", self._package))
        self._read_imports(file.content, "", seen={""})
        self._read_loaded_otherwise()
        self._is_complete = True

    def files_beside(self) -> Iterator[tuple[str, Path]]:
        """Those that the file or a module names in its code, if it looks beside itself."""
        name = self.file.path.name
        sources = {name: SourceFile(self._folder / name, self.file.content), **self.modules}
        for relative, (path, code) in sources.items():
            for text in _texts(_nodes(code)) if b"__file__" in code else ():
                name = posixpath.normpath(posixpath.join(posixpath.dirname(relative), text))
                is_other = name not in sources and not name.startswith(("/", ".."))
                if is_other and isfile(path.parent / text):  # noqa: PTH113
                    yield name, path.parent / text

    def is_unedited(self) -> bool:
        sources = (self.file, *self.modules.values())
        return all(path.is_file() and path.read_bytes() == old for path, old in sources)

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        """Python asks this of every import, and it answers for those in a file's package."""
        package, _, inner = name.partition(".")
        code = sys.modules[package].__loader__ if inner and name.startswith(PACKAGE) else None
        if isinstance(code, Code) and (found := code._find(inner)):
            return ModuleSpec(name, code, is_package=bool(found.folders))
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        self._loaded.append(module)
        if source := self._found[module.__name__.partition(".")[2]].source:
            # A copy of the file finds the copies of the files that lay beside it.
            place = self._folder / source.path.name if source is self.file else source.path
            module.__file__ = str(place)
            exec(compile(source.content, source.path, "exec", dont_inherit=True), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level:  # Dots that lead above the file's package end there.
            level = min(level, globals["__package__"].count(".") + 1)
        elif self._find(name.partition(".")[0]):
            globals, level = {"__package__": self._package}, 1
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if name.startswith("icsl_jax"):
            self._snapshot.add_new_modules()
        if module is importlib:
            module = ModuleType(name)
            vars(module).update(
                import_module=self._import_module, __getattr__=partial(getattr, importlib)
            )
        return module

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        """It must find what an import statement would."""
        return self._import(resolve_name(name, package), fromlist=["__name__"])

    def _find(self, name: str) -> _Location | None:
        """`None` for what is not the user's own."""
        if name in self._found:
            return self._found[name]
        parent, _, last = name.rpartition(".")
        above = parent and self._find(parent)
        roots = above.folders if above else [] if parent else self._roots(name)
        file, folders = _search(last, roots, but=self.file.path)
        if file and self._is_complete:
            raise ImportError(
                f"a run cannot tell beforehand that it needs {file}, and would miss an edit to "
                f"it. Import {name} at the top of the file."
            )
        source = SourceFile(file, file.read_bytes()) if file else None
        if source:
            self.modules[name.replace(".", "/") + ("/__init__.py" if folders else ".py")] = source
        if source or folders:
            self._found[name] = _Location(source, folders)
        return self._found.get(name)

    def _roots(self, name: str) -> list[Path]:
        if name in _SHARED or name.startswith(PACKAGE):
            return []
        usual: list[Path] = []
        with suppress(ValueError):  # A module that was made by hand has no spec.
            if spec := find_spec(name):
                usual = list(map(Path, spec.submodule_search_locations or [str(spec.origin)]))
        if not any(map(_is_installed, usual)):
            return [self._folder, *(path.parent for path in usual), Path.cwd()]
        # A mere folder beside the method, such as datasets/, does not hide a library.
        return [self._folder] if _search(name, [self._folder], but=self.file.path)[0] else []

    def _read_imports(self, content: bytes, package: str, seen: set[str]) -> None:
        """Wherever in the code they stand, since a hook may import long after the run is hashed."""
        for name in sorted(set(_imported_names(content, package)) - seen):
            seen.add(name)
            if (found := self._find(name)) and found.source:
                inside = name if found.folders else name.rpartition(".")[0]
                self._read_imports(found.source.content, inside, seen)

    def _read_loaded_otherwise(self) -> None:
        """The files of what the modules hold, for those that were run by their paths."""
        known = {self.file.path, self._folder / self.file.path.name}
        known |= {source.path for source in self.modules.values()}
        for value in [value for each in self._loaded for value in vars(each).values()]:
            home = value.__dict__ if isinstance(value, ModuleType) else {}
            home = value.__globals__ if isinstance(value, FunctionType) else home
            path, name = Path(home.get("__file__") or "").absolute(), home.get("__name__", "")
            is_new = path.suffix == ".py" and path not in known and path.is_file()
            if is_new and name.partition(".")[0] not in _SHARED and not _is_installed(path):
                self.modules.setdefault(path.name, SourceFile(path, path.read_bytes()))


sys.meta_path.append(Code)


def _imported_names(content: bytes, package: str) -> Iterator[str]:
    """Each that may be a module's, with its packages'."""
    names = []
    for node in _nodes(content):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            names += [".".join(filter(None, [*above, node.module, a.name])) for a in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names += [text for text in _texts(list(ast.walk(node))) if not text.startswith(".")]
    return (name.rsplit(".", up)[0] for name in names for up in range(name.count(".") + 1))


def _nodes(content: bytes) -> list[ast.AST]:
    with suppress(SyntaxError):  # Running it will tell.
        return list(ast.walk(ast.parse(content)))
    return []


def _texts(nodes: Sequence[ast.AST]) -> list[str]:
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def _search(name: str, folders: Sequence[Path], but: Path) -> tuple[Path | None, list[Path]]:
    """As Python does, but for source files alone: a package, a module, or else bare folders."""
    for place in (folder / name for folder in folders):
        if (file := place / "__init__.py").is_file():
            return file, [place]
        if (file := place.with_name(f"{name}.py")).is_file() and file.absolute() != but:
            return file, []
    return None, [folder / name for folder in folders if (folder / name).is_dir()]


def _is_installed(path: Path) -> bool:
    """A package with compiled parts can be loaded only once, so it counts too."""
    return (
        bool({"site-packages", "dist-packages"} & set(path.parts))
        or any(path.parent.glob("*.dist-info"))
        or not (path.is_dir() or path.suffix == ".py")
        or ((path / "__init__.py").is_file() and any(path.rglob("*.so")))
    )
