"""Several hosts. The first, the lead, alone reads and writes the run folder."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Shaped

from icsl_jax.config.keys import Settings
from icsl_jax.data.examples import Examples
from icsl_jax.errors import UserError
from icsl_jax.storage import identity, provenance

Tree = TypeVar("Tree")
Item = TypeVar("Item")


def is_lead() -> bool:
    return jax.process_index() == 0


def from_lead(tree: Tree) -> Tree:
    """The lead's arrays, on every host."""
    if jax.process_count() == 1:
        return tree
    return jax.tree.map(multihost_utils.broadcast_one_to_all, tree)  # type: ignore[no-any-return]


def json_from_lead(read: Callable[[], Any]) -> Any:
    """What `read` gives on the lead, on every host."""
    if jax.process_count() == 1:
        return read()
    content = np.frombuffer(json.dumps(read() if is_lead() else None).encode(), np.uint8)
    size = int(from_lead(np.int32(len(content))))
    return json.loads(from_lead(np.resize(content, size)).astype(np.uint8).tobytes())


def own_shard(items: Sequence[Item]) -> Sequence[Item]:
    host, count = jax.process_index(), jax.process_count()
    return items[len(items) * host // count : len(items) * (host + 1) // count]


def gather_examples(shard: Examples) -> Examples:
    """Every host's shard, in order, on every host."""
    if jax.process_count() == 1:
        return shard
    return Examples(*jax.tree.map(_concatenate, [getattr(shard, f.name) for f in fields(shard)]))


def _concatenate(shard: Shaped[np.ndarray, "shard ..."]) -> Shaped[np.ndarray, "all ..."]:
    sizes = multihost_utils.process_allgather(np.int32(len(shard)))
    padded = np.resize(shard, (sizes.max(), *shard.shape[1:]))
    shards = multihost_utils.process_allgather(padded)
    return np.concatenate([each[:size] for each, size in zip(shards, sizes, strict=True)])


def check_agreement(settings: Settings, hashes: Mapping[str, str]) -> None:
    if jax.process_count() > 1:
        code = {"source": provenance.source(), "accumulation": str(settings.train.accumulation)}
        fingerprint = identity.fingerprint(settings, {**hashes, **code})
        fingerprints = multihost_utils.process_allgather(
            np.frombuffer(fingerprint.encode(), np.uint8)
        )
        if (fingerprints != fingerprints[:1]).any():
            raise UserError(
                "The hosts differ in their config, data, encoder or code. Give each the same "
                "command and files."
            )


def wait_for_all() -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("finished")
