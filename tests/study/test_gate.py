"""`icsl compare` as a gate: what broke, whether B is clearly worse, and two models on any data."""

import json
import shutil

import pytest

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.metrics.changes import changes
from icsl_jax.metrics.scores import compute_scores, score_rows
from icsl_jax.study.gate import clearly_worse
from tests import tiny

GOLD = [Utterance(str(n), intent) for n, intent in enumerate(["a", "a", "b", "oos", "oos"])]


def answers(*intents):
    """A name in capitals is a best guess that was rejected."""
    return [Utterance(str(n), i.lower(), out_of_scope=i.isupper()) for n, i in enumerate(intents)]


def test_served_accuracy_counts_a_right_rejection_and_leads_only_where_there_can_be_one():
    scores = compute_scores(GOLD, answers("a", "A", "a", "B", "b"))
    assert (scores["served_accuracy"], scores["intent_accuracy"]) == (0.4, 0.4)
    assert compute_scores(GOLD, answers("a", "a", "b", "B", "oos"))["served_accuracy"] == 1
    assert score_rows([scores])[1][0] == "served accuracy"
    assert "served" not in str(score_rows([compute_scores(GOLD[:2], answers("a", "A"))]))


def test_a_line_breaks_if_most_seeds_had_it_right_and_most_now_have_it_wrong():
    a = [answers("a", "a", "b", "b", "A")] * 2 + [answers("b", "a", "b", "b", "A")]
    b = [answers("A", "a", "b", "B", "A")] * 2 + [answers("a", "b", "b", "B", "A")]
    found = changes(GOLD, a, b)["served_accuracy"]
    assert [(e["text"], e["a"]["intent"], e["b"]["intent"]) for e in found["broke"]] == [
        ("0", "a", "out of scope")
    ]
    assert [each["text"] for each in found["mended"]] == ["3"]
    assert [(e["label"], e["a"], e["b"]) for e in found["fell"]] == [
        ("a", pytest.approx(8 / 9), pytest.approx(2 / 3))
    ]


def test_lines_in_train_cannot_hide_a_loss_on_the_others():
    rest = {"n": 50, "difference": -0.2, "p": 0.01}
    assert clearly_worse({"slot_f1": {"difference": 0.1, "p": 0.01}}) == []
    assert clearly_worse({"slot_f1": {"difference": -0.1, "p": 0.2}}) == []
    assert clearly_worse({"slot_f1": {"difference": 0.1, "p": 0.01, "not_in_train": rest}})


@pytest.fixture
def strict(exported, tmp_path):
    """The same model, which rejects everything."""
    path = shutil.copytree(exported, tmp_path / "strict") / "icsl.json"
    description = json.loads(path.read_text())
    description["calibration"] |= {"threshold": 1, "scope_shift": -99}
    path.write_text(json.dumps(description))
    return path.parent


def test_a_model_that_only_rejects_more_fails_the_check(icsl, exported, strict, data):
    test = data / "test.jsonl"
    out, err = icsl("compare", exported, strict, test, "--check", status=1)
    assert "clearly worse, in served accuracy" in err
    assert "Lines whose intents broke" in out
    assert "Intents whose F1 fell" in out
    assert "were mended" in icsl("compare", strict, exported, test, "--check")[0]
    found = json.loads(icsl("compare", exported, strict, test, "--json")[0])
    assert found["served_accuracy"]["a"] == icsl_jax.evaluate(exported, test)["served_accuracy"]
    assert len(found["served_accuracy"]["broke"]) == round(37 * found["served_accuracy"]["a"])


def test_unlabelled_text_shows_what_changed_and_cannot_pass_a_check(
    icsl, exported, strict, tmp_path
):
    (texts := tmp_path / "texts.txt").write_text("fly to Oslo\nqq zz xx vv\n")
    out = icsl("compare", exported, strict, texts)[0]
    assert "differ on 1 of 2 lines" in out
    assert "fly to Oslo" in out
    assert "labelled" in icsl("compare", exported, strict, texts, "--check", status=2)[1]


def test_runs_are_checked_by_their_stored_answers(icsl, config, tmp_path):
    outside = [*tiny.utterances(30, 4), *(Utterance(f"qq {n}", "oos") for n in range(5))]
    for run in ("a", "b"):
        keys = {"train.epochs": 25} if run == "a" else {"train.max_steps": 1}
        icsl_jax.train(config | keys, tmp_path / run, data={"test": outside})
    out = icsl("compare", tmp_path / "a", tmp_path / "b", "--check", status=1)[0]
    assert out.index("served accuracy") < out.index("intent accuracy")
    assert "Lines whose slots broke" in out
    icsl("compare", tmp_path / "a", tmp_path / "a", "--check")
    assert "served accuracy" in (tmp_path / "a/model/README.md").read_text()
