"""Predicting for any number of texts of any length, in a few fixed shapes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, overload

import numpy as np

from icsl_jax.data.alignment import Window
from icsl_jax.data.batch import Batch, Layout, assemble
from icsl_jax.data.examples import unlabelled_examples
from icsl_jax.data.packing import pack
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.decoding import LogProbs, decode
from icsl_jax.model.spec import ModelSpec

ROW_WIDTH = 64
"""Nearly all utterances fit a row of this many pieces. Longer ones get rows of `max_length`."""
CHUNK_CHARACTERS = 100_000
"""How much text is packed together, which bounds the memory that prediction takes."""
_SURROGATE = re.compile("[\ud800-\udfff]")


class Runner(Protocol):
    compiles: bool
    """Each new shape takes it seconds, so batches are padded to a few."""
    fewest_rows: int
    most_rows: int
    transitions: np.ndarray | None

    def __call__(self, batches: Iterable[Batch]) -> Iterator[tuple[np.ndarray, np.ndarray]]: ...


class Predictor:
    """A trained model, as `icsl_jax.load` returns it."""

    def __init__(self, spec: ModelSpec, runner: Runner) -> None:
        self.spec, self._runner = spec, runner

    @overload
    def predict(self, texts: str, *, top_k: int = 0) -> Utterance: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, texts: Iterable[str | Utterance], *, top_k: int = 0) -> list[Utterance]: ...
    def predict(
        self, texts: str | Iterable[str | Utterance], *, top_k: int = 0
    ) -> Utterance | list[Utterance]:
        """One prediction for a text, or a list of them for several, with the `top_k` intents."""
        if isinstance(texts, str | Utterance):
            return self.predict([texts], top_k=top_k)[0]
        return list(self.stream(texts, top_k=top_k))

    def stream(self, texts: Iterable[str | Utterance], *, top_k: int = 0) -> Iterator[Utterance]:
        """Predictions in input order, in constant memory."""
        if top_k < 0:
            raise UserError(f"The number of top intents must be at least 0, not {top_k}.")
        for utterance, log_probs in self.read(map(_as_utterance, texts)):
            yield self.decode(utterance, log_probs, top_k)

    def decode(self, utterance: Utterance, log_probs: LogProbs | None, top_k: int = 0) -> Utterance:
        spec, trim = self.spec, self.trims(utterance)
        return decode(
            utterance, log_probs, spec.labels, trim, spec.calibration, spec.synonyms, top_k
        )

    def trims(self, utterance: Utterance) -> bool:
        """Whether this text's words may have its sentence's punctuation on them."""
        return self.spec.aligner.splitting == "spaces" and utterance.words is None

    def warm_up(self) -> None:
        """Run every shape once, so that no later call waits for the compiler."""
        widest, runner = self.spec.aligner.max_length, self._runner
        (window,) = self.spec.aligner.align(Utterance("a")).windows
        for width in {min(ROW_WIDTH, widest), widest}:
            full = Window(
                window.ids[:1] * width, [0], window.spellings and window.spellings[:1] * width
            )
            for rows in (1, 2 * runner.fewest_rows + 1):
                self._run([full] * rows)

    def read(self, utterances: Iterable[Utterance]) -> Iterator[tuple[Utterance, LogProbs | None]]:
        """Each utterance with the network's output for it, or `None` if it has no words."""
        for chunk in _chunks(utterances):
            aligned = [self.spec.aligner.align(utterance) for utterance in chunk]
            outputs = iter(self._run([window for each in aligned for window in each.windows]))
            for utterance, each in zip(chunk, aligned, strict=True):
                parts = [next(outputs) for _ in each.windows]
                if len(parts) > 1:
                    intents = _over_windows([part[0] for part in parts], self.spec.labels.is_multi)
                    parts = [(intents, np.concatenate([part[1] for part in parts]))]
                yield (
                    utterance,
                    LogProbs.of(each.words, *parts[0], self._runner.transitions) if parts else None,
                )

    def _run(self, windows: Sequence[Window]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each window, the log-probabilities of its intents and of its words' tags."""
        examples = unlabelled_examples(windows)
        calls = list(self._calls(examples.lengths.tolist()))
        batches = (assemble(examples, range(len(windows)), *call) for call in calls)
        outputs = {}
        for (layout, _, _), (intents, tags) in zip(calls, self._runner(batches), strict=True):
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

    def _calls(self, lengths: Sequence[int]) -> Iterator[tuple[Layout, int, int]]:
        """Layouts, with their rows and places in a row. A runner that compiles gets four shapes."""
        widest, runner = self.spec.aligner.max_length, self._runner
        for above, width in ((0, min(ROW_WIDTH, widest)), (ROW_WIDTH, widest)):
            members = [index for index, length in enumerate(lengths) if above < length <= width]
            rows = [
                [members[i] for i in row] for row in pack([lengths[i] for i in members], width).rows
            ]
            is_few = runner.compiles and len(rows) <= 2 * runner.fewest_rows
            count = runner.fewest_rows if is_few else runner.most_rows
            for start in range(0, len(rows), count):
                some = rows[start : start + count]
                if runner.compiles:
                    yield Layout(some, width), count, width // self.spec.aligner.shortest_window
                else:
                    used = max(sum(lengths[member] for member in row) for row in some)
                    yield Layout(some, used), len(some), max(map(len, some))


def _over_windows(intents: list[np.ndarray], is_multi: bool) -> np.ndarray:
    """A set takes each score from its surest window. One intent is the mean of their votes."""
    if is_multi:
        return np.max(intents, axis=0)
    return np.logaddexp.reduce(intents) - np.log(len(intents))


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
