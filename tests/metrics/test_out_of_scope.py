"""AUROC and the false-positive rate at 95% recall, held to scikit-learn."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.metrics.out_of_scope import roc_tallies
from icsl_jax.metrics.paired import paired_difference
from icsl_jax.metrics.scores import compute_scores, percent
from tests import tiny

NAMES = ("out_of_scope_auroc", "out_of_scope_fpr95")
TIED = st.lists(st.integers(0, 20).map(lambda n: n / 20), min_size=1, max_size=60)


def lines(inside, outside):
    gold = [Utterance("x", "a")] * len(inside) + [Utterance("x", "oos")] * len(outside)
    return gold, [Utterance("x", "a", in_scope_confidence=each) for each in (*inside, *outside)]


def both(gold, predicted):
    scores = compute_scores(gold, predicted)
    return [scores[name] for name in NAMES]


def from_scikit_learn(inside, outside):
    given = [1] * len(inside) + [0] * len(outside), [*inside, *outside]
    rates, recalls, _ = metrics.roc_curve(*given, drop_intermediate=False)
    return [metrics.roc_auc_score(*given), rates[np.argmax(recalls >= 0.95)]]


@given(TIED, TIED)
def test_they_are_scikit_learns_with_ties_and_in_any_order(inside, outside):
    gold, predicted = lines(inside, outside)
    assert both(gold, predicted) == pytest.approx(from_scikit_learn(inside, outside), abs=1e-12)
    assert both(gold, predicted) == both(gold[::-1], predicted[::-1])


@pytest.mark.parametrize("count", [19, 20, 21, 40, 60, 100, 140, 4500])
def test_a_recall_of_exactly_95_percent_is_enough(count):
    values = (np.arange(count) / count).tolist()
    assert both(*lines(values, values)) == pytest.approx(from_scikit_learn(values, values))


def test_they_need_both_kinds_and_every_confidence():
    assert both(*lines([0.9, 0.4], [0.5])) == pytest.approx([0.5, 1])
    for inside, outside in (([0.9], []), ([], [0.5]), ([None], [None]), ([0.9, None], [0.5])):
        assert both(*lines(inside, outside)) == [None, None]


def test_a_blank_text_ranks_last_and_an_unlabelled_one_is_left_out():
    gold, predicted = lines([0.0], [None])
    gold[1], predicted[1] = replace(gold[1], text=" "), Utterance(" ")
    assert both([*gold, Utterance("x")], [*predicted, Utterance("x", "a")]) == [1, 0]


def test_a_run_shows_them_everywhere_and_is_compared_without_them(
    icsl, exact_config, exact_run, tmp_path
):
    run = shutil.copytree(exact_run, tmp_path / "run")
    ordinary = tiny.utterances(40, 3)
    given = [*ordinary[:30], *(Utterance(f"{u.text} zq", "oos") for u in ordinary[30:])]
    stored = icsl_jax.train(exact_config, run, data={"tests": {"scope": given}})["tests"]["scope"]
    found = [each.in_scope_confidence for each in icsl_jax.load(run).predict(given)]
    expected = from_scikit_learn(found[:30], found[30:])
    files = (run / folder / "test.scope.jsonl" for folder in ("gold", "predictions"))
    for scores in (stored, icsl_jax.evaluate(run, given), icsl_jax.score(*files)):
        assert [scores[name] for name in NAMES] == pytest.approx(expected)
    row = re.search("<td>out-of-scope AUROC.*", (run / "report.html").read_text("utf-8"))
    assert percent(expected[0]) in row[0]

    earlier = json.loads((run / "metrics.json").read_text())
    earlier["tests"]["scope"] = {key: stored[key] for key in stored.keys() - NAMES}
    (run / "metrics.json").write_text(json.dumps(earlier))
    compared = icsl_jax.compare(run, run, split="scope")
    assert [compared[name]["a"] for name in NAMES] == pytest.approx(expected)
    assert "out-of-scope FPR at 95% recall" in icsl("compare", run, run, "--split", "scope")[0]


@pytest.mark.parametrize("sizes", [(30, 30), (100, 300), (300, 100)])
def test_the_paired_test_holds_its_level(sizes):
    assert share_told_apart(sizes, 0, 400).max() < 0.08


def test_the_paired_test_finds_a_real_gain():
    assert share_told_apart((300, 100), 1, 50).min() > 0.85


def share_told_apart(sizes, gain, trials):
    """For each score. Two systems share how hard each line is, and B gains on those in scope."""
    rng, found = np.random.default_rng(0), []
    for _ in range(trials):
        shared = [rng.normal(mean, 0.8, n) for mean, n in zip((2, 0), sizes, strict=True)]
        sides = []
        for lift in (0, gain):
            inside, outside = (rng.normal(each, 0.6) for each in shared)
            sides.append(roc_tallies(*lines(expit(inside + lift), expit(outside))))
        found.append([paired_difference(*([s[name]] for s in sides)).p for name in NAMES])
    return (np.array(found) < 0.05).mean(axis=0)
