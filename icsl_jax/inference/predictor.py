"""Predicting for any number of texts of any length."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from jaxtyping import Float

from icsl_jax.data.alignment import Window
from icsl_jax.data.examples import word_targets
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.data.record import RECORD_KEYS, Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.batching import (
    Chunk,
    ForwardResult,
    NetworkResult,
    Outputs,
    Packed,
    Runner,
    chunks,
    shapes,
)
from icsl_jax.inference.decoding import NO_OPTIONS, LogProbs, Options, decode
from icsl_jax.inference.inspection import Inspection, inspect
from icsl_jax.inference.viterbi import Viterbi
from icsl_jax.model.spec import ModelSpec, outline

_SURROGATE = re.compile("[\ud800-\udfff]")
Text = str | Utterance | Mapping[str, Any]
"""A mapping is a record, with "text" and any other fields."""


class PredictOptions(TypedDict, total=False):
    top_k: int
    threshold: float | None
    intents: Iterable[str] | None


class Predictor:
    """A trained model, as `icsl_jax.load` returns it.

    An ensemble replaces `run` and `run_in_steps`, and shares all that follows the network.
    """

    folders: Sequence[Path] = ()
    """Those that it was loaded from."""

    def __init__(self, spec: ModelSpec, runner: Runner) -> None:
        self.spec, self._runner = spec, runner
        self.transitions = None if spec.decoder else runner.transitions

    @cached_property
    def _viterbi(self) -> Viterbi | None:
        return None if self.transitions is None else Viterbi(self.transitions)

    def with_spec(self, spec: ModelSpec) -> "Predictor":
        """The same network, with another calibration, scope or splitting."""
        changed = copy(self)
        changed.spec = spec
        return changed

    def __repr__(self) -> str:
        return outline(self.spec.network, self._runner.shapes)

    @overload
    def predict(self, texts: Text, **options: Unpack[PredictOptions]) -> Utterance: ...  # type: ignore[overload-overlap]
    @overload
    def predict(
        self, texts: Iterable[Text], **options: Unpack[PredictOptions]
    ) -> list[Utterance]: ...
    def predict(
        self,
        texts: Text | Iterable[Text],
        *,
        top_k: int = 0,
        threshold: float | None = None,
        intents: Iterable[str] | None = None,
    ) -> Utterance | list[Utterance]:
        """One prediction for a text, or a list of them for several, with the `top_k` intents.

        `threshold` replaces the model's, and `intents` are the only ones that may be given.
        """
        is_record = isinstance(texts, Mapping) and "text" in texts
        several: Any = [texts] if is_record or isinstance(texts, str | Utterance) else texts
        found = list(self.stream(several, top_k=top_k, threshold=threshold, intents=intents))
        return found if several is texts else found[0]

    def stream(
        self,
        texts: Iterable[Text],
        *,
        top_k: int = 0,
        threshold: float | None = None,
        intents: Iterable[str] | None = None,
    ) -> Iterator[Utterance]:
        """Predictions in input order, in constant memory."""
        options = Options.checked(self.spec.labels, top_k, threshold, intents)
        for utterance, log_probs in self.forward(map(_as_utterance, texts)):
            yield self.decode(utterance, log_probs, options)

    def inspect(self, text: Text) -> Inspection:
        """One text's words, tokens, alignment, tags, logits and hidden states, as NumPy arrays."""
        given = _as_utterance(text)
        return inspect(given, self.predict([given])[0], self.spec, self._runner)

    def losses(self, utterances: Iterable[Utterance]) -> Float[np.ndarray, " utterances"]:
        """Each one's loss: that of its intent, plus the mean of its words'."""
        found = (self.loss_terms(*result) for result in self.forward(utterances))
        return np.array([sum(fmean(each) for each in terms if each) for terms in found], float)

    def loss_terms(self, gold: Utterance, log_probs: LogProbs | None) -> tuple[list[float], ...]:
        """That of its intent and those of its words, as far as the model knows their labels."""
        if log_probs is None:
            return [], []
        labels = self.spec.labels
        ids = labels.intent_ids(gold)
        # A method's decoder gives tags that only spell out its spans.
        tags = [] if self.spec.decoder else word_targets(gold, log_probs.words, labels)
        words = [-float(log_probs.tags[word, t]) for word, t in enumerate(tags) if t != NO_LABEL]
        return [labels.kind.loss(log_probs.intents, ids)] if ids else [], words

    def decode(
        self, utterance: Utterance, log_probs: LogProbs | None, options: Options = NO_OPTIONS
    ) -> Utterance:
        spec = self.spec
        prediction = decode(
            utterance,
            log_probs,
            spec.labels,
            spec.aligner.splitting,
            spec.calibration,
            spec.synonyms,
            options,
            spec.punctuation_slots,
        )
        return prediction.from_model_of(spec.task)

    def warm_up(self) -> None:
        """Run every shape once, so that no later call waits for the compiler."""
        runner = self._runner
        (window,) = self.spec.aligner.align(Utterance("a")).windows
        for rows, width in shapes(self.spec, runner):
            context = None if window.context is None else 0
            spellings = window.spellings and window.spellings[:1] * width
            full = Window(window.ids[:1] * width, [0], spellings, window.features, 0, context)
            count = 1 if rows == runner.fewest_rows else 2 * runner.fewest_rows + 1
            list(runner(Packed([full] * count, self.spec, runner).batches()))

    def forward(self, utterances: Iterable[Utterance]) -> Iterator[ForwardResult]:
        return map(self._tagged, self.run(utterances))

    def run(self, utterances: Iterable[Utterance]) -> Iterator[NetworkResult]:
        """A chunk is started before the last one is decoded, so that the two can overlap."""
        before: Iterable[NetworkResult] = ()
        for chunk in chunks(utterances, self.spec, self._runner):
            started = chunk.results(self._runner(chunk.packed.batches()), self.spec)
            yield from before
            before = started
        yield from before

    def _tagged(self, result: NetworkResult) -> ForwardResult:
        utterance, output = result
        if output is None:
            return utterance, None
        words, intents, tags, novelty = output
        priors = self.spec.slot_priors
        return utterance, LogProbs.of(words, intents, tags, self._viterbi, novelty, priors)

    def results(
        self, forwarded: Iterable[tuple[Chunk, Iterable[Outputs]]]
    ) -> Iterator[ForwardResult]:
        """From the network's outputs for each chunk."""
        for chunk, outputs in forwarded:
            yield from map(self._tagged, chunk.results(outputs, self.spec))

    @property
    def reads_fields(self) -> bool:
        return bool(self.spec.aligner.features or self.spec.aligner.context)

    def check_fields(self, texts: Sequence[Text]) -> None:
        """Raise `UserError` for any that the model's features cannot read."""
        for text in texts:
            self.spec.aligner.align(_as_utterance(text))

    def forward_in_steps(self, texts: Sequence[Text]) -> Iterator[list[ForwardResult] | None]:
        """`None` between the network's calls, where the caller may pause, and then the results."""
        for results in self.run_in_steps(texts):
            yield results if results is None else list(map(self._tagged, results))

    def run_in_steps(self, texts: Sequence[Text]) -> Iterator[list[NetworkResult] | None]:
        chunk = Chunk([_as_utterance(text) for text in texts], self.spec, self._runner)
        outputs: list[Outputs] = []
        batches = chunk.packed.batches()
        while some := list(islice(batches, self._runner.calls_at_once)):
            if outputs:
                yield None
            outputs += self._runner(some)
        yield list(chunk.results(outputs, self.spec))


def _as_utterance(text: object) -> Utterance:
    utterance = Utterance(text) if isinstance(text, str) else text
    if isinstance(text, Mapping) and isinstance(text.get("text"), str):
        extra = {key: value for key, value in text.items() if key not in RECORD_KEYS}
        utterance = Utterance(
            text["text"], words=text.get("words") and tuple(text["words"]), extra=extra
        )
    if not isinstance(utterance, Utterance):
        kind = type(text).__name__
        raise TypeError(f'predict takes strings, Utterances or dicts with a "text", not {kind}')
    if _SURROGATE.search(utterance.text):
        raise UserError(f"The text {utterance.text[:60]!a} is not valid Unicode. Give it as UTF-8.")
    return utterance
