"""Writes that leave either the old file or the whole new one."""

import ctypes
import errno
import json
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from icsl_jax.errors import UserError, printable_json
from icsl_jax.system.scratch import scratch_folder, swap_contents

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write a file or folder at, which then takes the place of `path`.

    A symbolic link stays, and what it points to is replaced. Of several writers the last wins.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise UserError(f"{path} is a device or a pipe, not a file. Give another place.")
    is_fixed = target.is_dir() and (target.is_mount() or not os.access(target.parent, os.W_OK))
    with scratch_folder(target if is_fixed else target.parent) as scratch:
        partial = scratch / target.name
        yield partial
        _sync(partial)
        with suppress(OSError):  # There is no old one, or the file system has no permissions.
            # A folder that we could not write in could not be cleared up either.
            partial.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IRWXU * partial.is_dir())
        if not partial.is_dir():
            _replace_file(partial, target)
        elif is_fixed or not _replace_folder(partial, target):
            _replace_contents(partial, target)


def _sync(path: Path) -> None:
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
        _sync(new)
        swap_contents(new)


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
