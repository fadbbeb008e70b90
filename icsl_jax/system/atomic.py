"""Writes that leave either the old file or the whole new one.

A writer works in a hidden scratch folder, which is locked while it lives. The names inside say how
far it came, so anyone can finish or undo the work of one that was killed.
"""

import ctypes
import errno
import json
import os
import random
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from icsl_jax.errors import UserError, printable_json
from icsl_jax.system.write_errors import writing

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_PREFIX = ".icsl-partial-"
_LOCK, _NEW = "lock", "new"
_LEAVING, _LEFT, _SPENT = "leaving", "left", "spent"
"""The names that the folder of old files goes by, in turn."""
_LONGEST_PAUSE = 60
"""Seconds. A live writer needs far less to take its lock, or to move a few files."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write a file or folder at, which then takes the place of `path`.

    A symbolic link stays, and what it points to is replaced. Of several writers the last wins.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise UserError(f"{path} is a device or a pipe, not a file. Give another place.")
    is_fixed = target.is_dir() and (target.is_mount() or not os.access(target.parent, os.W_OK))
    with writing(path, _PREFIX), scratch_folder(target if is_fixed else target.parent) as scratch:
        partial = scratch / target.name
        yield partial
        sync(partial)
        with suppress(OSError):  # There is no old one, or the file system has no permissions.
            # A folder that we could not write in could not be cleared up either.
            partial.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IRWXU * partial.is_dir())
        if not partial.is_dir():
            _replace_file(partial, target)
        elif is_fixed or not _replace_folder(partial, target):
            _replace_contents(partial, target)


def sync(path: Path) -> None:
    """Wait until a file, or all in a folder, are on the disk."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())


def _replace_file(partial: Path, target: Path) -> None:
    try:
        partial.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        raise UserError(
            f"{target} is mounted as a single file, and cannot be replaced safely. Mount its "
            "folder instead, or give another place."
        ) from None


def _replace_folder(partial: Path, target: Path) -> bool:
    """Whether it could be done in one step, which a kill cannot cut in two."""
    try:
        partial.replace(target)
    except OSError:
        if not target.is_dir():
            raise
        return _exchange(partial, target)
    return True


def _exchange(a: Path, b: Path) -> bool:
    """Only Linux can, and not on NFS, for a mount point, or for a folder of a container's image."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return bool(rename and not rename(_AT_FDCWD, bytes(a), _AT_FDCWD, bytes(b), _RENAME_EXCHANGE))


def _replace_contents(partial: Path, target: Path) -> None:
    with scratch_folder(target) as new:
        for path in list(partial.iterdir()):
            shutil.move(path, new)  # A copy, if the target has turned out to be a bind mount.
        sync(new)
        _swap_contents(new)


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


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """An empty folder under `home` that nobody else touches, and that is deleted afterwards."""
    home.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(home)
    scratch = home / f"{_PREFIX}{secrets.token_hex(8)}"
    scratch.mkdir()
    with _holding(scratch):
        (scratch / _NEW).mkdir()
        yield scratch / _NEW


def contents(folder: Path) -> set[str]:
    """The names that replacing `folder` would delete, once any killed writer's work is settled."""
    if not folder.is_dir():
        return set()
    _clear_abandoned(folder)
    names = {path.name for path in folder.iterdir() if not path.name.startswith(_PREFIX)}
    return names - {"lost+found"} if folder.is_mount() else names


def _swap_contents(new: Path) -> None:
    """Put the files of a scratch folder in the place of those in its home.

    All the old leave before any new one comes, so the home never holds a mixture.
    """
    scratch, home = new.parent, new.parent.parent
    _wait_for_turn(scratch)
    for name in contents(home):
        (home / name).rename(scratch / _LEAVING / name)
    (scratch / _LEAVING).rename(scratch / _LEFT)
    _settle(scratch)


def _wait_for_turn(scratch: Path) -> None:
    """Claim the home, and step back if another has. A shared lock file would stay as litter."""
    home, deadline = scratch.parent, time.monotonic() + _LONGEST_PAUSE
    while time.monotonic() < deadline:
        (scratch / _LEAVING).mkdir()
        others = (other for other in _scratches(home) if other != scratch)
        if not any((other / state).exists() for other in others for state in (_LEAVING, _LEFT)):
            return
        (scratch / _LEAVING).rmdir()
        time.sleep(random.uniform(0, 0.05))
        _clear_abandoned(home)
    raise UserError(f"Another command is writing {home}. Wait for it, or give another place.")


def _settle(scratch: Path) -> None:
    """Bring the old files back if not all of them have left, and otherwise bring the new in."""
    for state, source in ((_LEAVING, _LEAVING), (_LEFT, _NEW)):
        if (scratch / state).exists() and not (scratch / source).is_symlink():
            for path in list((scratch / source).iterdir()):
                if not (scratch.parent / path.name).exists():
                    path.rename(scratch.parent / path.name)
            (scratch / state).rename(scratch / _SPENT)


@contextmanager
def _holding(scratch: Path) -> Iterator[None]:
    """Lock it, and in the end delete it, unless it has files that could not be put in place."""
    lock = FileLock(scratch / _LOCK)
    lock.acquire(blocking=False)
    try:
        yield
    finally:
        try:
            _settle(scratch)
        finally:
            lock.release()
        shutil.rmtree(scratch, ignore_errors=True)


def _clear_abandoned(home: Path) -> None:
    for scratch in _scratches(home):
        with suppress(OSError):  # Its writer is alive, or has just finished, or is another user.
            # Until it has its folder for new files, a writer may not have taken its lock yet.
            if (scratch / _NEW).exists() or time.time() - scratch.stat().st_mtime > _LONGEST_PAUSE:
                with _holding(scratch):
                    pass


def _scratches(home: Path) -> list[Path]:
    return [path for path in home.glob(f"{_PREFIX}*") if not path.is_symlink()]
