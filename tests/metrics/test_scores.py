import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from seqeval import metrics
from seqeval.scheme import IOB2

from icsl_jax import UserError, Utterance
from icsl_jax.data.bio import slots_from_tags
from icsl_jax.metrics.scores import compute_scores
from tests import tiny
from tests.tiny import marked

TAG = st.sampled_from(["O", "B-a", "I-a", "B-check-in", "I-check-in"])


def tagged(tags, intent="x"):
    words = tuple("w" for _ in tags)
    text = " ".join(words)
    return Utterance(
        text, intent, slots_from_tags(text, Utterance(text, words=words).word_spans(), tags), words
    )


def score_tags(gold, predicted):
    return compute_scores([tagged(gold.split())], [tagged(predicted.split())])


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=8), min_size=1, max_size=6))
def test_slot_scores_are_those_of_seqeval(lines):
    gold, predicted = ([[pair[side] for pair in line] for line in lines] for side in (0, 1))
    assume(all(any(tag[0] == "B" for line in side for tag in line) for side in (gold, predicted)))
    scores = compute_scores(list(map(tagged, gold)), list(map(tagged, predicted)))
    assert scores["slot_precision"] == pytest.approx(metrics.precision_score(gold, predicted))
    assert scores["slot_recall"] == pytest.approx(metrics.recall_score(gold, predicted))
    assert scores["slot_f1"] == pytest.approx(metrics.f1_score(gold, predicted))
    assert scores["slot_f1_strict"] == pytest.approx(
        metrics.f1_score(gold, predicted, mode="strict", scheme=IOB2)
    )
    assert scores["sentence_accuracy"] == sum(
        g == p for g, p in zip(gold, predicted, strict=True)
    ) / len(gold)


def test_a_span_that_opens_with_i_is_right_only_by_the_lenient_rule():
    scores = score_tags("B-city I-city O", "I-city I-city O")
    assert (scores["slot_f1"], scores["slot_f1_strict"], scores["sentence_accuracy"]) == (1, 0, 0)


def test_neighbours_are_not_merged():
    assert score_tags("B-day B-day", "B-day I-day")["slot_f1"] == 0
    assert compute_scores([marked("[6](n)[7](n)")], [marked("[67](n)")])["slot_f1"] == 0


@pytest.mark.parametrize(
    ("gold", "predicted", "same_set", "first", "any_of"),
    [
        ("a#b", "a#b", 1, 1, 1),
        ("a#b", "b#a", 1, 0, 1),
        ("a#b", "a", 0, 1, 1),
        ("a#b", "b", 0, 0, 1),
        ("a", "b#a", 0, 0, 0),
        ("a", None, 0, 0, 0),
    ],
)
def test_the_three_intent_rules(gold, predicted, same_set, first, any_of):
    scores = compute_scores([marked("x", gold)], [marked("x", predicted)])
    assert [scores[f"intent_accuracy{rule}"] for rule in ("", "_first", "_any")] == [
        same_set,
        first,
        any_of,
    ]
    assert scores["sentence_accuracy"] == same_set


def test_a_score_with_nothing_to_count_is_none():
    scores = compute_scores([marked("x")], [marked("x", "a")])
    assert {name for name, value in scores.items() if value is not None} == {
        "n",
        "sentence_accuracy",
    }
    missed = score_tags("B-a", "O")
    assert (missed["slot_precision"], missed["slot_recall"], missed["slot_f1"]) == (None, 0, 0)


def test_unknown_slots_are_not_counted():
    scores = compute_scores(
        [Utterance("x", "a"), marked("[x](s)", "a")], [marked("[x](s)", "a")] * 2
    )
    assert (scores["slot_precision"], scores["sentence_accuracy"]) == (1, 1)


def test_data_with_words_is_scored_on_them_and_other_data_on_characters():
    gold, predicted = marked("to [st.](city)"), marked("to [st](city).")
    assert compute_scores([gold], [predicted])["slot_f1"] == 0
    assert (
        compute_scores([Utterance(gold.text, None, gold.slots, ("to", "st."))], [predicted])[
            "slot_f1"
        ]
        == 1
    )


def test_predictions_may_differ_from_the_gold_in_white_space():
    assert (
        compute_scores(
            [marked("to [San Jose](city) now")], [marked(" to  [San  Jose](city) now ")]
        )["slot_f1"]
        == 1
    )


def test_other_utterances_are_refused():
    with pytest.raises(UserError, match="2 gold utterances and 1 predictions"):
        compute_scores([marked("a"), marked("b")], [marked("a")])
    with pytest.raises(UserError, match="has the text 'b'"):
        compute_scores([marked("a"), marked("b")], [marked("b"), marked("a")])


@pytest.mark.parametrize(
    ("gold", "predicted", "f1"),
    [
        ("[a b](x) c", "a [b c](x)", 1),
        ("[a b](x) c", "[a](x) [b](x) c", 1),
        ("[a](x) [b](x) c", "[a b](x) c", 1),
        ("[a b](x) c", "[a b](y) c", 0),
        ("[a](x) [b](y) c", "[a](x) b [c](y)", 2 / (2 + 1 + 1)),
        ("[a](x) b [c](x)", "[a](x) b c", 2 / (2 + 1)),
        ("a b c", "a b c", None),
    ],
)
def test_overlap_finds_a_span_that_shares_a_word_and_its_type(gold, predicted, f1):
    assert compute_scores([tiny.marked(gold)], [tiny.marked(predicted)])["slot_f1_overlap"] == f1
