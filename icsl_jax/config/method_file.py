"""A method file: a researcher's own heads, loss, schedule or optimiser. See docs/extending.md."""

import ast
import hashlib
import inspect
import logging
import site
import symtable
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from icsl_jax.config.settings import Settings, convert, flatten, is_method_key, make_settings
from icsl_jax.errors import UserError, describe_failure, suggest

logger = logging.getLogger(__name__)
HOOKS = {
    "get_config": (),
    "make_heads": ("spec", "config"),
    "loss": ("forward", "params", "batch", "key", "config"),
    "make_schedule": ("config", "steps"),
    "make_optimizer": ("schedule", "spec", "config"),
}
"""What a file may define, and the arguments that each is called with."""


@dataclass(frozen=True, eq=False)
class MethodFile:
    path: Path
    source: bytes
    """The very bytes that were run, so that an edit made since cannot reach a hash or a copy."""
    hooks: Mapping[str, Callable[..., Any]]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def mistake(self, message: str) -> UserError:
        return UserError(f"{self.path}: {message}")

    @contextmanager
    def running(self, hook: str) -> Iterator[None]:
        """Report what goes wrong inside as a mistake in this file."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            raise self.mistake(f"{hook} failed: {describe_failure(error, self.path)}") from error


def resolve_method(
    settings: Settings, copy: Path | None = None
) -> tuple[Settings, MethodFile | None]:
    """The settings with the method's own keys checked and filled in, and its file if it has one.

    A run's `copy` of the file is read in place of `method.path`.
    """
    if not settings.method.path:
        return settings, None
    method = read_method(copy or Path(settings.method.path))
    defaults = _declared_keys(method)
    values = flatten(asdict(settings))
    for key in filter(is_method_key, values):
        if key not in defaults:
            hint = suggest(key, list(defaults)) if defaults else "Declare it in get_config()."
            raise method.mistake(f"there is no config key {key}. {hint}")
        try:
            values[key] = convert(key, values[key], type(defaults[key]))
        except UserError as error:
            raise method.mistake(
                f"{error} A key has the type of its default, which is {defaults[key]!r}."
            ) from None
    return make_settings(defaults | values), method


def read_method(path: Path) -> MethodFile:
    if not path.is_file():
        raise UserError(f"method.path: the file {path} does not exist. Give a Python file.")
    return _run(path, path.read_bytes())


def forget_methods() -> bool:
    """Make each file run anew when it is next read. Says whether any had been."""
    count = _run.cache_info().currsize
    _run.cache_clear()
    return count > 0


@lru_cache(maxsize=64)
def _run(path: Path, source: bytes) -> MethodFile:
    # Flax's modules are dataclasses, which look their own module up by its name.
    module = ModuleType(f"icsl_method_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        tree = ast.parse(source, path)
        exec(compile(tree, path, "exec"), vars(module))
    except Exception as error:
        raise UserError(f"{path}: {describe_failure(error, path)}") from error
    hooks = {name: vars(module)[name] for name in HOOKS if name in vars(module)}
    method = MethodFile(path, source, hooks)
    _check_hooks(method, module)
    _warn_of_local_imports(path, tree)
    return method


def _check_hooks(method: MethodFile, module: ModuleType) -> None:
    # A misspelt hook would leave the built-in one at work, and the scores would look like its own.
    top = symtable.symtable(decode_source(method.source), str(method.path), "exec")
    defined = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_assigned()}
    for name in sorted(defined - set(_globals_used(top)) - HOOKS.keys()):
        if callable(vars(module).get(name)) and not name.startswith(("_", "test_")):
            raise method.mistake(
                f"{name} is not a hook, and nothing in the file uses it. "
                f"{suggest(name, list(HOOKS))} To keep it unused, name it _{name}."
            )
    if not method.hooks:
        raise method.mistake(f"it defines no hook. Define any of: {', '.join(HOOKS)}.")
    for name, hook in method.hooks.items():
        try:
            inspect.signature(hook).bind(*HOOKS[name])
        except TypeError:
            raise method.mistake(
                f"{name} must be a function of this form: {name}({', '.join(HOOKS[name])})."
            ) from None


def _globals_used(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for inner in scope.get_children():
        yield from _globals_used(inner)


def _warn_of_local_imports(path: Path, tree: ast.Module) -> None:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {node.module or "", *(f"{node.module}.{alias.name}" for alias in node.names)}
    installed: list[str | Path] = [
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    ]
    for name in sorted(names):
        file = getattr(sys.modules.get(name), "__file__", None)
        is_standard = name.partition(".")[0] in sys.stdlib_module_names
        if file and not is_standard and not any(map(Path(file).is_relative_to, installed)):
            logger.warning(
                "%s imports %s. A run neither keeps a copy of that file nor notices an edit to "
                "it, so move the code into the method file.",
                path,
                file,
            )


def _declared_keys(method: MethodFile) -> dict[str, Any]:
    with method.running("get_config"):
        config = method.hooks.get("get_config", dict)()
    if not hasattr(config, "items"):
        raise method.mistake("get_config must return a ConfigDict or a dict of its own keys.")
    keys = {f"method.{name}": default for name, default in config.items()}
    for key, default in keys.items():
        if not is_method_key(key) or type(default) not in (bool, int, float, str):
            raise method.mistake(
                f"get_config cannot declare {key}. A key's name must be a Python name other than "
                "`path`, and its default a number, a string, True or False."
            )
    return keys
