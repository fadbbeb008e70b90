"""A method file: a researcher's own hooks into a run. See docs/extending.md."""

import hashlib
import inspect
import logging
import symtable
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib import invalidate_caches
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from icsl_jax.config.method_imports import OwnModules
from icsl_jax.config.method_inputs import IMPORTED, Input, copies_in, find_inputs
from icsl_jax.config.method_patches import Patch
from icsl_jax.config.settings import Settings, convert, flatten, is_method_key, make_settings
from icsl_jax.errors import UserError, describe_failure, suggest
from icsl_jax.part import HOOKS, Part
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
_NEVER_HELPERS = ("get_config", "make_heads", "loss", "make_schedule", "make_optimizer")
METHOD, METHOD_FILES = "method.py", "method_files"
"""In a run or a model: the copy of the file, and the copies of what it imports and reads."""
_IMPORTS = "imports"
_already_run: dict[tuple[Path, bytes, tuple[Input, ...]], "MethodFile"] = {}
"""JAX keeps what it has compiled for as long as the hooks are the same objects."""


@dataclass(frozen=True, eq=False)
class MethodFile:
    path: Path
    source: bytes
    """The very bytes that were run, so that an edit made since cannot reach a hash or a copy."""
    hooks: Mapping[str, Callable[..., Any]]
    imports: OwnModules
    inputs: tuple[Input, ...]
    doubtful: tuple[str, ...] = ()
    """Functions with a hook's name that are taken for helpers, but may be meant as hooks."""
    patches: tuple[Patch, ...] = ()
    """What it changed in this package as it was run."""

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return (Part(self.path, self.hooks, getattr(self.imports._loaded[""], "PART", "")),)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def hashes(self) -> dict[str, str]:
        """Of the file, of each that it imports, and of each that it reads."""
        imported = {
            IMPORTED + name: hashlib.sha256(source.content).hexdigest()
            for name, source in sorted(self.imports.sources.items())
        }
        return {"method": self.sha256} | imported | {each.name: each.sha256 for each in self.inputs}

    def find_inputs(self, values: Mapping[str, Any]) -> tuple[Input, ...]:
        """The files, as they are now, that these keys name or that its code reads beside itself."""
        beside = (
            Input.of(IMPORTED + name, path, f"{_IMPORTS}/{name}")
            for name, path in self.imports.files_beside(self.source).items()
        )
        return (*find_inputs(values, self.path.parent), *beside)

    def vouches_for(self, folder: Path) -> bool:
        """Whether the copy of a method in this folder has no code but this method's."""
        copies = folder / METHOD_FILES / _IMPORTS
        own = {copies / name: source.content for name, source in self.imports.sources.items()}
        own |= {
            copies.parent / i.place: i.path.read_bytes()
            for i in self.inputs
            if i.path.suffix == ".py"
        }
        own[folder / METHOD] = self.source
        there = filter(Path.is_file, (folder / METHOD, *copies.rglob("*.py")))
        return all(path.read_bytes() == own.get(path) for path in there)

    def write_copy(self, folder: Path, names: Collection[str] | None = None) -> None:
        """With what it imports, and its inputs: all of them, or those of these `names`."""
        inputs = [each for each in self.inputs if names is None or each.name in names]
        atomic.write_bytes(folder / METHOD, self.source)
        if self.imports.sources or inputs:
            with atomic.replacing(folder / METHOD_FILES) as copies:
                for name, source in self.imports.sources.items():
                    (copies / _IMPORTS / name).parent.mkdir(parents=True, exist_ok=True)
                    (copies / _IMPORTS / name).write_bytes(source.content)
                for each in inputs:
                    each.copy_into(copies)

    def check_has_no_doubt(self) -> None:
        """For a new run, whose scores would pass for those of a hook that was never called."""
        if self.doubtful:
            name = self.doubtful[0]
            raise self.mistake(
                f"its {name} may be a hook or a helper. For a hook, define "
                f"{name}({', '.join(HOOKS[name])}). For a helper, give it another name."
            )

    def refuse_patches(self, patches: Sequence[Patch]) -> None:
        """They are undone too, so that no later run of this process has them."""
        for patch in patches:
            patch.undo()
        if patches:
            raise self.mistake(
                f"it changes {patches[0].title}. The saved model would run without that change, "
                "so it would not repeat the run's scores. Use a hook or a config key, or edit a "
                "copy of the package."
            )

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
            cause = describe_failure(error, self.path.absolute())
            raise self.mistake(f"{hook} failed: {cause}") from error


