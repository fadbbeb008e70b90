"""A study's rows: each variant at each point of the grid, on each data set, with its config."""

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from icsl_jax.config.files import read_config, read_keys
from icsl_jax.config.keys import DataSettings, Settings
from icsl_jax.config.method_file import Key, Method, listed_paths, read_method, resolve_method
from icsl_jax.config.settings import (
    SOURCE_KEYS,
    TESTS,
    check_value,
    flatten,
    is_method_key,
    make_settings,
)
from icsl_jax.data import sources
from icsl_jax.errors import UserError, suggest
from icsl_jax.storage import sharing
from icsl_jax.storage.sharing import STAGE

BASE = "base"
MOST_CELLS = 10_000
_SIZE_KEYS = ("data.shots", "data.fraction")
_TRAIN_KEYS = ("data.name", "data.path")
_SPLIT_KEYS = ("data.dev_path", "data.test_path", "data.folds", "data.fold")
_DATA_KEYS = (*_TRAIN_KEYS, *_SPLIT_KEYS, *_SIZE_KEYS)
"""In a grid, each value of these is a data set with its own base."""
Changes = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """A variant at a point of the grid, on one data set."""

    name: str
    folder: str
    system: str
    """What tables call it, on whichever data set."""
    base: str
    """The name of the base on its data set."""
    data: str
    size: str
    """How much of the data it trains on, where the grid varies that."""
    settings: Settings
    method: Method | None
    variant: str = BASE
    starts_from: tuple[str, ...] = ()
    """The names that the row may have which `@VARIANT` means, the likelier first."""


def make_rows(content: Mapping[str, Any], path: Path) -> list[Row]:
    """Data set by data set, each with its base first."""
    variants, data_sets = _variants(content), _data_sets(content)
    grid = flatten(content.get("grid", {}))
    if not all(isinstance(values, list) and values for values in grid.values()):
        raise UserError("each key of the grid needs a list of values, as in train.epochs = [3, 6].")
    points = math.prod(map(len, grid.values()))
    if len(data_sets) * len(variants) * points * len(content["seeds"]) > MOST_CELLS:
        raise UserError(
            f"it has more than {MOST_CELLS:,} cells, which is the limit. Make the grid smaller."
        )
    builder = _RowBuilder(content, path, variants, grid)
    listed = content.get("data")
    titles = (
        _shortened(list(dict.fromkeys(listed))) if isinstance(listed, list) else list(data_sets)
    )
    rows = [
        row
        for title, (folder, changes) in zip(titles, data_sets.items(), strict=True)
        for row in builder.rows(title, folder, changes)
    ]
    folders, places = set(), set()
    for row in rows:
        if not all(row.folder.split("/")) or row.folder in folders:
            raise UserError(f"the variant {row.name!r} would have no folder of its own. Rename it.")
        if (row.base, row.system) in places:
            raise UserError(f"its tables would have two rows called {row.system}. Rename one.")
        folders.add(row.folder)
        places.add((row.base, row.system))
    for key in filter(is_method_key, grid):
        if not any(key in _spellings(row.method.keys) for row in rows if row.method):
            raise UserError(f"the grid has {key}, which no variant's method file declares.")
    return rows


def _variants(content: Mapping[str, Any]) -> dict[str, Changes]:
    variants: dict[str, Changes] = {BASE: {}}
    for name, changes in content.get("variants", {}).items():
        if name == BASE or not isinstance(changes, dict):
            raise UserError(
                f"the variant {name} must be a table, such as [variants.crf], and not be named "
                f'"{BASE}".'
            )
        variants[name] = flatten(changes)
    return variants


def _data_sets(content: Mapping[str, Any]) -> dict[str, Changes]:
    """By the names of their folders. A study that lists none has one, with no name."""
    listed = content.get("data")
    if listed is None:
        return {"": {}}
    if isinstance(listed, list) and all(isinstance(each, str) for each in listed):
        listed = dict(zip(_below_common_folder(listed), listed, strict=True))
    data_keys = {"name", "path", "shots", "fraction"}
    if not listed or not isinstance(listed, dict) or listed.keys() & data_keys:
        raise UserError(
            'data lists data sets, as in data = ["atis", "snips"], or has a table for each, such '
            "as [data.atis]. A key such as data.name goes under [settings]."
        )
    found = {}
    for title, entry in listed.items():
        if isinstance(entry, str):
            entry = {"data.name" if sources.is_name(entry) else "data.path": entry}
        changes = flatten(entry) if isinstance(entry, dict) else {}
        if not changes.keys() & {"config", *_TRAIN_KEYS}:
            raise UserError(f"the data set {title} needs a data.name, a data.path or a config.")
        found[title] = changes
    return found


