"""`icsl distil`."""

import argparse
from typing import Any

from icsl_jax.cli import train
from icsl_jax.config.settings import SOURCE_KEYS, TESTS, flatten
from icsl_jax.data import sources
from icsl_jax.errors import UserError
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import find_models

# How its tokenizer was set up is the teacher's own affair.
_NOT_INHERITED = ("data.lowercase", "data.special_tokens")
_OF_ITS_DATA = (*SOURCE_KEYS, TESTS, "data.shots", "data.fraction", "data.dev_share")


def run(options: argparse.Namespace) -> None:
    stored = model_folder.read_description(find_models(options.teacher)[0])["settings"]
    given = train.config_of(options)
    skipped = (*_NOT_INHERITED, *(_OF_ITS_DATA if options.data else ()))
    config: dict[str, Any] = {
        key: value
        for key, value in flatten(stored["data"], "data.").items()
        if not key.startswith(skipped)
    }
    config |= given | {"distil.teacher": options.teacher}
    if options.unlabelled:
        config["distil.unlabelled_path"] = options.unlabelled
    path = config["data.path"]
    if not options.data and not (sources.exists(path) if path else config["data.name"]):
        raise UserError(
            f"The teacher was trained on {path or 'data in memory'}, which is not here. Give that "
            f"data: icsl distil {options.teacher} DATA"
        )
    train.train(config, options)
