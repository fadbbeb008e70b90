"""A model's scores on raw test text as it is, lower-cased, and with a full stop added.

python -m benchmarks.retyping MODEL DATA
"""

import sys
from dataclasses import replace

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.data.splits import one_split
from icsl_jax.metrics.scores import percent, score


def lower_cased(utterance: Utterance) -> Utterance:
    def lower(text: str) -> str:
        # Letter by letter, since the offsets must hold and İ lowers to two code points.
        return "".join(letter.lower()[0] for letter in text)

    words = utterance.words and tuple(map(lower, utterance.words))
    return replace(utterance, text=lower(utterance.text), words=words)


def with_full_stop(utterance: Utterance) -> Utterance:
    words = utterance.words and (*utterance.words, ".")
    return replace(utterance, text=f"{utterance.text}.", words=words)


def main(folder: str, data: str) -> None:
    model, test = icsl_jax.load(folder), one_split(icsl_jax.read(data), "test", data)
    for retype in (replace, lower_cased, with_full_stop):
        gold = list(map(retype, test))
        scores = score(gold, model.predict([utterance.text for utterance in gold]))
        print(
            f"{'as_it_is' if retype is replace else retype.__name__}: intent "
            f"{percent(scores['intent_accuracy'])}, slot F1 {percent(scores['slot_f1'])}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
