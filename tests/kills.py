"""What a kill would leave on the disk, at each step of a write."""

import os
import shutil
import threading
from contextlib import contextmanager

import pytest


@contextmanager
def copies_at_each_step(folder, into):
    """A copy of the folder, which holds no lock, is what a kill at that moment would leave."""
    copies, copying = [], threading.Lock()

    def copying_first(step):
        def run(*arguments, **options):
            if copying.acquire(blocking=False):
                copies.append(shutil.copytree(folder, into / f"copy-{len(copies)}", symlinks=True))
                copying.release()
            return step(*arguments, **options)

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in ("mkdir", "rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        yield copies
