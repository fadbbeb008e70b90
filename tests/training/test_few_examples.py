"""The cosine head, the intents' names, and training on every line."""

import json
import logging

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.metrics.pairwise import cosine_similarity

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.config.settings import make_settings
from icsl_jax.data.labels import phrases
from icsl_jax.parts import prototypes
from icsl_jax.training.start import unit
from tests import commands, tiny
from tests.starts import start_of


@pytest.fixture(scope="module")
def few(encoder, tmp_path_factory):
    """A config that leaves every choice open, and its run."""
    folder = tmp_path_factory.mktemp("few")
    (folder / "few.yml").write_text(tiny.FIVE_SHOT_YAML, encoding="utf-8")
    config = {"data.path": folder / "few.yml", "model.encoder": encoder}
    config |= {"train.precision": "float32", "train.checkpoint_every": 7}
    icsl_jax.train(config, folder / "run")
    return config, folder / "run"


def stored(run, name="config.json"):
    return json.loads((run / name).read_text())


def test_five_lines_an_intent_are_all_learnt_and_still_calibrated(few):
    metrics, description = stored(few[1], "metrics.json"), stored(few[1], "model/icsl.json")
    assert (metrics["train"]["utterances"], metrics["dev"]) == (15, None)
    assert (description["intent_head"], description["scope"]) == ("cosine", True)
    assert description["calibration"]["temperature"] != 1
    lines = icsl_jax.read(few[0]["data.path"])
    predictions = icsl_jax.load(few[1]).predict(lines)
    assert [(p.intent, p.out_of_scope) for p in predictions] == [(u.intent, False) for u in lines]
    assert "leaving each line out" in (few[1] / "model/README.md").read_text()


def test_such_a_run_resumes_to_the_same_model(few, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(few[0], tmp_path, on_progress=commands.stop_after(10))
    icsl_jax.train(few[0], tmp_path)
    assert commands.results(tmp_path) == commands.results(few[1])
    assert stored(tmp_path, "model/icsl.json") == stored(few[1], "model/icsl.json")


def test_its_export_answers_alike(icsl, few, tmp_path):
    icsl("export", few[1], tmp_path / "out")
    texts = ["fly to Salem", "jjjjjj", "is it noon " * 50, "weather in (Oslo)"]
    ours, theirs = (icsl_jax.load(m).predict(texts) for m in (few[1], tmp_path / "out"))
    for a, b in zip(ours, theirs, strict=True):
        assert (a.intent, a.out_of_scope) == (b.intent, b.out_of_scope)
        assert a.confidence == pytest.approx(b.confidence, abs=2e-4)
        assert a.in_scope_confidence == pytest.approx(b.in_scope_confidence, abs=2e-4)


def test_the_head_starts_at_each_intents_mean(few, tmp_path):
    still = {"train.learning_rate": 0, "train.max_steps": 1, "train.intent_names": False}
    icsl_jax.train(few[0] | still, tmp_path)
    model, lines = icsl_jax.load(tmp_path), icsl_jax.read(few[0]["data.path"])
    inside = [model.inspect(line) for line in lines]
    pooled = np.array([each.hidden_states[-1].mean(axis=0) for each in inside])
    pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
    means = [pooled[[u.intent == name for u in lines]].mean(0) for name in inside[0].intent_labels]
    expected = 15 * cosine_similarity(pooled, means)
    np.testing.assert_allclose([each.intent_logits for each in inside], expected, atol=1e-3)


def test_a_warm_start_keeps_the_old_vectors_and_gives_a_new_intent_its_mean(few, tmp_path):
    still = {"model.start_from": few[1], "train.learning_rate": 0, "train.max_steps": 1}
    still["train.intent_names"] = False
    icsl_jax.train(still, tmp_path, data=[("hello 42", "aaa"), *icsl_jax.read(few[0]["data.path"])])
    old, new = (load_file(run / "model/model.safetensors") for run in (few[1], tmp_path))
    name = "intent_head.directions"
    np.testing.assert_array_equal(new[name][:, 1:], old[name])
    logits = icsl_jax.load(tmp_path).inspect("hello 42").intent_logits
    assert logits[0] == pytest.approx(15, abs=1e-3)


def test_names_that_are_codes_change_nothing(few, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    codes = {"flight": "INT_01", "weather": "INT_02", "wake_me": "INT_03"}
    lines = [Utterance(u.text, codes[u.intent]) for u in icsl_jax.read(few[0]["data.path"])]
    for names in (True, False):
        config = few[0] | {"train.max_steps": 3, "train.intent_names": names}
        icsl_jax.train(config, tmp_path / str(names), data=lines)
    assert "0 of the intents' names" in caplog.text
    assert commands.results(tmp_path / "True") == commands.results(tmp_path / "False")


def test_a_name_that_fits_is_one_more_line(config, tmp_path):
    texts = {"hello": "hello", "weather": "weather", "oos": "noon"}
    lines = [(f"{text} {end}", name) for name, text in texts.items() for end in ("", text)]
    one_by_one = {"train.batch_size": 1, "train.epochs": 1, "model.pooling": "mean"}
    metrics = icsl_jax.train(
        config | one_by_one | {"train.intent_names": True}, tmp_path, data=lines
    )
    assert (metrics["train"]["utterances"], metrics["train"]["steps"]) == (6, 8)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["card_arrival", "PlayMusic", "faq/ATMFee"],
            ["card arrival", "play music", "faq atm fee"],
        ),
        (["atis_flight", "atis_ground-fare", "oos"], ["flight", "ground fare"]),
        (["17", "INT_03", "INT_04", "B", "03_refund"], ["refund"]),
        (["intent 1", "intent 2"], []),
        (["天气", "Überweisung"], ["天气", "überweisung"]),
    ],
)
def test_names_become_phrases(names, expected):
    assert list(phrases(names).values()) == expected


