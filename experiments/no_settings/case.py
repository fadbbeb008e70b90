"""One row of the results: what is trained on, and what is measured of its model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from icsl_jax.inference.predictor import Predictor

FEW_SHOT = ("banking77", "clinc150", "hwu64")
Data = Mapping[str, Any] | str | Path


@dataclass(frozen=True)
class Case:
    name: str
    data: Callable[[int, Path], Data | None]
    """For a seed, with a folder for any file that it needs. Further keys go under `config`."""
    seeds: Sequence[int] = (0, 1, 2)
    config: Mapping[str, Any] = field(default_factory=dict)
    measure: Callable[[Predictor, int], dict[str, Any]] | None = None
