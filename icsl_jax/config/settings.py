"""Checking a config against the keys' types and ranges."""

import keyword
import math
import os
import re
import reprlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import Field, fields, is_dataclass, make_dataclass
from functools import cache
from typing import Any, Literal, get_args, get_origin

from icsl_jax.config.keys import MethodSettings, Settings, TrainSettings
from icsl_jax.errors import UserError, suggest

TESTS = "data.tests"
"""Each key under it names a further test set."""
SOURCE_KEYS = (
    *("data.name", "data.path", "data.dev_path", "data.test_path"),
    *("data.format", "data.encoding", "data.columns", "data.labels"),
)
"""The keys that say where the data is, and how to read it."""
PATH_KEYS = (
    *("data.path", "data.dev_path", "data.test_path", "model.encoder", "model.start_from"),
    *(
        "distil.teacher",
        "distil.unlabelled_path",
        "data.labels",
        "data.label_sets",
        "model.adapter",
    ),
)


def is_path_key(key: str) -> bool:
    """Whether it may name a local file or folder."""
    return key in PATH_KEYS or key.startswith(TESTS)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        # A data frame has items too, and each of its cells would become a key.
        if hasattr(value, "items") and not hasattr(value, "shape"):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _fields(section: Any, prefix: str = "") -> dict[str, Field[Any]]:
    found: dict[str, Field[Any]] = {}
    for entry in fields(section):
        found |= (
            _fields(entry.type, f"{entry.name}.")
            if is_dataclass(entry.type)
            else {prefix + entry.name: entry}
        )
    return found


KEYS = _fields(Settings)


def make_settings(config: Mapping[str, Any]) -> Settings:
    """Check a config, which may be partial, nested or dotted, and fill in the defaults.

    It runs no code, so a method's own keys pass as they are. `resolve_method` checks those.
    """
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in flatten(config).items():
        section, _, name = key.rpartition(".")
        sections[section][name] = check_value(key, value)
    sections["data"]["tests"] = {name: path for name, path in sections[TESTS].items() if path}
    if sections["data"].get("shots") and sections["data"].get("fraction", 1) < 1:
        raise UserError("data.shots and data.fraction are both set. Give one of them.")
    keep = sections["train"].get("keep", TrainSettings.keep)
    if not sections["method"].get("path"):
        _check_choice("train.keep", keep)
    kinds: Any = {each.name: each.type for each in fields(Settings) if is_dataclass(each.type)}
    kinds["method"] = _method_settings
    return Settings(**sections[""], **{name: kinds[name](**sections[name]) for name in kinds})


def _method_settings(**values: Any) -> MethodSettings:
    own = tuple(sorted(values.keys() - {"path"}))
    if own and not values.get("path"):
        raise UserError(
            f"There is no config key method.{own[0]} until method.path names a file that declares "
            "it."
        )
    return _with_fields(own)(**values)


@cache
def _with_fields(names: tuple[str, ...]) -> type[MethodSettings]:
    if not names:
        return MethodSettings
    return make_dataclass(
        "MethodSettings", names, bases=(MethodSettings,), frozen=True, kw_only=True
    )


def is_method_key(key: str) -> bool:
    """Whether a method file could declare this key."""
    section, _, name = key.partition(".")
    is_name = name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")
    return section == "method" and is_name and key not in KEYS


def choices_of(key: str) -> tuple[str, ...]:
    return get_args(KEYS[key].type)


def check_value(key: str, value: Any) -> Any:
    """`value` in the type of `key`. Text, as from a command line, is converted."""
    if is_method_key(key):
        return value
    if key.startswith(f"{TESTS}."):
        check_test_name(key.removeprefix(f"{TESTS}."))
        return convert(key, "" if value is None else value, str)
    if key == TESTS:
        if value:
            raise UserError(f"{TESTS} needs a name for each set, as in {TESTS}.de=german.jsonl.")
        return {}
    if key == "data":
        raise UserError(
            "data is a group of keys, such as data.path. Give records to train() as data=..."
        )
    if key not in KEYS:
        elsewhere = [known for known in KEYS if known.rpartition(".")[2] == key.rpartition(".")[2]]
        hint = f"Did you mean {elsewhere[0]}?" if elsewhere else suggest(key, list(KEYS))
        raise UserError(f"There is no config key {key}. {hint}")
    entry = KEYS[key]
    if value is None:
        return entry.default
    if get_origin(entry.type) is Literal:
        # A method may add a score for it to name.
        if key != "train.keep" or not isinstance(value, str):
            _check_choice(key, value)
        return value
    converted = convert(key, value, entry.type, **entry.metadata)
    if key == "data.fraction" and not 0 < converted <= 1:
        raise UserError(f"{key} must be above 0 and at most 1, as in 0.1 for 10%, not {value!r}.")
    return converted


def _check_choice(key: str, value: Any) -> None:
    if value not in choices_of(key):
        raise UserError(
            f"{key} cannot be {reprlib.repr(value)}. Choose from: {', '.join(choices_of(key))}."
        )


def check_test_name(name: object) -> None:
    """The name becomes part of a file's, and stands beside the splits in tables and flags."""
    is_plain = isinstance(name, str) and re.fullmatch(r"\w[\w-]{0,49}", name)
    if not is_plain or name in ("train", "dev", "test", "test_not_in_train"):
        raise UserError(
            f"A test set cannot be called {reprlib.repr(name)}. Use up to 50 letters, digits, "
            "dashes and underscores, and not train, dev or test."
        )


def convert(
    key: str,
    value: Any,
    kind: Any,
    least: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
) -> Any:
    """`value` as a `str`, `bool`, `int` or `float`."""
    if kind is str:
        if not isinstance(value, str | os.PathLike):
            is_data = key in SOURCE_KEYS[:4] or key.startswith(TESTS)
            hint = " Give records to train() as data=..., not in the config." if is_data else ""
            raise UserError(f"{key} must be text, not {reprlib.repr(value)}.{hint}")
        return os.fspath(value)
    if kind is bool:
        if str(value).lower() not in ("true", "false", "1", "0"):
            raise UserError(f"{key} must be true or false, not {reprlib.repr(value)}.")
        return str(value).lower() in ("true", "1")
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    is_in_range = math.isfinite(number) and least <= number < below and number <= most
    if not is_in_range or (kind is int and not number.is_integer()):
        wanted = "a whole number" if kind is int else "a number"
        wanted += f" of at least {least}" if least > -math.inf else ""
        wanted += f" and below {below}" if below < math.inf else ""
        wanted += f" and at most {most}" if most < math.inf else ""
        raise UserError(f"{key} must be {wanted}, not {reprlib.repr(value)}.")
    return kind(number)
