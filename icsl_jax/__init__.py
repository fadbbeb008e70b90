"""Joint intent classification and slot filling with BERT, in JAX and Flax.

The names in `__all__` are the public interface. Each imports what it needs when first used, so
that importing the package is instant and does not start JAX.
"""

from importlib import import_module

TYPE_CHECKING = False  # Even `typing` takes long enough for a Ctrl-C to land in it.
if TYPE_CHECKING:
    from typing import Any

    from icsl_jax.config.files import default_config, load_config
    from icsl_jax.data.record import Slot, Utterance
    from icsl_jax.data.sources import read
    from icsl_jax.errors import UserError
    from icsl_jax.export.calibrated import calibrate
    from icsl_jax.inference.loading import load
    from icsl_jax.metrics.evaluation import evaluate, score
    from icsl_jax.study.comparison import compare
    from icsl_jax.study.run import run_study
    from icsl_jax.training.train import train

__version__ = "0.3.0"
__all__ = [
    "Slot",
    "UserError",
    "Utterance",
    "calibrate",
    "compare",
    "default_config",
    "evaluate",
    "load",
    "load_config",
    "read",
    "run_study",
    "score",
    "train",
]

_HOMES = {
    "Slot": "data.record",
    "Utterance": "data.record",
    "UserError": "errors",
    "default_config": "config.files",
    "load_config": "config.files",
    "read": "data.sources",
    "load": "inference.loading",
    "train": "training.train",
    "evaluate": "metrics.evaluation",
    "score": "metrics.evaluation",
    "calibrate": "export.calibrated",
    "compare": "study.comparison",
    "run_study": "study.run",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})  # For a notebook's completion.


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
