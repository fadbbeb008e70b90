"""A run's parts, in order, and how their hooks are called."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from icsl_jax.config.keys import Settings
from icsl_jax.config.settings import make_settings
from icsl_jax.errors import UserError, suggest
from icsl_jax.part import BUILT_IN, HOOKS, Part

_REPLACING = (
    *("labels_from", "batches", "make_texts", "make_heads", "make_schedule", "make_optimizer"),
    *("sample_weights", "scored_params", "decode", "in_scope_score"),
)
"""Only one part may have each. The others are chained, or what they give is merged."""
_UNPREPARED = ("labels_from", "prepare", "metrics")
"""They are called before `prepare`, or where nothing trains."""
Value = TypeVar("Value")


@dataclass(frozen=True)
class Hook:
    """One part's hook, which is called with all its arguments but `config` and `prepared`."""

    part: Part
    name: str
    config: Settings

    @cached_property
    def _parameters(self) -> Collection[str]:
        return inspect.signature(self.part.hooks[self.name]).parameters

    def asks_for(self, argument: str) -> bool:
        return argument in self._parameters and argument not in HOOKS[self.name]

    def __call__(self, *arguments: Any, **optional: Any) -> Any:
        place = HOOKS[self.name].index("config")
        optional["prepared"] = self.part.prepared
        asked = {name: value for name, value in optional.items() if self.asks_for(name)}
        with self.running():
            function = self.part.hooks[self.name]
            return function(*arguments[:place], self.config, *arguments[place:], **asked)

    def running(self) -> AbstractContextManager[None]:
        """For using what it has made, such as heads."""
        return self.part.running(self.name)

    def mistake(self, message: str) -> UserError:
        return self.part.mistake(message)


@dataclass(frozen=True)
class Recipe:
    parts: tuple[Part, ...] = ()
    config: Settings = field(default_factory=Settings)

    @classmethod
    def of(cls, parts: Iterable[Part], config: Settings) -> "Recipe":
        """The built-in parts come first. A later part of the same name takes one's place."""
        by_name: dict[object, Part | None] = dict.fromkeys(BUILT_IN)
        for part in parts:
            if part.name and part.name not in BUILT_IN:
                hint = suggest(part.name, BUILT_IN)
                raise part.mistake(f"there is no built-in PART {part.name!r}. {hint}")
            if (other := by_name.get(part.name)) and not other.is_built_in:
                raise clash(other, part, f"take the place of {part.name}")
            by_name[part.name or part] = part
        recipe = cls(tuple(filter(None, by_name.values())), config)
        for name in _REPLACING:
            if len(hooks := recipe.hooks(name)) > 1:
                raise clash(hooks[0].part, hooks[1].part, f"define {name}")
        if len(hooks := recipe.hooks("batches", "sample_weights")) > 1:
            raise clash(hooks[0].part, hooks[1].part, "choose the examples of each update")
        for hook in recipe.hooks(*_UNPREPARED):
            if hook.asks_for("prepared"):
                raise hook.mistake(f"{hook.name} cannot be given `prepared`.")
        return recipe

    def hooks(self, *names: str) -> list[Hook]:
        return [hook for hook in self._hooks if hook.name in names]

    def hook(self, name: str) -> Hook | None:
        """One that only one part may have."""
        return next(iter(self.hooks(name)), None)

    def only(self, names: Collection[str]) -> "Recipe":
        """The parts that have any of these hooks."""
        parts = tuple(part for part in self.parts if not part.hooks.keys().isdisjoint(names))
        return replace(self, parts=parts) if parts else Recipe()

    def with_prepared(self, prepared: Mapping[Part, Any]) -> "Recipe":
        parts = (replace(p, prepared=prepared[p]) if p in prepared else p for p in self.parts)
        return replace(self, parts=tuple(parts))

    def running(self, hook: str) -> AbstractContextManager[None]:
        """For using what a hook has made. A failure is taken for that of the last part with it."""
        hooks = self.hooks(hook)
        return hooks[-1].running() if hooks else nullcontext()

    def mistake(self, hook: str, message: str) -> UserError:
        """For a fault in what several parts may have made together."""
        parts = [each.part for each in self.hooks(hook) if not each.part.is_built_in] or self.parts
        return UserError(f"{' and '.join(str(part.path) for part in parts)}: {message}")

    @cached_property
    def _hooks(self) -> list[Hook]:
        configs = {part: _with_own_names(self.config, part.renamed) for part in self.parts}
        return [Hook(part, name, configs[part]) for part in self.parts for name in part.hooks]


def merged(results: Iterable[tuple[Hook, Mapping[str, Value]]], what: str) -> dict[str, Value]:
    """What several parts give by name, such as features or scores, in one dict."""
    together, givers = dict[str, Value](), dict[str, Part]()
    for hook, given in results:
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise hook.mistake(f"{hook.name} must return a dict of {what}, not {given!r:.60}.")
        for name in given:
            if givers.setdefault(name, hook.part) is not hook.part:
                raise clash(givers[name], hook.part, f"give {name} in {hook.name}")
        together |= given
    return together


def clash(first: Part, second: Part, action: str) -> UserError:
    titles = (f"the built-in {p.name}" if p.is_built_in else p.path for p in (first, second))
    return UserError(
        f"{' and '.join(map(str, titles))} cannot be in one run, since both {action}. Leave one "
        "out, or write one file that does the work of both."
    )


def _with_own_names(config: Settings, renamed: Mapping[str, str]) -> Settings:
    if not renamed:
        return config
    keys = {f"method.{own}": getattr(config.method, name) for own, name in renamed.items()}
    return make_settings(asdict(config) | keys)
