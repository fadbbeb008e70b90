"""Predicting for any number of texts of any length."""

import re
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import TypedDict, Unpack, overload

from icsl_jax.data.alignment import Window
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.batching import (
    ROW_WIDTH,
    Chunk,
    ForwardResult,
    Outputs,
    Packed,
    Runner,
    chunks,
)
from icsl_jax.inference.decoding import NO_OPTIONS, LogProbs, Options, decode
from icsl_jax.inference.inspection import Inspection, inspect
from icsl_jax.inference.viterbi import Viterbi
from icsl_jax.model.spec import ModelSpec, outline

_SURROGATE = re.compile("[\ud800-\udfff]")


class PredictOptions(TypedDict, total=False):
    top_k: int
    threshold: float | None
    intents: Iterable[str] | None


class Predictor:
    """A trained model, as `icsl_jax.load` returns it."""

    def __init__(self, spec: ModelSpec, runner: Runner) -> None:
        self.spec, self._runner = spec, runner
        self.viterbi = None if runner.transitions is None else Viterbi(runner.transitions)

    def with_spec(self, spec: ModelSpec) -> "Predictor":
        """The same network, with another calibration, scope or splitting."""
        changed = copy(self)
        changed.spec = spec
        return changed

    def __repr__(self) -> str:
        return outline(self.spec.network, self._runner.shapes)

    @overload
    def predict(self, texts: str, **options: Unpack[PredictOptions]) -> Utterance: ...  # type: ignore[overload-overlap]
    @overload
    def predict(
        self, texts: Iterable[str | Utterance], **options: Unpack[PredictOptions]
    ) -> list[Utterance]: ...
    def predict(
        self,
        texts: str | Iterable[str | Utterance],
        *,
        top_k: int = 0,
        threshold: float | None = None,
        intents: Iterable[str] | None = None,
    ) -> Utterance | list[Utterance]:
        """One prediction for a text, or a list of them for several, with the `top_k` intents.

        `threshold` replaces the model's, and `intents` are the only ones that may be given.
        """
        several = [texts] if isinstance(texts, str | Utterance) else texts
        found = list(self.stream(several, top_k=top_k, threshold=threshold, intents=intents))
        return found if several is texts else found[0]

    def stream(
        self,
        texts: Iterable[str | Utterance],
        *,
        top_k: int = 0,
        threshold: float | None = None,
        intents: Iterable[str] | None = None,
    ) -> Iterator[Utterance]:
        """Predictions in input order, in constant memory."""
        options = Options.checked(self.spec.labels, top_k, threshold, intents)
        for utterance, log_probs in self.forward(map(_as_utterance, texts)):
            yield self.decode(utterance, log_probs, options)

    def inspect(self, text: str | Utterance) -> Inspection:
        """One text's words, tokens, alignment, tags, logits and hidden states, as NumPy arrays."""
        given = _as_utterance(text)
        return inspect(given, self.predict([given])[0], self.spec, self._runner)

    def decode(
        self, utterance: Utterance, log_probs: LogProbs | None, options: Options = NO_OPTIONS
    ) -> Utterance:
        spec = self.spec
        return decode(
            utterance,
            log_probs,
            spec.labels,
            spec.aligner.splitting,
            spec.calibration,
            spec.synonyms,
            options,
            spec.punctuation_slots,
        )

    def warm_up(self) -> None:
        """Run every shape once, so that no later call waits for the compiler."""
        widest, runner = self.spec.aligner.max_length, self._runner
        (window,) = self.spec.aligner.align(Utterance("a")).windows
        for width in {min(ROW_WIDTH, widest), widest}:
            full = Window(
                window.ids[:1] * width, [0], window.spellings and window.spellings[:1] * width
            )
            for rows in (1, 2 * runner.fewest_rows + 1):
                list(runner(Packed([full] * rows, self.spec, runner).batches()))

    def forward(self, utterances: Iterable[Utterance]) -> Iterator[ForwardResult]:
        for chunk in chunks(utterances, self.spec, self._runner):
            yield from self.results([(chunk, self._runner(chunk.packed.batches()))])

    def results(
        self, forwarded: Iterable[tuple[Chunk, Iterable[Outputs]]]
    ) -> Iterator[ForwardResult]:
        """From the network's outputs for each chunk."""
        for chunk, outputs in forwarded:
            yield from chunk.results(outputs, self.viterbi, self.spec.scope)

    def forward_in_steps(self, texts: Sequence[str]) -> Iterator[list[ForwardResult] | None]:
        """`None` between the network's calls, where the caller may pause, and then the results."""
        chunk = Chunk([_as_utterance(text) for text in texts], self.spec, self._runner)
        outputs: list[Outputs] = []
        for batch in chunk.packed.batches():
            if outputs:
                yield None
            outputs += self._runner([batch])
        yield list(self.results([(chunk, outputs)]))


def _as_utterance(text: object) -> Utterance:
    utterance = Utterance(text) if isinstance(text, str) else text
    if not isinstance(utterance, Utterance):
        raise TypeError(f"predict takes strings or Utterances, not {type(text).__name__}")
    if _SURROGATE.search(utterance.text):
        raise UserError(f"The text {utterance.text[:60]!a} is not valid Unicode. Give it as UTF-8.")
    return utterance
