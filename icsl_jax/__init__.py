"""Joint intent classification and slot filling with BERT, in JAX and Flax.

The names in `__all__` are the public interface. Each imports what it needs when first used, so
that importing the package is instant and does not start JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from icsl_jax.data.record import Slot, Utterance
from icsl_jax.errors import UserError

if TYPE_CHECKING:
    from icsl_jax.config.files import default_config, load_config
    from icsl_jax.data.formats import read
    from icsl_jax.inference.loading import load
    from icsl_jax.training.train import train

__version__ = "0.1.0"
__all__ = [
    "Slot",
    "UserError",
    "Utterance",
    "default_config",
    "load",
    "load_config",
    "read",
    "train",
]

_HOMES = {
    "default_config": "config.files",
    "load_config": "config.files",
    "read": "data.formats",
    "load": "inference.loading",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
