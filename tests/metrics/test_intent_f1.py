"""F1 over intents against scikit-learn, and its variance against the bootstrap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from icsl_jax import Utterance
from icsl_jax.metrics.scores import compute_scores, macro_f1_tally

SETS = st.lists(st.sampled_from("abcde"), max_size=3, unique=True)


@given(st.lists(st.tuples(SETS, SETS), max_size=12))
def test_it_is_scikit_learns_on_the_lines_that_have_an_intent(pairs):
    gold, predicted = (
        [Utterance("x", "#".join(p[side]) or None) for p in pairs] for side in (0, 1)
    )
    found = compute_scores(gold, predicted)["intent_f1"]
    assert found == compute_scores(gold[::-1], predicted[::-1])["intent_f1"]
    if not (known := [pair for pair in pairs if pair[0]]):
        assert found is None
        return
    binarizer = MultiLabelBinarizer().fit([[*a, *b] for a, b in known])
    # Two empty columns, since scikit-learn takes a single one for a binary task.
    hot = [np.pad(binarizer.transform(side), [(0, 0), (0, 2)]) for side in zip(*known, strict=True)]
    expected = f1_score(*hot, average="macro", labels=range(len(binarizer.classes_)))
    assert found == pytest.approx(expected, abs=1e-12)
    assert 0 <= found <= 1


@given(st.lists(st.tuples(SETS, SETS), min_size=1, max_size=12))
def test_both_are_scikit_learns_where_a_line_may_have_no_intent(pairs):
    gold, predicted = ([Utterance("x", "#".join(p[side])) for p in pairs] for side in (0, 1))
    found = compute_scores([*gold, Utterance("x")], [*predicted, Utterance("x", "a")])
    assert found["intent_accuracy"] == sum(set(a) == set(b) for a, b in pairs) / len(pairs)
    binarizer = MultiLabelBinarizer().fit([[*a, *b] for a, b in pairs])
    hot = [np.pad(binarizer.transform(side), [(0, 0), (0, 2)]) for side in zip(*pairs, strict=True)]
    for name, average in (("intent_f1", "macro"), ("intent_f1_micro", "micro")):
        labels = range(len(binarizer.classes_))
        expected = f1_score(*hot, average=average, labels=labels) if labels else None
        assert found[name] == pytest.approx(expected, abs=1e-12)


def test_its_tally_varies_as_the_score_does_over_resampled_lines():
    rng = np.random.default_rng(0)
    gold = rng.choice(5, 1000, p=[0.6, 0.2, 0.1, 0.05, 0.05])
    predicted = np.where(rng.random(1000) < 0.8, gold, rng.choice(5, 1000))
    tally = macro_f1_tally(*([[str(each)] for each in side] for side in (gold, predicted)))
    samples = rng.choice(1000, (400, 1000))
    resampled = [f1_score(gold[lines], predicted[lines], average="macro") for lines in samples]
    assert tally[:, 0].std() / 1000**0.5 == pytest.approx(np.std(resampled), rel=0.1)
