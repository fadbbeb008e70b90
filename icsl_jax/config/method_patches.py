"""Finding what a method has changed inside this package. No saved model would have that change."""

import sys
from collections.abc import Iterator
from copy import copy
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

_ABSENT = object()
_OF_A_FUNCTION = ("__code__", "__defaults__", "__kwdefaults__")


class Patch(NamedTuple):
    """One of the package's names, with the value that it is meant to have."""

    title: str
    owner: Any
    name: str
    value: Any
    content: Any = None
    """A copy of a constant that can be changed in place."""

    def is_made(self) -> bool:
        now = vars(self.owner).get(self.name, _ABSENT)
        if isinstance(self.owner, FunctionType):
            now = getattr(self.owner, self.name)
        return now is not self.value or (self.content is not None and now != self.content)

    def undo(self) -> None:
        setattr(self.owner, self.name, self.value)
        if self.content is not None:
            self.value.clear()
            (self.value.extend if isinstance(self.value, list) else self.value.update)(self.content)


class Snapshot:
    """Of the modules that are loaded, with their classes and functions."""

    def __init__(self) -> None:
        self._names: dict[str, list[Patch]] = {}
        self.add_new_modules()

    def add_new_modules(self) -> None:
        for name, module in list(sys.modules.items()):
            if name.startswith("icsl_jax.") and name not in self._names:
                self._names[name] = list(_names_in(module, name, name))

    def patches(self) -> tuple[Patch, ...]:
        return tuple(each for names in self._names.values() for each in names if each.is_made())


def _names_in(owner: ModuleType | type, title: str, module: str) -> Iterator[Patch]:
    for name, value in list(vars(owner).items()):
        is_code = isinstance(value, FunctionType | type)
        if name.startswith("__") and not is_code:
            continue  # Python's own, such as a module's registry of warnings.
        is_table = name.isupper() and type(value) in (dict, list, set)
        yield Patch(f"{title}.{name}", owner, name, value, copy(value) if is_table else None)
        if is_code and value.__module__ == module:
            if isinstance(value, type):
                yield from _names_in(value, f"{title}.{name}", module)
            else:
                yield from (
                    Patch(f"{title}.{name}", value, part, getattr(value, part))
                    for part in _OF_A_FUNCTION
                )