class _RowBuilder:
    """Makes the rows of one data set after another.

    A row's settings are its config, then the `shared` changes of the study and its data set, and
    then its `own`: those of its variant and its point. A point has one value for each grid key.
    """

    def __init__(
        self, content: Mapping[str, Any], path: Path, variants: Mapping[str, Changes], grid: Changes
    ) -> None:
        self._path, self._variants, self._grid = path, variants, grid
        self._split, self._base_name = content.get("split", "dev"), content.get("base_name", BASE)
        self._short = {
            key: _shortened(list(map(str, values)), key == "method.path")
            for key, values in grid.items()
        }
        self._shared = {"config": content["config"]} | flatten(content.get("settings", {}))

    def rows(self, title: str, folder: str, changes: Changes) -> Iterator[Row]:
        shared = self._shared
        if changes.keys() & _TRAIN_KEYS:  # The config's own dev and test are of other data.
            config = read_config(self._beside((shared | changes)["config"]), {})
            shared = dict.fromkeys(_source(config)) | shared | dict.fromkeys(_TRAIN_KEYS)
        shared = shared | changes
        plain = self._resolve(BASE, shared, {})[0]
        # With the scored split fixed, other train sets can be compared as systems are.
        is_fixed = getattr(plain.data, f"{self._split}_path")
        moves_base = set(_DATA_KEYS) - set(_TRAIN_KEYS if is_fixed else ())
        data_points = self._points([key for key in self._grid if key in moves_base])
        points = self._points([key for key in self._grid if key not in moves_base])
        has_data = not title and (plain.data.name or plain.data.path)
        keeps_plain = not data_points or (has_data and not self._grid.keys() & _SIZE_KEYS)
        for data_point in [{}, *data_points] if keeps_plain else data_points:
            base = self._resolve(self._name(BASE, data_point), shared, data_point)[0]
            if data_point and keeps_plain and len(self._variants) > 1 and base == plain:
                continue
            # A variant's own config must not bring other data with it.
            source = _source(base) if title or data_point.keys() & _TRAIN_KEYS else {}
            for variant, own in self._variants.items():
                if clash := own.keys() & {*data_point, *(_TRAIN_KEYS if source else ())}:
                    raise UserError(
                        f"the variant {variant} sets {min(clash)}, which the data sets or the grid "
                        "decide. Leave it out."
                    )
                layers = shared | source, own | data_point
                for point in self._points_for(variant, *layers, points):
                    yield self._row(title, folder, base, variant, data_point, point, layers)

    def _points(self, keys: Sequence[str]) -> list[Changes]:
        products = itertools.product(*(self._grid[key] for key in keys)) if keys else ()
        return [dict(zip(keys, values, strict=True)) for values in products]

    def _points_for(
        self, variant: str, shared: Changes, own: Changes, points: list[Changes]
    ) -> list[Changes]:
        """No change, and then each point, less the keys of a method that this variant lacks."""
        kept: list[Changes] = [{}]
        for point in points:
            rest = {key: value for key, value in point.items() if not is_method_key(key)}
            if has_method_keys := len(rest) < len(point):
                method = self._resolve(variant, shared, own | rest)[1]
                declared = _spellings(method.keys if method else {})
                point = {key: point[key] for key in point if key in rest or key in declared}
            if not has_method_keys or point not in kept:
                kept.append(point)
        return kept

    def _row(
        self,
        title: str,
        folder: str,
        base: Settings,
        variant: str,
        data_point: Changes,
        point: Changes,
        layers: tuple[Changes, Changes],
    ) -> Row:
        name, prefix = self._name(variant, data_point | point), f"{title}: " if title else ""
        labels = {key: self._label(key, value) for key, value in (data_point | point).items()}
        data = [labels[key] for key in data_point if key not in _SIZE_KEYS]
        if title or not data_point.keys() & _TRAIN_KEYS:
            data.insert(0, title or data_title(base.data))
        own_folder = self._name(variant, data_point | point, with_paths=True)
        settings, method = self._resolve(prefix + name, layers[0], layers[1] | point)
        starts: tuple[str, ...] = ()
        if (earlier := settings.model.start_from).startswith(STAGE):
            if (earlier := earlier.removeprefix(STAGE)) not in self._variants:
                hint = suggest(earlier, list(self._variants))
                raise UserError(f"{name} starts from @{earlier}, which is no variant. {hint}")
            rest = {key: value for key, value in point.items() if not is_method_key(key)}
            points = (data_point | each for each in (point, rest, {}))
            starts = tuple(prefix + self._name(earlier, each) for each in points)
        return Row(
            prefix + name,
            "/".join(map(_folder_name, [folder, own_folder] if folder else [own_folder])),
            _joined(variant, [labels[key] for key in point]) or self._base_name,
            prefix + self._name(BASE, data_point),
            ", ".join(label.removeprefix("name=").removeprefix("path=") for label in data),
            " ".join(labels[key] for key in data_point if key in _SIZE_KEYS),
            settings,
            method,
            variant,
            starts,
        )

    def _name(self, variant: str, point: Changes, with_paths: bool = False) -> str:
        """`with_paths` gives the folder in which a study finds its runs, and must not change."""
        values = [
            f"{key.rpartition('.')[2]}={point[key]}"
            if with_paths or sharing.shared(key, point[key]) == point[key]
            else self._label(key, point[key])
            for key in self._grid
            if key in point
        ]
        return _joined(variant, values) or BASE

    def _label(self, key: str, value: Any) -> str:
        if key == "data.shots":
            return f"{value}-shot" if value else "all"
        if key == "data.fraction":
            return f"{100 * float(value):g}%"
        return f"{key.rpartition('.')[2]}={self._short[key][self._grid[key].index(value)]}"

    def _resolve(self, name: str, shared: Changes, own: Changes) -> tuple[Settings, Method | None]:
        if "seed" in shared | own:
            raise UserError("give seeds in the list `seeds`, not as a setting.")
        inherited = read_keys(self._beside((shared | own)["config"])) | self._located(shared)
        changes = self._located(own)
        before, after = _method_keys(inherited), _method_keys(inherited | changes)
        names = _spellings(after)
        changes = {names.get(key, key): value for key, value in changes.items()}
        settings = make_settings(dict(_carried_over(inherited, before, after)) | changes)
        latest = own if own.keys() & _TRAIN_KEYS else shared
        if latest.get("data.name") and settings.data.path and not latest.get("data.path"):
            raise UserError(
                f"{name} sets data.name, but data.path is {settings.data.path} and hides it. Set "
                f'data.path = "{settings.data.name}" instead.'
            )
        return resolve_method(settings)

    def _located(self, changes: Changes) -> Changes:
        """As config keys, with each method file looked for beside the study's."""
        keys = {key: value for key, value in changes.items() if key != "config"}
        if "method.path" in keys:
            listed = listed_paths(self._beside(check_value("method.path", keys["method.path"])))
            keys["method.path"] = ",".join(map(self._beside, listed))
        return keys

    def _beside(self, name: object) -> str:
        """The file of that name beside the study's, if there is one."""
        near = self._path.parent / str(name)
        return str(near if os.path.isfile(near) else name)  # noqa: PTH113, for a long list


