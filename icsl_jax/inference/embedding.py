"""A model's vectors for whole texts."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from jaxtyping import Float

from icsl_jax.data.record import Utterance
from icsl_jax.inference.batching import Outputs, chunks, encoded
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.model.spec import ModelSpec
from icsl_jax.rejection.fitting import Reader
from icsl_jax.rejection.scope import Encoded


class Embedder:
    """It reads each utterance once, however often it is asked. None may be blank."""

    def __init__(self, spec: ModelSpec, runner: Callable[[], JaxRunner]) -> None:
        self._spec, self._runner = spec, runner
        self._known: dict[tuple[str, object, str], Outputs] = {}

    @property
    def reader(self) -> Reader:
        spec, size = self._spec, self._spec.network.architecture
        emoji = list(spec.aligner.symbol_names or ())
        return Reader(self.encode, spec.labels, emoji, size.is_multilingual, size.is_wide)

    def encode(self, utterances: Sequence[Utterance]) -> Encoded:
        return Encoded(*(each.astype(np.float64) for each in encoded(self._read(utterances))))

    def pooled(self, texts: Iterable[str | Utterance]) -> Float[np.ndarray, "texts pooled"]:
        """What the intent head reads."""
        utterances = [Utterance(each) if isinstance(each, str) else each for each in texts]
        return np.array([each[-1] for each in self._read(utterances)], np.float64)

    def _read(self, utterances: Sequence[Utterance]) -> list[Outputs]:
        keys = [(u.text, u.words, repr(u.extra)) for u in utterances]
        new = {key: u for key, u in zip(keys, utterances, strict=True) if key not in self._known}
        runner = self._runner()
        found = (
            each
            for chunk in chunks(new.values(), self._spec, runner)
            for each in chunk.by_utterance(runner(chunk.packed.batches(), pooled=True))
        )
        for key, each in zip(new, found, strict=True):
            if not each:
                raise ValueError(f"the blank text {key[0]!r} has no vector")
            self._known[key] = each
        return [self._known[key] for key in keys]
