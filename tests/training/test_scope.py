"""`in_scope_confidence`: its signals, its fit, and its place in the model's folder."""

import json
import shutil
import tracemalloc
import zlib

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data.labels import Labels
from icsl_jax.model.spec import Architecture
from icsl_jax.rejection.fitting import WEIGHTS, Reader, fit_on_train, representatives
from icsl_jax.rejection.scope import SIGNALS, Encoded
from tests import commands, tiny

NONSENSE = ["jjjjjj", "qq zz xx vv", "7 8 9 + 4 = 2", "bkg dfh"]


def bag_of_words(utterances, intents=3):
    """An encoder that gives the mean of its words' random vectors, under a head that guesses."""

    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=48)

    states = np.array([np.mean([*map(vector, u.text.split())], axis=0) for u in utterances])
    return Encoded(states, np.zeros(len(states)), np.resize(states.T, (intents, len(states))).T)


def fitted(train, further=(), intents="abc"):
    def encode(utterances):
        return bag_of_words(utterances, len(intents))

    reader = Reader(encode, Labels(tuple(intents), ()), [], False, False)
    return fit_on_train(Calibration(), reader, train, further, None)


def signals(scope, texts):
    found = scope.signals(bag_of_words(list(map(Utterance, texts))))
    return dict(zip(SIGNALS, found.T, strict=True))


TRAIN = [Utterance(f"{name}1 {name}2 word{n}", name) for name in "abc" for n in range(0, 60, 11)]


def test_every_signal_has_a_weight():
    assert tuple(json.loads(WEIGHTS.read_text())) == SIGNALS


def test_the_distance_is_mahalanobis_from_the_intent_that_is_nearest_by_angle():
    scope, texts = fitted(TRAIN)[0], ["a1 a2 new", "b2 other", "far off"]
    states, whitening = bag_of_words(list(map(Utterance, texts))).states, scope.whitening.T
    means = bag_of_words(TRAIN).states.reshape(3, -1, 48).mean(1)
    cosines = 1 - cdist(*((each - scope.origin) @ whitening for each in (states, means)), "cosine")
    apart = cdist(states, means, "mahalanobis", VI=whitening @ whitening.T)
    expected = {
        "similarity": cosines.max(1),
        "distance": np.log(apart[range(3), cosines.argmax(1)]),
    }
    for name, values in expected.items():
        found = signals(scope, texts)[name] + scope.usual[SIGNALS.index(name)]
        np.testing.assert_allclose(found, values, atol=1e-4)


def test_copies_and_names_are_no_further_examples_and_a_large_intent_counts_as_a_usual_one():
    train = [Utterance(f"a1 a2{end}", "a") for end in ("", ".", "!")]
    train += [Utterance(f"b1 {word}", "b") for word in ("one", "two", "three", "four")]
    scope = fitted(train, [Utterance("c1", "c"), Utterance("a3", "a")])[0]
    assert scope.examples.tolist() == [1, 1, 0]


@pytest.mark.parametrize("intents", ["a", "ab"])
def test_data_with_no_spread_still_gives_numbers_and_is_accepted(intents):
    train = [Utterance("same", name) for name in intents] * 2
    scope, calibration = fitted(train, intents=intents)
    novelty = scope.novelty(bag_of_words([*train[:1], Utterance("other")], len(intents)))
    assert calibration.of_novelty(novelty[0]) > calibration.threshold
    assert np.isfinite(novelty).all()


def test_each_text_is_judged_alone():
    """A matrix product would round otherwise in a batch, and wake BLAS's threads."""
    scope, texts = fitted(TRAIN)[0], bag_of_words(TRAIN)
    alone = [scope.novelty(texts.part(slice(at, at + 1)))[0] for at in range(len(TRAIN))]
    np.testing.assert_allclose(scope.novelty(texts), alone, rtol=1e-12)


def test_the_memory_does_not_grow_with_texts_times_intents():
    names = list(map(str, range(1000)))
    scope = fitted([Utterance(f"w{name}", name) for name in names], intents=names)[0]
    texts = bag_of_words([Utterance("x")] * 6000, len(names))
    tracemalloc.start()
    scope.novelty(texts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 1000 * 8 / 2


@pytest.mark.parametrize("model", ["trained", "exported"])
def test_nonsense_is_rejected_and_the_datas_kind_is_kept(request, model):
    model = icsl_jax.load(request.getfixturevalue(model))
    assert all(each.out_of_scope for each in model.predict(NONSENSE))
    assert np.mean([each.out_of_scope for each in model.predict(tiny.utterances(100, 7))]) < 0.2


def test_out_of_scope_lines_in_dev_set_the_threshold_and_a_share_of_0_sets_none(config, tmp_path):
    outside = [Utterance(f"{text} {n}", "oos") for text in NONSENSE for n in range(6)]
    data = {"dev": [*tiny.utterances(40, 1), *outside]}
    scores = icsl_jax.train(config | {"data.out_of_scope_share": 0.5}, tmp_path / "a", data=data)[
        "dev"
    ]
    assert scores["out_of_scope_recall"] > 0.9
    assert icsl_jax.load(tmp_path / "a").spec.calibration.threshold not in (0, 0.5)
    icsl_jax.train(config | {"data.out_of_scope_share": 0}, tmp_path / "b")
    assert not any(each.out_of_scope for each in icsl_jax.load(tmp_path / "b").predict(NONSENSE))


def test_the_stored_threshold_can_be_edited(exported, tmp_path):
    path = shutil.copytree(exported, tmp_path / "copy") / "icsl.json"
    description = json.loads(path.read_text())
    description["calibration"]["threshold"] = 0
    path.write_text(json.dumps(description))
    assert not icsl_jax.load(path.parent).predict(NONSENSE[0]).out_of_scope


@pytest.mark.parametrize("damage", [commands.zero_the_middle, lambda path: path.unlink()])
def test_a_damaged_scope_is_refused(exact_run, tmp_path, damage):
    run = shutil.copytree(exact_run, tmp_path / "run")
    damage(run / "model/scope.safetensors")
    with pytest.raises(UserError, match=r"damaged: .*scope\.safetensors"):
        icsl_jax.load(run)


@pytest.mark.parametrize(
    ("intents", "each", "usually", "if_slow"),
    [(2, 400, 400, 400), (5, 900, 600, 200), (150, 99, 20, 20)],
)
def test_a_slow_encoder_reads_fewer_examples_only_of_intents_with_plenty(
    intents, each, usually, if_slow
):
    train = [Utterance(f"{n}", f"intent {n % intents}") for n in range(intents * each)]
    labels = Labels.from_data(train, "joined")
    counts = [len(representatives(train, labels, is_slow)) for is_slow in (False, True)]
    assert counts == [intents * usually, intents * if_slow]


def test_a_scope_fitted_in_bfloat16_judges_as_one_in_float32_does(config, tmp_path, monkeypatch):
    config, found = config | {"train.precision": "bfloat16", "data.path": ""}, []
    data = {"train": tiny.utterances(400), "dev": tiny.utterances(40, 1)}
    for is_wide in (False, True):
        monkeypatch.setattr(Architecture, "is_wide", is_wide)
        icsl_jax.train(config, tmp_path / str(len(found)), data=data)
        answers = icsl_jax.load(tmp_path / str(len(found))).predict(tiny.utterances(50, 2))
        found.append([answer.in_scope_confidence for answer in answers])
    assert found[0] != found[1] == pytest.approx(found[0], abs=0.05)
