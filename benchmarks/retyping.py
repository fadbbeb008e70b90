"""A model's scores on raw test text as it is, lower-cased, and with a full stop added.

python -m benchmarks.retyping MODEL DATA
"""

import sys
from collections.abc import Sequence
from dataclasses import replace

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.data.splits import one_split
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.scores import Scores, compute_scores, percent


def lower_cased(utterance: Utterance) -> Utterance:
    def lower(text: str) -> str:
        # Letter by letter, since the offsets must hold and İ lowers to two code points.
        return "".join(letter.lower()[0] for letter in text)

    words = utterance.words and tuple(map(lower, utterance.words))
    return replace(utterance, text=lower(utterance.text), words=words)


def with_full_stop(utterance: Utterance) -> Utterance:
    words = utterance.words and (*utterance.words, ".")
    return replace(utterance, text=f"{utterance.text}.", words=words)


def scores(model: Predictor, test: Sequence[Utterance]) -> dict[str, Scores]:
    ways = {"as it is": replace, "lower-cased": lower_cased, "with a full stop": with_full_stop}
    golds = {name: list(map(retype, test)) for name, retype in ways.items()}
    return {
        name: compute_scores(gold, model.predict([utterance.text for utterance in gold]))
        for name, gold in golds.items()
    }


def main(folder: str, data: str) -> None:
    test = one_split(icsl_jax.read(data), "test", data)
    for name, each in scores(icsl_jax.load(folder), test).items():
        intent, slots = percent(each["intent_accuracy"]), percent(each["slot_f1"])
        print(f"{name}: intent {intent}, slot F1 {slots}")


if __name__ == "__main__":
    main(*sys.argv[1:])