def _method_keys(config: Changes) -> dict[str, Key]:
    paths = listed_paths(config.get("method.path", ""))
    return read_method(*paths).keys if paths else {}


def _spellings(keys: Mapping[str, Key]) -> dict[str, str]:
    """A study may name a key after its file, whether or not this row's files share the name."""
    short = {f"method.{key.name}": f"method.{key.name}" for key in keys.values()}
    return {f"method.{key.long_name}": name for name, key in keys.items()} | short


def _carried_over(
    config: Changes, before: Mapping[str, Key], after: Mapping[str, Key]
) -> Iterator[tuple[str, Any]]:
    """To a variant with other method files. A key follows its file, and is dropped with it."""
    names = {(key.part.path.stem, key.name): name for name, key in after.items()}
    for name, value in config.items():
        if (key := before.get(name)) and (new := names.get((key.part.path.stem, key.name))):
            yield new, value
        elif name in after or not key:
            yield name, value


def data_title(data: DataSettings) -> str:
    """For data that the study gives no title. A local folder's name is not shown."""
    name = sharing.shared("data.path", data.path) or data.title
    return "data" if name == sharing.LOCAL else PurePath(name).name


def _source(settings: Settings) -> Changes:
    keys = flatten(asdict(settings))
    return {key: keys[key] for key in keys if key in SOURCE_KEYS or key.startswith(TESTS)}


def _joined(variant: str, values: list[str]) -> str:
    return " ".join(values if variant == BASE else [variant, *values])


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", name).strip("._").lower()


def _shortened(values: Sequence[str], are_lists: bool = False) -> list[str]:
    """Of each path or Hub id, the shortest ending that no other has."""
    lists = [list(map(str, listed_paths(value))) if are_lists else [value] for value in values]
    paths = {each for listed in lists for each in listed}

    def ending(value: str, length: int) -> str:
        return "/".join(PurePath(value).parts[-length:]) or value

    def shortest(value: str) -> str:
        for length in range(1, len(PurePath(value).parts)):
            if endings(length)[ending(value, length)] == 1:
                return ending(value, length)
        return value

    endings = cache(lambda length: Counter(ending(value, length) for value in paths))
    return [",".join(map(shortest, listed)) for listed in lists]


def _below_common_folder(values: Sequence[str]) -> list[str]:
    """These give the folders in which a study finds its runs, so they must not change."""
    names = [PurePath(value).name or value for value in values]
    if len(set(names)) == len(set(values)):
        return names
    parts = [value.split("/") for value in values]
    common = next(i for i in itertools.count() if len({tuple(each[: i + 1]) for each in parts}) > 1)
    return ["/".join(each[common:]) or each[-1] for each in parts]
