"""The files and folders that a method's keys name, which decide its results as its code does."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from icsl_jax.errors import UserError
from icsl_jax.system.checksums import files_sha256

MOST_FILES = 10_000
IMPORTED = "method imports "
"""Among a run's hashes, it comes before the path of each file that lies with the code."""


class Input(NamedTuple):
    name: str
    """Among a run's hashes: the key that names it, or else its path beside the code."""
    path: Path
    sha256: str
    place: str
    """Of its copy, among the method's files."""

    @classmethod
    def of(cls, name: str, path: Path, place: str) -> "Input":
        return cls(name, path, _sha256(name, path), place)

    @property
    def group(self) -> str:
        """The files that one key lists are of no use apart."""
        return self.name if self.name.startswith(IMPORTED) else self.name.split()[0]

    def copy_into(self, copies: Path) -> None:
        target = copies / self.place
        (target if self.path.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
        for file in _files(self.name, self.path):
            copy = target / file.relative_to(self.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        if _sha256(self.name, target) != self.sha256:
            raise UserError(f"{self.path} changed while it was read. Try again.")


def find_inputs(key: str, value: object, beside: Path) -> Iterator[Input]:
    """What a key names. Its value may also list several paths, with commas between."""
    paths = find_paths(key, value, beside)
    if len({_sha256(key, path) for path in paths}) > 1:
        raise UserError(f"{key} could mean {paths[0]} or {paths[1]}. Give the whole path.")
    if paths:
        yield Input.of(key, paths[0], f"{key}/{paths[0].name}")
    elif isinstance(value, str) and "," in value:
        parts = [find_paths(key, part.strip(), beside) for part in value.split(",")]
        for number, (path, *_) in enumerate(parts if all(parts) else (), 1):
            yield Input.of(f"{key} ({number})", path, f"lists/{key}/{number}/{path.name}")


def find_paths(key: str, value: object, beside: Path) -> list[Path]:
    """What a value names, from the current folder or the home folder, and from the method's."""
    if not isinstance(value, str):
        return []
    # A word such as "data", or a separator such as "/", is a folder's name only by chance.
    means_folder, found = value and ("/" in value or re.search("dir|folder|path", key)), []
    with suppress(OSError, ValueError, RuntimeError):  # The text could not be a path.
        for path in (Path(value).expanduser(), beside / value):
            is_folder = path.is_dir() and not Path.cwd().is_relative_to(path.resolve())
            if path.is_file() or (means_folder and is_folder):
                found.append(Path(os.path.normpath(path.absolute())))
    return list(dict.fromkeys(found))


def copies_in(copies: Path) -> dict[str, str]:
    """The value that each key must have to name its copy, or its list of copies."""
    values = {path.parent.name: str(path.absolute()) for path in copies.glob("method.*/*")}
    for key in copies.glob("lists/method.*"):
        listed = sorted(key.glob("*/*"), key=lambda path: int(path.parent.name))
        values[key.name] = ",".join(str(path.absolute()) for path in listed)
    return values


def _files(key: str, path: Path) -> list[Path]:
    files = [path] if path.is_file() else sorted(islice(_visible_files(path), MOST_FILES + 1))
    if len(files) > MOST_FILES:
        raise UserError(
            f"{key} names the folder {path}, and a run keeps a copy of that. It has more than "
            f"{MOST_FILES:,} files, which is the limit. Name what the method reads."
        )
    return files


def _visible_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        yield from filter(Path.is_file, (Path(parent, name) for name in names if name[0] != "."))


def _sha256(key: str, path: Path) -> str:
    listed = []
    for file in _files(key, path):
        stat = file.stat()
        content = _file_sha256(file, (stat.st_ino, stat.st_size, stat.st_ctime_ns))
        listed.append((file.relative_to(path).as_posix(), content))
    return hashlib.sha256(ascii(listed).encode()).hexdigest()


@lru_cache(maxsize=MOST_FILES)
def _file_sha256(file: Path, stamp: object) -> str:
    """Every row of a study asks, and a table of vectors can be gigabytes."""
    return files_sha256([file])
