"""Hides PyTorch from the commands that tests start, since users need not have it."""

from importlib.machinery import PathFinder

_find_spec = PathFinder.find_spec


def _find_all_but_torch(name, path=None, target=None):
    return None if name == "torch" else _find_spec(name, path, target)


PathFinder.find_spec = _find_all_but_torch
