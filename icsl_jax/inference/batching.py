"""From utterances to batches in a few fixed shapes, and from the network's outputs back again."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any, Protocol

import numpy as np

from icsl_jax.data.alignment import Window
from icsl_jax.data.batch import Batch, Layout, assemble
from icsl_jax.data.examples import unlabelled_examples
from icsl_jax.data.packing import pack
from icsl_jax.data.record import Utterance
from icsl_jax.inference.decoding import LogProbs, NetworkOutput
from icsl_jax.model.spec import ModelSpec, Shapes
from icsl_jax.rejection.scope import Encoded

ROW_WIDTH = 64
"""Nearly all utterances fit a row of this many tokens. Longer ones get rows of `max_length`."""
_NARROWEST = 16
"""Of the rows that a runner which compiles is given for a text or two."""
Outputs = tuple[Any, ...]
"""The log-probabilities of intents and of tags, and then any vectors for each utterance.

For a method's decoder, the tags come in a tuple with the rest of what it reads.
"""
NetworkResult = tuple[Utterance, NetworkOutput | None]
"""An utterance with the network's output for it, or `None` if it has no words."""
ForwardResult = tuple[Utterance, LogProbs | None]
"""The same, with its best tags found."""


class Runner(Protocol):
    compiles: bool
    """Each new shape takes it seconds, so batches are padded to a few."""
    fewest_rows: int
    most_rows: int
    chunk_characters: int
    """How much text is packed together, which bounds the memory that prediction takes."""
    calls_at_once: int
    transitions: np.ndarray | None
    shapes: Shapes | None

    def __call__(self, batches: Iterable[Batch]) -> Iterator[Outputs]:
        """The first of the vectors are the mean states that a `Scope` reads."""

    def look_inside(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The logits of intents and of tags, and every layer's states."""


class Packed:
    """Windows, laid out in the calls of a runner."""

    def __init__(self, windows: Sequence[Window], spec: ModelSpec, runner: Runner) -> None:
        self._windows, self._examples = windows, unlabelled_examples(windows)
        self._calls = list(_calls(self._examples.lengths.tolist(), spec, runner))
        self._decoder = spec.decoder

    def batches(self) -> Iterator[Batch]:
        chosen = np.arange(len(self._windows))
        return (assemble(self._examples, chosen, *call) for call in self._calls)

    def by_window(self, outputs: Iterable[Outputs], words: Sequence[list[str]]) -> list[Outputs]:
        """From each batch's outputs: each window's, with the tags of its words alone.

        The log of its length comes before its vectors.
        """
        found = {}
        for (layout, _, _), (intents, tags, *vectors) in zip(self._calls, outputs, strict=True):
            for row, members in enumerate(layout.rows):
                column = 0
                for segment, member in enumerate(members):
                    window = self._windows[member]
                    columns = [column + first for first in window.first_pieces]
                    if self._decoder:
                        own = self._decoder(intents, tags, (row, segment, columns), words[member])
                    else:
                        own = intents[row, segment].copy(), tags[row, columns]
                    length = len(window.ids) - (window.context or 0)
                    rest = (each[row, segment].copy() for each in vectors)
                    found[member] = (*own, math.log(length), *rest)
                    column += len(window.ids)
        return [found[index] for index in range(len(self._windows))]


class Chunk:
    """Utterances, tokenized and packed. Training keeps dev's chunks from epoch to epoch."""

    def __init__(self, utterances: Sequence[Utterance], spec: ModelSpec, runner: Runner) -> None:
        self.utterances, self._kind = utterances, spec.labels.kind
        self._aligned = [spec.aligner.align(utterance) for utterance in utterances]
        windows = [window for each in self._aligned for window in each.windows]
        self.packed, self._words = Packed(windows, spec, runner), list[list[str]]()
        if spec.decoder:
            for utterance, aligned in zip(utterances, self._aligned, strict=True):
                self._words += aligned.words_by_window(utterance.text)

    def results(self, outputs: Iterable[Outputs], spec: ModelSpec) -> Iterator[NetworkResult]:
        found = self.by_utterance(outputs)
        novelty: Iterator[float | None] = repeat(None)
        if spec.scope and (present := list(filter(None, found))):
            novelty = iter(spec.scope.novelty(encoded(present)).tolist())
        for utterance, aligned, each in zip(self.utterances, self._aligned, found, strict=True):
            if each:
                yield utterance, NetworkOutput(aligned.words, each[0], each[1], next(novelty))
            else:
                yield utterance, None

    def by_utterance(self, outputs: Iterable[Outputs]) -> list[Outputs | None]:
        """Each utterance's windows as one. A blank utterance has none."""
        by_window, found = iter(self.packed.by_window(outputs, self._words)), []
        for each in self._aligned:
            parts = [next(by_window) for _ in each.windows]
            if len(parts) > 1:
                intents, tags, *vectors = zip(*parts, strict=True)
                means = (np.mean(each, axis=0) for each in vectors)
                parts = [(self._kind.over_windows(np.array(intents)), np.concatenate(tags), *means)]
            found.append(parts[0] if parts else None)
        return found


def encoded(by_utterance: Sequence[Outputs]) -> Encoded:
    scores, _, log_lengths, states, *_ = zip(*by_utterance, strict=True)
    return Encoded(*map(np.array, (states, log_lengths, scores)))


Forwarded = Sequence[tuple[Chunk, list[Outputs]]]
"""Chunks with the network's outputs, which can be decoded later, and more than once."""


def forward_chunks(chunks: Iterable[Chunk], runner: Runner) -> Forwarded:
    return [(chunk, list(runner(chunk.packed.batches()))) for chunk in chunks]


def chunks(utterances: Iterable[Utterance], spec: ModelSpec, runner: Runner) -> Iterator[Chunk]:
    waiting, size = [], 0
    for utterance in utterances:
        waiting.append(utterance)
        size += len(utterance.text) + 1
        if size >= runner.chunk_characters:
            yield Chunk(waiting, spec, runner)
            waiting, size = [], 0
    if waiting:
        yield Chunk(waiting, spec, runner)


def shapes(spec: ModelSpec, runner: Runner) -> set[tuple[int, int]]:
    """The rows and widths of all the calls that a runner which compiles may get."""
    widths = _widths(spec)
    few = {_rounded_up(used, widths[0]) for used in range(1, widths[0])} | {*widths}
    return {(runner.fewest_rows, each) for each in few} | {(runner.most_rows, w) for w in widths}


def _widths(spec: ModelSpec) -> tuple[int, int]:
    return min(ROW_WIDTH, spec.aligner.max_length), spec.aligner.max_length


def _rounded_up(used: int, width: int) -> int:
    return min(width, max(_NARROWEST, 1 << (used - 1).bit_length()))


def _calls(
    lengths: Sequence[int], spec: ModelSpec, runner: Runner
) -> Iterator[tuple[Layout, int, int]]:
    """Layouts, with their rows and places in a row."""
    for above, width in pairwise((0, *_widths(spec))):
        if not (members := [i for i, length in enumerate(lengths) if above < length <= width]):
            continue
        rows = [
            [members[i] for i in row] for row in pack([lengths[i] for i in members], width).rows
        ]
        count = min(runner.most_rows, math.ceil(len(rows) / runner.calls_at_once))
        if runner.compiles:
            count = runner.fewest_rows if len(rows) <= 2 * runner.fewest_rows else runner.most_rows
        for start in range(0, len(rows), count):
            some = rows[start : start + count]
            used = max(sum(lengths[member] for member in row) for row in some)
            if runner.compiles:
                used = _rounded_up(used, width) if len(rows) == 1 and not above else width
                yield Layout(some, used), count, max(1, used // spec.aligner.shortest_window)
            else:
                yield Layout(some, used), len(some), max(map(len, some))
