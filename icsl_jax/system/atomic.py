"""Writes that leave either the old file or the whole new one, made in a hidden scratch folder."""

import errno
import filecmp
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from icsl_jax.errors import UserError, printable_json
from icsl_jax.system.write_errors import WriteError, writing

_PREFIX = ".icsl-partial-"


@contextmanager
def replacing(path: Path, last: str = "") -> Iterator[Path]:
    """Give a path to write a file or folder at, which then takes the place of `path`.

    A symbolic link stays, and what it points to is replaced. A folder that is there may be a mount
    point, so it stays too, and its files are replaced. Meanwhile it lacks the file `last`.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise UserError(f"{path} is a device or a pipe, not a file. Give another place.")
    is_folder = target.is_dir()
    home = target if is_folder else target.parent
    with writing(path, _PREFIX), _scratch_folder(home) as scratch:
        if is_folder and len(list(home.glob(f"{_PREFIX}*/new"))) > 1:
            raise UserError(f"Another command is writing {path}. Wait, or give another place.")
        partial = scratch / target.name
        yield partial
        sync(partial)
        if not is_folder:
            with suppress(OSError):  # There is no old one, or the file system has no permissions.
                shutil.copymode(target, partial)
            partial.replace(target)
        elif partial.is_dir():
            _replace_contents(partial, target, last)
        else:
            raise WriteError(path, errno.EISDIR)


def _replace_contents(new: Path, old: Path, last: str) -> None:
    """The old files go and then the new ones come, so a kill leaves a part of just one version.

    What does not change stays. Nor is the first name that changes ever missing: a manifest sorts
    first, and must vouch for the files that stay.
    """
    changed = sorted(_differing(new, old) - {last}) + ([last] if last else [])
    for name in reversed(changed):
        if name != changed[0] or not (new / name).is_file():
            remove(old / name)
    for name in filter(contents(new).__contains__, changed):
        (new / name).replace(old / name)


def _differing(new: Path, old: Path) -> set[str]:
    def is_same(a: Path, b: Path) -> bool:
        if a.is_dir() and b.is_dir():
            return not _differing(a, b)
        return a.is_file() and b.is_file() and filecmp.cmp(a, b, shallow=False)

    return {name for name in contents(new) | contents(old) if not is_same(new / name, old / name)}


def sync(path: Path) -> None:
    """Wait until a file, or all in a folder, are on the disk."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_text(path, json_text(content))


def json_text(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def write_json_lines(path: Path, records: Iterable[Any]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        stream.writelines(json_line(record) + "\n" for record in records)


def json_line(record: Any) -> str:
    """One line of JSON that stays one line for readers that also break at Unicode separators."""
    return printable_json(json.dumps(record, ensure_ascii=False, allow_nan=False))


def remove(path: Path) -> None:
    """Of a symbolic link, only the link goes."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def contents(folder: Path) -> set[str]:
    """The names that replacing `folder` would delete."""
    if not folder.is_dir():
        return set()
    _clear_abandoned(folder)
    names = {path.name for path in folder.iterdir() if not path.name.startswith(_PREFIX)}
    return names - {"lost+found"}


@contextmanager
def _scratch_folder(home: Path) -> Iterator[Path]:
    """It is locked while its writer lives, and `new` shows that the lock has been taken."""
    home.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(home)
    with (
        TemporaryDirectory(prefix=_PREFIX, dir=home, ignore_cleanup_errors=True) as scratch,
        FileLock(Path(scratch, "lock")),
    ):
        Path(scratch, "new").mkdir()
        yield Path(scratch, "new")


def _clear_abandoned(home: Path) -> None:
    for scratch in [new.parent for new in home.glob(f"{_PREFIX}*/new")]:
        if not scratch.is_symlink():
            with suppress(OSError):  # Its writer is alive, or it is another user's.
                FileLock(scratch / "lock").acquire(blocking=False).lock.release()
                shutil.rmtree(scratch)
