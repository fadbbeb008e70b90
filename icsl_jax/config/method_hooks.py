"""Which of a method file's names are its hooks, and the keys that it declares."""

import inspect
import symtable
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from icsl_jax.config.method_imports import Code
from icsl_jax.config.settings import is_method_key
from icsl_jax.errors import suggest
from icsl_jax.part import HOOKS, Part

_RESERVED = {"get_config", "make_heads", "loss", "make_schedule", "make_optimizer"}
_BY_POSITION = _RESERVED | {
    *("augment", "features", "make_texts", "make_params", "effective_params", "is_frozen"),
    *("decode", "metrics"),
}
"""Their parameters may have any names. Stored files may have helpers named as the others are."""


def find_part(path: Path, code: Code) -> tuple[Part, list[str]]:
    """Also gives the functions that are taken for helpers, but may be meant as hooks."""
    top = symtable.symtable(decode_source(code.file.content), str(path), "exec")
    hooks, doubtful = {}, []
    for name in filter(code.names.__contains__, HOOKS):
        value, is_used = code.names[name], name in _used_by_other_hooks(name, top)
        has_names, fits = _has_names(name, value), _takes(name, value)
        if name in _BY_POSITION:
            is_hook = name in _RESERVED or has_names or (fits and not is_used)
            may_be_hook = fits or (callable(value) and not is_used)
        else:
            is_hook, may_be_hook = has_names and not is_used, has_names
        if is_hook:
            hooks[name] = value
        elif may_be_hook:
            doubtful.append(name)
    title = code.names.get("PART")
    part = Part(path, hooks, title if isinstance(title, str) else "")

    # A misspelt hook would leave the built-in one at work, and the scores would look like its own.
    defined = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_assigned()}
    unused = {name for name in defined - set(_globals_used(top)) if callable(code.names.get(name))}
    for name in sorted(unused | hooks.keys()):
        if name in HOOKS and not (name in hooks and _takes(name, hooks[name])):
            raise part.mistake(f"{name} must be a function of this form: {form_of(name)}.")
        if name not in HOOKS and not name.startswith(("_", "test_")):
            raise part.mistake(
                f"{name} is not a hook, and nothing in the file uses it. "
                f"{suggest(name, list(HOOKS))} To keep it unused, name it _{name}."
            )
    if not hooks:
        raise part.mistake(f"it defines no hook. Define any of: {', '.join(HOOKS)}.")
    return part, doubtful


def form_of(hook: str) -> str:
    return f"{hook}({', '.join(HOOKS[hook])})"


def declared_keys(part: Part) -> dict[str, Any]:
    """Their defaults, by the names that the file itself gives them."""
    with part.running("get_config"):
        config = part.hooks.get("get_config", dict)()
    if not hasattr(config, "items"):
        raise part.mistake("get_config must return a ConfigDict or a dict of its own keys.")
    for name, default in config.items():
        if not is_method_key(f"method.{name}") or type(default) not in (bool, int, float, str):
            raise part.mistake(
                f"get_config cannot declare method.{name}. A key's name must be a Python name "
                "other than `path`, and its default a number, a string, True or False."
            )
    return dict(config.items())


def _takes(hook: str, function: Any) -> bool:
    try:
        inspect.signature(function).bind(*HOOKS[hook], **dict.fromkeys(_asked(hook, function)))
    except (TypeError, ValueError):
        return False
    return True


def _has_names(hook: str, function: Any) -> bool:
    if not _takes(hook, function):
        return False
    return list(inspect.signature(function).parameters) == [*HOOKS[hook], *_asked(hook, function)]


def _asked(hook: str, function: Any) -> list[str]:
    """The further arguments that it is given by name."""
    offered = {"get_config": (), "loss": ("prepared", "state")}.get(hook, ("prepared",))
    further = list(inspect.signature(function).parameters)[len(HOOKS[hook]) :]
    return [name for name in further if name in offered]


def _used_by_other_hooks(name: str, top: symtable.SymbolTable) -> set[str]:
    """Directly or not. What only a test or a `main` calls may well be a hook."""
    scopes = {scope.get_name(): scope for scope in top.get_children()}
    found, waiting = set[str](), _BY_POSITION - {name}
    while waiting:
        if scope := scopes.pop(waiting.pop(), None):
            found.update(used := set(_globals_used(scope)))
            waiting |= used
    return found


def _globals_used(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for inner in scope.get_children():
        yield from _globals_used(inner)
