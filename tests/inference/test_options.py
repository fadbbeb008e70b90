"""A caller's threshold and allowed intents, and values that are punctuation alone."""

import json

import numpy as np
import pytest
from scipy.special import log_softmax

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.data.labels import Labels
from icsl_jax.data.words import Splitting, split_words
from icsl_jax.inference.decoding import LogProbs, Options, decode
from tests import tiny

NEAR = -20.0
"""A novelty at which an uncalibrated model is sure of its scope."""


def decoded(labels, scores, intents=None, novelty=NEAR):
    log_probs = LogProbs.of([(0, 1)], np.array(scores), np.zeros((1, 1)), None, novelty)
    options = Options.checked(labels, 9, 0.5, intents)
    return decode(Utterance("x"), log_probs, labels, False, options=options)


def test_allowed_intents_share_the_confidence_and_the_rest_is_out_of_scope():
    labels, scores = Labels(("a", "b", "c", "oos"), ()), np.log([0.5, 0.3, 0.1, 0.1])
    assert decoded(labels, scores).in_scope_confidence == 0.9
    found = decoded(labels, scores, ["c", "b"])
    assert (found.intent, found.ranking) == ("b", (("b", 0.75), ("c", 0.25)))
    assert (found.in_scope_confidence, found.out_of_scope) == (0.4, True)
    assert decoded(labels, scores, novelty=0.0).in_scope_confidence == 0.45
    assert decoded(labels, scores, "c", novelty=None).in_scope_confidence == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("text", "allowed", "is_kept"),
    [
        ("tomorrow", "book", True),
        ("for tomorrow!", "book", True),
        ("will it rain tomorrow", "book", False),
        ("tomorrow", "yes", False),
        ("tomorrow", None, False),
    ],
)
def test_a_bare_value_is_in_scope_where_an_intent_that_takes_it_is_asked_for(
    text, allowed, is_kept
):
    labels = Labels(("book", "weather", "yes"), ("day",), slots_of_intents={"book": ("day",)})
    words = split_words(Utterance(text), Splitting("characters"))
    tags = log_softmax([[0, 9.0, 0] if text[a:b] == "tomorrow" else [9, 0, 0] for a, b in words], 1)
    log_probs = LogProbs.of(words, np.log([0.1, 0.8, 0.1]), tags, None, novelty=3.0)
    options = Options.checked(labels, 0, 0.5, allowed)
    assert decode(Utterance(text), log_probs, labels, None, options=options).out_of_scope != is_kept


def test_a_model_knows_which_slots_each_intent_takes(exported):
    taken = icsl_jax.load(exported).spec.labels.slots_of_intents
    assert (taken["weather"], "greet" in taken) == (("city",), False)


def test_an_allowed_intent_that_the_model_rules_out_still_gives_numbers():
    found = decoded(Labels(("a", "b"), ()), [0.0, -2000.0], ["b"])
    assert (found.intent, found.confidence, found.in_scope_confidence) == ("b", 1, 0)


def test_a_joined_class_is_allowed_by_its_name_or_by_all_of_its_parts():
    labels = Labels(("a", "a#b", "c"), ())
    allowed = [Options.checked(labels, 0, None, each).allowed for each in ("a", "b#a", ["a", "b"])]
    assert allowed == [(0,), (1,), (0, 1)]


def test_a_set_is_made_of_allowed_intents_alone():
    labels, scores = Labels(("a", "b", "c"), (), "multi", 2), [5.0, 4, -3, -9, 9]
    assert decoded(labels, scores).intent == "a#b"
    assert decoded(labels, scores, ["b", "c"]).intent == "b#c"
    alone = decoded(labels, scores, ["c"])
    assert (alone.intent, alone.out_of_scope) == ("c", True)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"intents": ["wether"]}, "no intent 'wether'. Did you mean weather"),
        ({"intents": []}, "is empty"),
        ({"threshold": 50}, "from 0 to 1, not 50"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"threshold": "0.5"}, "from 0 to 1"),
    ],
)
def test_a_mistaken_option_is_named(exported, asked, message):
    with pytest.raises(UserError, match=message):
        icsl_jax.load(exported).predict("hello", **asked)


def test_a_threshold_comes_from_the_call_or_else_from_load(icsl, exported, data):
    texts = ["fly to Oslo", "hello", "jjjjjj", "cold 42 noon from"]
    probabilities = [each.in_scope_confidence for each in icsl_jax.load(exported).predict(texts)]
    middle = sorted(probabilities)[2]
    expected = [probability < middle for probability in probabilities]
    assert any(expected)
    model = icsl_jax.load(exported, threshold=middle)
    assert [each.out_of_scope for each in model.predict(texts)] == expected
    assert not any(each.out_of_scope for each in model.predict(texts, threshold=0))
    out, _ = icsl("predict", exported, *texts, f"--threshold={middle}", "--json")
    assert [json.loads(line)["out_of_scope"] for line in out.splitlines()] == expected
    lenient, strict = (
        json.loads(icsl("evaluate", exported, data, "--threshold", least, "--json")[0])
        for least in (0, 1)
    )
    assert lenient["intent_accuracy"] == lenient["in_scope_accuracy"] > strict["in_scope_accuracy"]


def test_the_flag_allows_intents(icsl, exported):
    out, _ = icsl("predict", exported, "fly to Oslo", "--intent=alarm", "--intent=greet")
    assert out.split()[0] in ("alarm", "greet")
    assert "(out of scope)" in out


@pytest.mark.parametrize(
    ("allowed", "values"),
    [
        (frozenset(), ["Oslo", "$", "🙂"]),
        (frozenset({"other"}), ["Oslo", "$", "🙂"]),
        (frozenset({"city"}), ["(", "Oslo", ")", "$", "🙂", "¿"]),
        (None, ["(", "Oslo", ")", "$", "🙂", "¿"]),
    ],
)
def test_a_value_is_punctuation_alone_only_where_train_had_such(allowed, values):
    text = Utterance("(Oslo) $ 🙂 ¿")
    words = split_words(text, Splitting("characters"))
    tags = log_softmax(np.tile([0.0, 9, 0], (len(words), 1)), axis=1)
    log_probs, labels = LogProbs.of(words, np.zeros(1), tags, None), Labels(("a",), ("city",))
    slots = decode(text, log_probs, labels, False, punctuation_slots=allowed).slots
    assert [slot.value for slot in slots] == values


def test_a_model_knows_which_of_its_slots_had_punctuation(config, trained, tmp_path):
    assert icsl_jax.load(trained).spec.punctuation_slots == frozenset()
    records = [*tiny.utterances(10), tiny.marked("press [#](key)", "greet")]
    icsl_jax.train(config | {"train.max_steps": 1}, tmp_path, data=records)
    assert icsl_jax.load(tmp_path).spec.punctuation_slots == {"key"}
