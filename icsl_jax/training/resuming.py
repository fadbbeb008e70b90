"""What a run's checkpoints fix about its set-up, since other code may make other examples."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from icsl_jax.errors import UserError
from icsl_jax.model.spec import WORD_EMBEDDINGS, Params
from icsl_jax.storage import identity, model_folder
from icsl_jax.storage.checkpoints import Arrays, BestWeights, Checkpoints, Embeddings, latest_step
from icsl_jax.system.atomic import contents
from icsl_jax.training import hosts
from icsl_jax.training.resolve import ResolvedConfig


class SoFar(NamedTuple):
    ids: list[int]
    """Those whose embeddings have been trained. They stay among the trained ones."""
    step: int = 0
    first_epoch_end: int = 0

    def steps_per_epoch(self, planned: int) -> int:
        """The log's, or else enough that the first epoch has yet to end."""
        return self.first_epoch_end or max(planned, self.step + 1)


def read_so_far(config: ResolvedConfig, hashes: Mapping[str, str], params: Params) -> SoFar:
    """`params` are the first ones, with the whole table of embeddings. Every host calls this."""
    folder, table = config.folder, params[WORD_EMBEDDINGS]
    embeddings = Embeddings(np.arange(len(table)), table)
    best = BestWeights(folder.checkpoints, embeddings)

    def ids_in(stored: Arrays) -> list[int]:
        try:
            return embeddings.stored_ids(stored, folder.path).tolist()
        except UserError:  # Restoring tries again, among only the tokens that train has now.
            return []

    def read() -> SoFar:
        if not contents(folder.checkpoints):
            return SoFar([])
        with folder.locked():
            identity.check_belongs_to(folder, config.stored_settings, hashes)
            if metrics := folder.read_metrics():
                if model_folder.is_whole(folder.model):
                    return SoFar([])
                return SoFar(ids_in(best.read(metrics["train"]["best_epoch"])[0]))
            if not (step := latest_step(folder.checkpoints)):
                return SoFar([])
            stored = Checkpoints(folder.checkpoints, embeddings).read(step)
            # The checkpoint after the last step has no weights of its own.
            has_state = any(name.startswith("state.") for name in stored)
            weights = stored if has_state else best.read(int(stored["best_epoch"]))[0]
        log = map(json.loads, stored["log"].tobytes().splitlines())
        end = next((record["last_step"] for record in log if "last_step" in record), 0)
        if "stopped" in stored and end == step:  # That epoch may have been cut short.
            step, end = step - 1, 0
        return SoFar(ids_in(weights), step, end)

    return SoFar(*hosts.json_from_lead(read))
