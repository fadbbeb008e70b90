"""One row of the results: what is trained on, and what is measured of its model."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from icsl_jax import Utterance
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


def with_labels(
    labels: dict[str, Any], train: list[Utterance], test: list[Utterance], folder: Path, **keys: Any
) -> Data:
    """With a labels file, which is written into `folder`."""
    (path := folder / "labels.json").write_text(json.dumps(labels))
    return {"train": train or None, "test": test, "config": {"data.labels": str(path), **keys}}
