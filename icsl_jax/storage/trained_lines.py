"""Which lines a model has trained on, so that none passes for a test of it.

A model, which may be published, has an array of bits for each stage, in which each of its lines
sets one. One text in 64 finds its bit set by chance, so that file can rule a text out, and cannot
prove or reveal one. Its run folder has each line's whole hash too.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, UInt64
from safetensors.numpy import save

from icsl_jax.data.near_copies import text_hash
from icsl_jax.data.record import Utterance, plain
from icsl_jax.data.sources import read
from icsl_jax.errors import UserError
from icsl_jax.storage import model_folder
from icsl_jax.storage.model_folder import TRAINED_LINES
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder, run_of
from icsl_jax.system.checksums import DamagedFileError, read_tensors

_BITS_PER_LINE = 64
_BY_CHANCE = 1e-3
"""Bits are believed once chance would match that many lines less often than this."""
_EXACT = "exact"
Arrays = dict[str, np.ndarray]
Lines = Bool[np.ndarray, " lines"]


@dataclass(frozen=True)
class TrainedLines:
    """The whole hashes of the stages that have them, and the bits of the others."""

    arrays: Arrays

    @classmethod
    def of_model(cls, model: Path | None) -> "TrainedLines":
        if not (model and (run := run_of(model)) and has_exact_lines(run)):
            return cls(_stages(model) if model else {})
        try:
            return cls(read_tensors(run.gold / TRAINED_LINES))
        except DamagedFileError as error:
            raise UserError(f"In {run.gold}, {error}. Restore it, or delete it.") from None

    def followed_by(self, lines: Sequence[Utterance]) -> "TrainedLines":
        earlier = self.arrays.get(_EXACT, np.zeros(0, np.uint64))
        return TrainedLines(self.arrays | {_EXACT: np.union1d(earlier, _whole_hashes(lines))})

    def write(self, run: RunFolder) -> None:
        run.manifest.write({run.gold / TRAINED_LINES: save(self.arrays)}, ANOTHER_WORKDIR)

    def among(self, lines: Sequence[Utterance]) -> Lines:
        found = np.isin(_whole_hashes(lines), self.arrays.get(_EXACT, np.zeros(0, np.uint64)))
        if stages := [bits for name, bits in self.arrays.items() if name != _EXACT]:
            from scipy.special import bdtrc

            hashes, owners = np.unique(_hashes(lines), return_inverse=True)
            matches = _matches(stages, hashes)
            chance = 1 - np.prod([1 - np.unpackbits(bits).mean() for bits in stages])
            if matches.any() and bdtrc(matches.sum() - 1, len(hashes), chance) < _BY_CHANCE:
                found |= matches[owners]
        return found


def has_exact_lines(run: RunFolder) -> bool:
    return (run.gold / TRAINED_LINES).is_file()


def record_lines(lines: Sequence[Utterance], earlier: Path | None) -> Arrays:
    """A model's file. Empty if the `earlier` model has none, as a part would pass for the whole."""
    stages = _stages(earlier) if earlier else {}
    if earlier and not stages:
        return {}
    bits = np.zeros(_BITS_PER_LINE * max(1, len(lines)), bool)
    bits[_hashes(lines) % np.uint64(len(bits))] = True
    return stages | {f"stage_{len(stages) + 1}": np.packbits(bits)}


def may_have_learnt(model: Path, lines: Sequence[Utterance]) -> Lines:
    """A model with no record may have learnt any line with its labels, bar its own run's dev."""
    hashes = _hashes(lines)
    if stages := _stages(model):
        return _matches(list(stages.values()), hashes)
    labels, run = model_folder.read_spec(model).labels, run_of(model)
    is_known = np.array([not labels.unknown([line]) for line in lines], bool)
    if run and (dev := run.records("dev")[0]).is_file():
        config = run.read_config()
        if not config["model"]["start_from"] or config["learnt_before"]:
            is_known &= ~np.isin(hashes, _hashes(read(dev)))
    return is_known


def learnt_no_lines(model: Path) -> bool:
    stages = _stages(model).values()
    return bool(stages) and not any(bits.any() for bits in stages)


def _stages(model: Path) -> Arrays:
    has_record = (model / TRAINED_LINES).is_file()
    return model_folder.read_arrays(model, TRAINED_LINES) if has_record else {}


def _matches(stages: Sequence[np.ndarray], hashes: UInt64[np.ndarray, " lines"]) -> Lines:
    found = (np.unpackbits(bits)[hashes % np.uint64(8 * len(bits))] for bits in stages)
    return np.asarray(np.any(list(found), axis=0))


def _hashes(lines: Sequence[Utterance]) -> UInt64[np.ndarray, " lines"]:
    return np.fromiter((text_hash(line.text) for line in lines), np.uint64, len(lines))


def _whole_hashes(lines: Sequence[Utterance]) -> UInt64[np.ndarray, " lines"]:
    """Unlike the bits, they tell apart texts that differ in their punctuation."""
    texts = (plain(line.text).encode(errors="surrogatepass") for line in lines)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")
