"""What a model makes of one text, from its tokens to its logits."""

from dataclasses import dataclass, fields

import numpy as np
from jaxtyping import Float, Int, Shaped

from icsl_jax.data.batch import Layout, assemble
from icsl_jax.data.bio import tags_from_slots
from icsl_jax.data.examples import unlabelled_examples
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.batching import ROW_WIDTH, Runner
from icsl_jax.model.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class Inspection:
    """A long text is read in windows that overlap. Their tokens follow one another here."""

    prediction: Utterance
    words: Shaped[np.ndarray, " words"]
    first_pieces: Int[np.ndarray, " words"]
    """Where each word starts among the tokens."""
    tags: Shaped[np.ndarray, " words"]
    pieces: Shaped[np.ndarray, " pieces"]
    ids: Int[np.ndarray, " pieces"]
    windows: Int[np.ndarray, " pieces"]
    intent_labels: Shaped[np.ndarray, " intents"]
    intent_logits: Float[np.ndarray, " intents"]
    """The mean over the windows."""
    tag_labels: Shaped[np.ndarray, " tags"]
    tag_logits: Float[np.ndarray, "words tags"]
    hidden_states: Float[np.ndarray, "layers+1 pieces hidden"]

    def __repr__(self) -> str:
        def shown(name: str) -> str:
            array = getattr(self, name)
            is_listed = name in ("words", "first_pieces", "tags", "pieces") and len(array) <= 64
            return str(array.tolist()) if is_listed else f"shape {array.shape}"

        lines = (f"  {field.name}: {shown(field.name)}" for field in fields(self)[1:])
        return "\n".join([f"Inspection of {self.prediction.text[:80]!r}", *lines])


def inspect(given: Utterance, prediction: Utterance, spec: ModelSpec, runner: Runner) -> Inspection:
    aligned, labels = spec.aligner.align(given), spec.labels
    if not (windows := aligned.windows):
        raise UserError("The text has no words, so there is nothing to inspect.")
    examples, intents, tags, states = unlabelled_examples(windows), [], [], []
    for number, window in enumerate(windows):
        # A few widths, so that few programs are compiled.
        width = -(-len(window.ids) // ROW_WIDTH) * ROW_WIDTH
        found = runner.look_inside(assemble(examples, [number], Layout([[0]], width), 1, 1))
        intents.append(found[0][0, 0, : len(labels.intent_outputs)])
        tags.append(found[1][0, window.first_pieces])
        states.append(found[2][:, 0, : len(window.ids)])
    starts = examples.offsets[: len(windows)]
    return Inspection(
        prediction=prediction,
        words=np.array([given.text[start:end] for start, end in aligned.words]),
        first_pieces=np.array(
            [
                start + first
                for start, w in zip(starts, windows, strict=True)
                for first in w.first_pieces
            ]
        ),
        tags=np.array(tags_from_slots(aligned.words, prediction.slots or ())),
        pieces=np.array([spec.aligner.tokenizer.id_to_token(i) for i in examples.ids.tolist()]),
        ids=examples.ids,
        windows=np.repeat(np.arange(len(windows)), examples.lengths),
        intent_labels=np.array(labels.intent_outputs, str),
        intent_logits=np.mean(intents, axis=0),
        tag_labels=np.array(labels.tags),
        tag_logits=np.concatenate(tags),
        hidden_states=np.concatenate(states, axis=1),
    )
