"""What a train command asks for: the keys that it sets, and what a stored run adds to them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from icsl_jax.config.method_file import copied_inputs, list_code
from icsl_jax.config.settings import flatten, is_path_key, make_settings
from icsl_jax.errors import UserError
from icsl_jax.storage import identity
from icsl_jax.storage.run_folder import RunFolder

Keys = dict[str, Any]


@dataclass(frozen=True)
class Command:
    keys: Keys
    given: list[str]
    """Those of the keys that a person set."""
    directory: Path
    """Where its paths start from."""
    located: Keys = field(default_factory=dict)
    """Stored paths, as they can be read from the current folder."""
    method_copy: Path | None = None

    @classmethod
    def typed(cls, keys: Keys) -> "Command":
        return cls(keys, sorted(keys), Path.cwd())

    @property
    def names_data(self) -> bool:
        return bool(self.keys.keys() & {"data.path", "data.name", "data.labels"})

    def resuming(self, run: RunFolder, stored: Keys | None, trust_code: bool) -> "Command":
        """The command that began `run`, whose config.json is `stored`, with this one's keys."""
        if not stored:
            raise UserError(
                f"There is no run in {run.path} to resume, and the config names no data. Set "
                "data.name to a benchmark, or data.path to your own data."
            )
        keys, path = identity.settings_of(stored), run.path.resolve()
        if not (keys["data.path"] or keys["data.name"] or keys["data.labels"]):
            raise UserError(
                f"The run in {run.path} trains on records in memory. Repeat its call of train()."
            )
        copy = run.method if keys["method.path"] and "method.path" not in self.keys else None
        if copy and not trust_code:
            raise UserError(
                f"This run has a method, so resuming it runs the code in {list_code(copy)}. "
                "Read it, and if you trust it give --trust-code, or trust_code=True in Python."
            )
        directory = (path / stored["directory"]).resolve() if stored["directory"] else Path.cwd()
        # A run that has been moved may still find its inputs here, or beside its runs/.
        places = [directory, Path.cwd(), (path / "../..").resolve()]
        paths = [key for key in keys.keys() - self.keys.keys() if is_path_key(key)]
        located = {key: _locate(keys[key], places) for key in paths if keys[key]}
        located |= copied_inputs(copy) if copy else {}
        return Command(keys | self.keys, stored["given"] or sorted(keys), directory, located, copy)

    def candidates(self, subfolder: str) -> list[tuple[RunFolder, Keys, Keys]]:
        """The runs in default folders that agree with these keys, the likeliest first.

        Each comes with its config.json and the keys that are left to it.
        """
        asked, found = make_settings(self.keys), []
        values = flatten(asdict(asked))
        fixed = {key: values[key] for key in identity.RECIPE_KEYS & self.keys.keys()}
        for workdir in identity.default_workdirs(asked):
            run = RunFolder(workdir / subfolder)
            with suppress(UserError):  # A damaged run may not be this command's.
                stored = run.read_config() if run.exists() else {}
                # One that does not say which keys were set could pass for any command's.
                if stored.get("given") is None:
                    continue
                if fixed.items() <= identity.settings_of(stored).items():
                    found.append((run, stored, self.left_to(stored)))
        # One whose command set more keys may match too, where it set them to the present defaults.
        return sorted(found, key=lambda each: -len(each[2]))

    def left_to(self, stored: Mapping[str, Any]) -> Keys:
        """A run's values for the keys that this command leaves out, as did the run's own."""
        left_out = identity.RECIPE_KEYS - self.keys.keys() - set(stored["given"] or ())
        return {
            key: value for key, value in identity.settings_of(stored).items() if key in left_out
        }


def _locate(value: str, places: Sequence[Path]) -> str:
    """A value may also be a benchmark's name, a Hub id, or several models joined by commas."""
    for place in places:
        if os.path.exists(place / value):  # noqa: PTH110, since `Path.exists` raises on a long list
            return value if place == Path.cwd() else str(place / value)
    return ",".join(_locate(name, places) for name in value.split(",")) if "," in value else value
