"""A method: the files of a researcher's own hooks, and their copies. See docs/extending.md.

The copy of one file is `method.py`, with its modules in `method_files/imports/`. Of several,
`method.py` lists the hashes, and file N lies with its `imports/` in `method_files/N/`.
"""

import hashlib
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from icsl_jax.config.keys import Settings
from icsl_jax.config.method_hooks import declared_keys, find_part, form_of
from icsl_jax.config.method_imports import PACKAGE, Code, SourceFile
from icsl_jax.config.method_inputs import IMPORTED, Input, copies_in, find_inputs
from icsl_jax.config.method_patches import Patch, Snapshot
from icsl_jax.config.settings import convert, flatten, is_method_key, make_settings
from icsl_jax.errors import UserError, describe_failure, suggest
from icsl_jax.part import Part
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
METHOD, METHOD_FILES = "method.py", "method_files"
_IMPORTS = "imports"
_SEVERAL = "# This method's files are in method_files/1/, 2/ and so on. Their SHA-256 hashes are:\n"
"""It is part of a run's hash, and must not change."""
_already_run: dict[tuple[tuple[Path, ...], tuple[Input, ...]], "Method"] = {}
"""JAX keeps what it has compiled for as long as the hooks are the same objects."""


class Key(NamedTuple):
    part: Part
    name: str
    """As its file declares it."""
    default: Any

    @property
    def long_name(self) -> str:
        return re.sub(r"\W", "_", f"{self.part.path.stem}_{self.name}")


@dataclass(frozen=True, eq=False)
class Method:
    parts: tuple[Part, ...]
    code: tuple[Code, ...] = ()
    """The very bytes that each ran, so that an edit made since cannot reach a hash or a copy."""
    inputs: tuple[Input, ...] = ()
    doubts: tuple[str, ...] = ()
    """Of functions with a hook's name that are taken for helpers, but may be meant as hooks."""
    patches: tuple[Patch, ...] = ()
    """What it changed in this package as it was run."""

    @property
    def hooks(self) -> set[str]:
        return {name for part in self.parts for name in part.hooks}

    @cached_property
    def keys(self) -> dict[str, Key]:
        """By their names in the config."""
        keys: dict[str, Key] = {}
        for part in self.parts:
            for name, default in declared_keys(part).items():
                if (key := f"method.{part.renamed.get(name, name)}") in keys or not is_method_key(
                    key
                ):
                    raise self.mistake(
                        f"the key {name} of {part.path} cannot be called {key}, and another file "
                        "has its name. Rename the key or the file."
                    )
                keys[key] = Key(part, name, default)
        return keys

    @property
    def sha256(self) -> str:
        """Of the `method.py` in its copy."""
        return _sha256(self._source)

    @property
    def _source(self) -> bytes:
        first, *others = contents = [code.file.content for code in self.code]
        listed = "".join(f"# {_sha256(content)}\n" for content in contents)
        return (_SEVERAL + listed).encode() if others else first

    def _folders(self) -> Iterator[tuple[str, Code]]:
        """Each file with its place in `method_files/`."""
        for number, code in enumerate(self.code, 1):
            yield f"{number}/" if self.code[1:] else "", code

    def _copies(self) -> Iterator[tuple[str, bytes]]:
        """The code in `method_files/`."""
        for folder, code in self._folders():
            if folder:
                yield f"{folder}{code.file.path.stem}.py", code.file.content
            for name, source in code.modules.items():
                yield f"{folder}{_IMPORTS}/{name}", source.content

    def hashes(self) -> dict[str, str]:
        """Of the files, of each that they import, and of each that they read."""
        imported = {
            IMPORTED + folder + name: _sha256(source.content)
            for folder, code in self._folders()
            for name, source in sorted(code.modules.items())
        }
        return {"method": self.sha256} | imported | {each.name: each.sha256 for each in self.inputs}

    def find_inputs(self, values: Mapping[str, Any]) -> tuple[Input, ...]:
        """The files, as they are now, that these keys name or that its code reads beside itself."""
        found: list[Input] = []
        for key, value in sorted(values.items()):
            # A model of one file need not have what its get_config reads.
            path = (self.keys[key].part if self.parts[1:] else self.parts[0]).path
            found += find_inputs(key, value, path.parent)
        for folder, code in self._folders():
            for name, path in dict(code.files_beside()).items():
                found.append(Input.of(IMPORTED + folder + name, path, f"{folder}{_IMPORTS}/{name}"))
        return tuple(found)

    def vouches_for(self, folder: Path) -> bool:
        """Whether the copy of a method in this folder has no code but this method's."""
        own = {i.place: i.path.read_bytes() for i in self.inputs if i.path.suffix == ".py"}
        copies = {
            folder / METHOD_FILES / name: code for name, code in [*own.items(), *self._copies()]
        }
        copies[folder / METHOD] = self._source
        there = [
            folder / METHOD,
            *(p for each in _code_folders(folder) for p in each.rglob("*.py")),
        ]
        return all(path.read_bytes() == copies.get(path) for path in there if path.is_file())

    def write_copy(self, folder: Path, names: Collection[str] | None = None) -> None:
        """With what it imports, and its inputs: all of them, or those of these `names`."""
        inputs = [each for each in self.inputs if names is None or each.name in names]
        atomic.write_bytes(folder / METHOD, self._source)
        if (code := dict(self._copies())) or inputs:
            with atomic.replacing(folder / METHOD_FILES) as copies:
                for name, content in code.items():
                    (copies / name).parent.mkdir(parents=True, exist_ok=True)
                    (copies / name).write_bytes(content)
                for each in inputs:
                    each.copy_into(copies)

    def check_has_no_doubt(self) -> None:
        """For a new run, whose scores would pass for those of a hook that was never called."""
        if self.doubts:
            raise UserError(self.doubts[0])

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
        return UserError(f"{', '.join(str(part.path) for part in self.parts)}: {message}")


