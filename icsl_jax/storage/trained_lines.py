"""Which lines a model has trained on, so that a later stage holds none of them out as dev.

Each stage has an array of bits, in which each of its lines sets one. One text in 64 finds its bit
set by chance, so the file can rule a text out, and cannot prove or reveal one.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, UInt64

from icsl_jax.data.near_copies import text_hash
from icsl_jax.data.record import Utterance
from icsl_jax.data.sources import read
from icsl_jax.storage import model_folder
from icsl_jax.storage.model_folder import TRAINED_LINES
from icsl_jax.storage.run_folder import RunFolder

_BITS_PER_LINE = 64


def record_lines(lines: Sequence[Utterance], earlier: Path | None) -> dict[str, np.ndarray]:
    """Empty if the `earlier` model has no record, since a part would pass for the whole."""
    stages = _stages(earlier) if earlier else {}
    if earlier and not stages:
        return {}
    bits = np.zeros(_BITS_PER_LINE * max(1, len(lines)), bool)
    bits[_hashes(lines) % np.uint64(len(bits))] = True
    return stages | {f"stage_{len(stages) + 1}": np.packbits(bits)}


def may_have_learnt(model: Path, lines: Sequence[Utterance]) -> Bool[np.ndarray, " lines"]:
    """A model with no record may have learnt any line with its labels, bar its own run's dev."""
    hashes = _hashes(lines)
    if stages := _stages(model):
        found = (np.unpackbits(bits)[hashes % np.uint64(8 * len(bits))] for bits in stages.values())
        return np.asarray(np.any(list(found), axis=0))
    labels, run = model_folder.read_spec(model).labels, RunFolder(model.resolve().parent)
    is_known = np.array([not labels.unknown([line]) for line in lines], bool)
    dev = run.records("dev")[0]
    if model.resolve() == run.model and run.exists() and dev.is_file():
        config = run.read_config()
        if not config["model"]["start_from"] or config["learnt_before"]:
            is_known &= ~np.isin(hashes, _hashes(read(dev)))
    return is_known


def _stages(model: Path) -> dict[str, np.ndarray]:
    has_record = (model / TRAINED_LINES).is_file()
    return model_folder.read_arrays(model, TRAINED_LINES) if has_record else {}


def _hashes(lines: Sequence[Utterance]) -> UInt64[np.ndarray, " lines"]:
    return np.fromiter((text_hash(line.text) for line in lines), np.uint64, len(lines))