def resolve_method(
    settings: Settings, copy: Path | None = None
) -> tuple[Settings, MethodFile | None]:
    """The settings with the method's own keys checked and filled in, and its file if it has one.

    A run's `copy` of the file is read in place of `method.path`, with the copies beside it.
    """
    if not settings.method.path:
        return settings, None
    path = copy or Path(settings.method.path)
    method = read_method(path)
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
    values = defaults | values
    named = copied_inputs(copy) if copy else {key: values[key] for key in defaults}
    # With other inputs the file runs anew, since it or JAX may remember what it has read.
    return make_settings(values), read_method(path, method.find_inputs(named))


def read_copy(copy: Path, settings: Mapping[str, Any]) -> tuple[MethodFile, Settings]:
    """A model's copy of a method, and these settings with their keys naming its copies."""
    named = copied_inputs(copy)
    method = read_method(copy, read_method(copy).find_inputs(named))
    return method, make_settings(flatten(settings) | named)


def copied_inputs(copy: Path) -> dict[str, str]:
    """The keys whose files lie with this copy of a method, and the values that name them there."""
    return copies_in(copy.with_name(METHOD_FILES))


def list_code(copy: Path) -> str:
    """What a person must read before trusting this copy of a method."""
    imports = copy.with_name(METHOD_FILES) / _IMPORTS
    return f"{copy} and {imports}" if imports.is_dir() else str(copy)


def read_method(path: Path, inputs: tuple[Input, ...] = ()) -> MethodFile:
    if not path.is_file():
        raise UserError(f"method.path: the file {path} does not exist. Give a Python file.")
    key = path.absolute(), path.read_bytes(), inputs
    if key not in _already_run or not _already_run[key].imports.are_unedited():
        _already_run[key] = _run(path, *key[1:])
    return _already_run[key]


def forget_methods() -> bool:
    """Make each file run anew when it is next read. Says whether any had been."""
    had_run = bool(_already_run)
    _already_run.clear()
    return had_run


def _run(path: Path, source: bytes, inputs: tuple[Input, ...]) -> MethodFile:
    invalidate_caches()
    copies = path.with_name(METHOD_FILES) / _IMPORTS
    folder = copies if path.name == METHOD and copies.is_dir() else path.resolve().parent
    imports = OwnModules(path, folder, f"icsl_method_{hashlib.sha256(source).hexdigest()[:12]}")
    try:
        module = imports.run(source)
    except Exception as error:
        raise UserError(f"{path}: {describe_failure(error, path.absolute())}") from error
    top = symtable.symtable(decode_source(source), str(path), "exec")
    found = {name: vars(module)[name] for name in HOOKS if name in vars(module)}
    roles = {name: _role(name, each, top) for name, each in found.items()}
    hooks = {name: each for name, each in found.items() if roles[name] == "hook"}
    doubtful = tuple(name for name in found if roles[name] == "either")
    for name in doubtful:  # Runs and models that are stored go on as they were trained.
        logger.warning(
            "%s uses its own %s, which is therefore no hook. To make it one, define %s(%s).",
            *(path, name, name, ", ".join(HOOKS[name])),
        )
    method = MethodFile(path, source, hooks, imports, inputs, doubtful, imports.package.patches())
    _check_hooks(method, module, top)
    return method


def _role(name: str, value: Any, top: symtable.SymbolTable) -> Literal["hook", "helper", "either"]:
    """A file may have a `features` or a `metrics` of its own, for its hooks to use."""
    if name in _NEVER_HELPERS:
        return "hook"
    if not callable(value):
        return "helper"
    is_used = name in _used_by_other_hooks(name, top)
    if _takes(value, HOOKS[name]):
        is_renamed = tuple(inspect.signature(value).parameters) != HOOKS[name]
        return "either" if is_used and is_renamed else "hook"
    if is_used:
        return "helper"
    is_named = name in top.get_identifiers() and top.lookup(name).is_referenced()
    return "either" if is_named else "hook"


def _used_by_other_hooks(name: str, top: symtable.SymbolTable) -> set[str]:
    """Directly or not. What only a test or a `main` calls may well be a hook."""
    scopes = {scope.get_name(): scope for scope in top.get_children()}
    found, waiting = set[str](), set(HOOKS) - {name}
    while waiting:
        if scope := scopes.pop(waiting.pop(), None):
            found.update(used := set(_globals_used(scope)))
            waiting |= used
    return found


def _takes(function: Any, arguments: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def _check_hooks(method: MethodFile, module: ModuleType, top: symtable.SymbolTable) -> None:
    # A misspelt hook would leave the built-in one at work, and the scores would look like its own.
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
        if not _takes(hook, HOOKS[name]):
            raise method.mistake(
                f"{name} must be a function of this form: {name}({', '.join(HOOKS[name])})."
            )


def _globals_used(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for inner in scope.get_children():
        yield from _globals_used(inner)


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