def listed_paths(value: str) -> list[Path]:
    """Those in `method.path`. A file's own path may have a comma."""
    names = [value] if os.path.isfile(value) else map(str.strip, value.split(","))  # noqa: PTH113
    return [Path(name) for name in names if name]


def resolve_method(settings: Settings, copy: Path | None = None) -> tuple[Settings, Method | None]:
    """The settings with the method's own keys checked and filled in, and the method if any.

    A run's `copy` is read in place of `method.path`, with the copies beside it.
    """
    if not settings.method.path:
        return settings, None
    paths = [copy] if copy else listed_paths(settings.method.path) or [Path(settings.method.path)]
    method, values = read_method(*paths), flatten(asdict(settings))
    defaults = {key: each.default for key, each in method.keys.items()}
    for key in filter(is_method_key, values):
        if key not in defaults:
            hint = suggest(key, list(defaults)) if defaults else "Declare it in get_config()."
            if meant := [k for k, each in method.keys.items() if key == f"method.{each.name}"]:
                hint = f"Several files declare it, so set {' or '.join(meant)}."
            raise method.mistake(f"there is no config key {key}. {hint}")
        try:
            values[key] = convert(key, values[key], type(defaults[key]))
        except UserError as error:
            raise method.keys[key].part.mistake(
                f"{error} A key has the type of its default, which is {defaults[key]!r}."
            ) from None
    values = defaults | values
    named = copied_inputs(copy) if copy else {key: values[key] for key in defaults}
    # With other inputs the files run anew, since they or JAX may remember what they have read.
    return make_settings(values), read_method(*paths, inputs=method.find_inputs(named))


def read_copy(copy: Path, settings: Mapping[str, Any]) -> tuple[Method, Settings]:
    """A model's copy of a method, and these settings with their keys naming its copies."""
    named = copied_inputs(copy)
    method = read_method(copy, inputs=read_method(copy).find_inputs(named))
    return method, make_settings(flatten(settings) | named)


def copied_inputs(copy: Path) -> dict[str, str]:
    """The keys whose files lie with this copy of a method, and the values that name them there."""
    return copies_in(copy.with_name(METHOD_FILES))


def list_code(copy: Path) -> str:
    """What a person must read before trusting this copy of a method."""
    return " and ".join(map(str, [copy, *_code_folders(copy.parent)]))


def read_method(*paths: Path, inputs: tuple[Input, ...] = ()) -> Method:
    files = [file for path in paths for file in _files_of(path)]
    key = tuple(path.absolute() for path, _ in files), inputs
    if key not in _already_run or not all(map(Code.is_unedited, _already_run[key].code)):
        _already_run[key] = _run(files, inputs)
    return _already_run[key]


def forget_methods() -> bool:
    """Make each file run anew when it is next read. Says whether any had been."""
    had_run = bool(_already_run)
    _already_run.clear()
    for name in [name for name in sys.modules if name.startswith(PACKAGE)]:
        del sys.modules[name]
    return had_run


def _code_folders(folder: Path) -> list[Path]:
    """In a copy: the one file's `imports/`, or a folder for each of several."""
    found = [each for each in folder.glob(f"{METHOD_FILES}/*/") if each.name.isdecimal()]
    found.sort(key=lambda each: int(each.name))
    return [*folder.glob(f"{METHOD_FILES}/{_IMPORTS}/"), *found]


def _files_of(path: Path) -> list[tuple[Path, Path]]:
    """A file, or all that a copy stands for, each with the folder of its modules."""
    if not path.is_file():
        raise UserError(f"method.path: the file {path} does not exist. Give a Python file.")
    folders = _code_folders(path.parent) if path.name == METHOD else []
    if folders and path.read_bytes().startswith(_SEVERAL.encode()):
        return [(file, each / _IMPORTS) for each in folders for file in each.glob("*.py")]
    return [(path, folders[0] if folders else path.resolve().parent)]


def _run(files: Sequence[tuple[Path, Path]], inputs: tuple[Input, ...]) -> Method:
    parts, codes, doubts, snapshot = list[Part](), list[Code](), [], Snapshot()
    for path, folder in files:
        if any(path.samefile(part.path) for part in parts):
            raise UserError(f"method.path names {path} twice. Give each file once.")
        try:
            codes.append(Code(SourceFile(path.absolute(), path.read_bytes()), folder, snapshot))
        except Exception as error:
            raise UserError(f"{path}: {describe_failure(error, path.absolute())}") from error
        part, doubtful = find_part(path, codes[-1])
        parts.append(part)
        for name in doubtful:  # Runs and models that are stored go on as they were trained.
            logger.warning("%s uses its own %s, which is therefore no hook.", path, name)
            doubts.append(
                f"{path}: its {name} may be a hook or a helper. For a hook, define "
                f"{form_of(name)}, and call it from no other. For a helper, give it another name."
            )
    named = tuple(_with_renamed_keys(parts) if parts[1:] else parts)
    return Method(named, tuple(codes), inputs, tuple(doubts), snapshot.patches())


def _with_renamed_keys(parts: Sequence[Part]) -> Iterator[Part]:
    keys = [Key(part, *each) for part in parts for each in declared_keys(part).items()]
    counts = Counter(key.name for key in keys)
    for part in parts:
        shared = (key for key in keys if key.part is part and counts[key.name] > 1)
        yield replace(part, renamed={key.name: key.long_name for key in shared})


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