NAMES = ["alarm", "book", "call", "dance", "eat"]


@pytest.mark.parametrize("policy", ["joined", "multi"])
@pytest.mark.parametrize(("fitting", "are_used"), [(3, True), (2, False)])
def test_all_names_are_used_if_most_are_near_their_lines_or_else_none(policy, fitting, are_used):
    lines, own = [Utterance(f"{name} now", name) for name in NAMES], np.eye(5)
    names = np.vstack([own[:fitting], 1 - own[fitting:]])
    vectors = dict(zip([*(u.text for u in lines), *NAMES], [*own, *names], strict=True))
    config = make_settings({"train.intent_names": True})
    start = prototypes.prepare(start_of(lines, vectors, policy), config)
    assert start.train[5:] == [Utterance(name, name) for name in NAMES] * are_used
    own, names = (unit(unit(x) - (policy == "multi") * unit(x).mean(0)) for x in (own, names))
    np.testing.assert_allclose(start.prototypes, unit(own + are_used * names), atol=1e-9)


def temperature_of(places):
    """Of lines that take the intents in turn, and lie along these axes."""
    lines = [Utterance(str(n), NAMES[n % 4]) for n in range(len(places))]
    vectors = {u.text: row for u, row in zip(lines, np.eye(4)[places], strict=True)}
    return prototypes.prepare(start_of(lines, vectors), make_settings({})).temperature


def test_the_less_the_lines_foretell_each_other_the_less_sure_the_model():
    right = np.arange(200) % 4
    half = np.concatenate([right[:100], (right[100:] + 1 + np.arange(100) // 4 % 3) % 4])
    assert (temperature_of(right), temperature_of(half)) == pytest.approx((0.71, 1.42), rel=0.02)
    assert temperature_of(right[:4]) == 1


def test_the_cosine_head_refuses_sets(config):
    with pytest.raises(UserError, match="chooses one intent"):
        icsl_jax.train(config | {"model.intent_head": "cosine", "data.intent_policy": "multi"})
