"""What the hook `after_epoch` gives, as lines for the files that a run writes of it."""

import re

import numpy as np

from icsl_jax.inference.predictor import Predictor
from icsl_jax.recipe import Recipe, merged
from icsl_jax.system import atomic


def epoch_records(recipe: Recipe, model: Predictor, epoch: int) -> dict[str, str]:
    """JSON lines, by the name of their file."""
    found = []
    for hook in recipe.hooks("after_epoch"):
        lines = {}
        for name, records in merged([(hook, hook(model, epoch))], "lists of records").items():
            if not re.fullmatch(r"[a-z0-9_-]{1,50}", name):
                raise hook.mistake(
                    f"after_epoch cannot name a file {name!r:.60}. Use small letters, digits, "
                    "dashes and underscores, with no ending."
                )
            with hook.running():
                plain = ({k: _plain(v) for k, v in each.items()} for each in records)
                lines[name] = "".join(f"{atomic.json_line(each)}\n" for each in plain)
        found.append((hook, lines))
    return merged(found, "records")


def _plain(value: object) -> object:
    return np.asarray(value).tolist() if hasattr(value, "dtype") else value
