"""Predicting for any number of texts of any length, in a few fixed shapes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, overload

import numpy as np

from icsl_jax.batch import Batch
from icsl_jax.data.alignment import Window
from icsl_jax.data.examples import unlabelled_examples
from icsl_jax.data.layout import Layout, assemble, pack
from icsl_jax.errors import UserError
from icsl_jax.inference.decoding import Reading, decode
from icsl_jax.inference.saved_model import ModelSpec
from icsl_jax.schema import Utterance

ROW_WIDTH = 64
"""Nearly all utterances fit a row of this many pieces. Longer ones get rows of `max_length`."""
CHUNK_CHARACTERS = 100_000
"""How much text is packed together, which bounds the memory that prediction takes."""
_SURROGATE = re.compile("[\ud800-\udfff]")


class Runner(Protocol):
    fewest_rows: int
    most_rows: int
    transitions: np.ndarray | None

    def __call__(self, batches: Iterable[Batch]) -> Iterator[tuple[np.ndarray, np.ndarray]]: ...


class Predictor:
    """A trained model, as `icsl_jax.load` returns it."""

    def __init__(self, spec: ModelSpec, runner: Runner) -> None:
        self.spec, self._runner = spec, runner

    @overload
    def predict(self, texts: str) -> Utterance: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, texts: Iterable[str | Utterance]) -> list[Utterance]: ...
    def predict(self, texts: str | Iterable[str | Utterance]) -> Utterance | list[Utterance]:
        """One prediction for a text, or a list of them for several."""
        if isinstance(texts, str | Utterance):
            return self.predict([texts])[0]
        return list(self.stream(texts))

    def stream(self, texts: Iterable[str | Utterance]) -> Iterator[Utterance]:
        """Predictions in input order, in constant memory."""
        for utterance, reading in self.read(map(_as_utterance, texts)):
            yield self.decode(utterance, reading)

    def decode(self, utterance: Utterance, reading: Reading | None) -> Utterance:
        trim = self.spec.aligner.splitting == "spaces" and utterance.words is None
        return decode(utterance, reading, self.spec.labels, trim)

    def read(self, utterances: Iterable[Utterance]) -> Iterator[tuple[Utterance, Reading | None]]:
        """Each utterance with the network's output for it, or `None` if it has no words."""
        for chunk in _chunks(utterances):
            aligned = [self.spec.aligner.align(utterance) for utterance in chunk]
            outputs = iter(self._run([window for each in aligned for window in each.windows]))
            for utterance, each in zip(chunk, aligned, strict=True):
                parts = [next(outputs) for _ in each.windows]
                if len(parts) > 1:
                    intents = np.logaddexp.reduce([part[0] for part in parts]) - np.log(len(parts))
                    parts = [(intents, np.concatenate([part[1] for part in parts]))]
                yield (
                    utterance,
                    Reading.of(each.words, *parts[0], self._runner.transitions) if parts else None,
                )

    def _run(self, windows: Sequence[Window]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each window, the log-probabilities of its intents and of its words' tags."""
        examples = unlabelled_examples(windows)
        calls = list(self._calls(examples.lengths.tolist()))
        shortest = self.spec.aligner.shortest_window
        batches = (
            assemble(examples, range(len(windows)), layout, rows, layout.width // shortest)
            for layout, rows in calls
        )
        outputs = {}
        for (layout, _), (intents, tags) in zip(calls, self._runner(batches), strict=True):
            for row, members in enumerate(layout.rows):
                column = 0
                for segment, member in enumerate(members):
                    window = windows[member]
                    outputs[member] = (
                        intents[row, segment].copy(),
                        tags[row, column:][window.first_pieces],
                    )
                    column += len(window.ids)
        return [outputs[index] for index in range(len(windows))]

    def _calls(self, lengths: Sequence[int]) -> Iterator[tuple[Layout, int]]:
        """Layouts and their row counts. Two widths and two counts make at most four shapes."""
        widest, runner = self.spec.aligner.max_length, self._runner
        for above, width in ((0, min(ROW_WIDTH, widest)), (ROW_WIDTH, widest)):
            members = [index for index, length in enumerate(lengths) if above < length <= width]
            rows = [
                [members[i] for i in row] for row in pack([lengths[i] for i in members], width).rows
            ]
            count = runner.fewest_rows if len(rows) <= 2 * runner.fewest_rows else runner.most_rows
            for start in range(0, len(rows), count):
                yield Layout(rows[start : start + count], width), count


def _as_utterance(text: object) -> Utterance:
    utterance = Utterance(text) if isinstance(text, str) else text
    if not isinstance(utterance, Utterance):
        raise TypeError(f"predict takes strings or Utterances, not {type(text).__name__}")
    if _SURROGATE.search(utterance.text):
        raise UserError(f"The text {utterance.text[:60]!a} is not valid Unicode. Give it as UTF-8.")
    return utterance


def _chunks(utterances: Iterable[Utterance]) -> Iterator[list[Utterance]]:
    chunk, size = [], 0
    for utterance in utterances:
        chunk.append(utterance)
        size += len(utterance.text) + 1
        if size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
