"""Hides PyTorch from the commands that tests start, since users need not have it."""

import os
from importlib.machinery import PathFinder

_find_spec = PathFinder.find_spec
_HIDDEN = {"torch", *os.environ.get("ALSO_HIDDEN", "").split()}


def _find_all_but_torch(name, path=None, target=None):
    return None if name in _HIDDEN else _find_spec(name, path, target)


PathFinder.find_spec = _find_all_but_torch
