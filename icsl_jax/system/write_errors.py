"""A write that fails, told by the path that the user knows and not by a scratch file's."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from icsl_jax.errors import UserError

NO_ROOM = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "your disk quota is used up",
    errno.EFBIG: "the disk is full, or limits the size of a file",
}
_CAUSES = NO_ROOM | {errno.EBUSY: "it is busy, or is mounted as a single file without its folder"}


class WriteError(UserError, OSError):
    def __init__(self, path: Path | str, number: int) -> None:
        fix = "Free some disk space, and repeat the command" if number in NO_ROOM else ""
        cause = _CAUSES.get(number, os.strerror(number).lower())
        super().__init__(f"{path} could not be written: {cause}. {fix or 'Give another place'}.")
        self.errno = number


@contextmanager
def writing(path: Path, scratch_prefix: str | None = None) -> Iterator[None]:
    """Of nested writes, the outermost names the path. Errors in other files pass as they are."""
    try:
        yield
    except OSError as error:
        is_scratch = scratch_prefix and scratch_prefix in str(error.filename)
        is_ours = is_scratch or isinstance(error, WriteError) or error.errno in NO_ROOM
        if error.errno is None or not is_ours:
            raise
        raise WriteError(path, error.errno) from None


def no_room_in(error: Exception) -> int | None:
    """The code for a full disk, from a library that gives only the system's words for it."""
    return next((number for number in NO_ROOM if os.strerror(number) in str(error)), None)
