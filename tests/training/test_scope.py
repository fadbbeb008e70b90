"""`in_scope_confidence`: its distance, its fit, and its place in the model's folder."""

import json
import shutil
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.covariance import shrunk_covariance

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data.labels import Labels
from icsl_jax.model.spec import Architecture
from icsl_jax.rejection.fitting import representatives
from icsl_jax.rejection.limits import Limits, train_radius, variety
from icsl_jax.rejection.nonsense import fit_nonsense
from icsl_jax.rejection.scope import CONTRAST, SHRINKAGE, Scope, with_length
from icsl_jax.rejection.threshold import (
    IntentAnswers,
    fit_on_dev,
    fit_scope_confidence,
    left_out_distances,
)
from tests import commands, tiny

NONSENSE = ["jjjjjj", "qq zz xx vv", "7 8 9 + 4 = 2", "bkg dfh"]


def gaussians(count, seed):
    rng, groups = np.random.default_rng(seed), np.arange(count) % 3
    noise = rng.normal(0, np.linspace(0.2, 1, 12), (count, 12))
    return np.c_[30 + 4 * np.eye(12)[groups] + noise, np.ones(count)], groups


def test_the_distance_is_mahalanobis():
    (features, groups), (new, _) = gaussians(60, 0), gaussians(9, 1)
    states = features[:, :-1]
    means = np.array([states[groups == each].mean(0) for each in range(3)])
    covariance = shrunk_covariance(np.cov((states - means[groups]).T, bias=True), SHRINKAGE)
    logs = np.sort(
        2 * np.log(cdist(new[:, :-1], means, "mahalanobis", VI=np.linalg.inv(covariance)))
    )
    expected = logs[:, 0] - CONTRAST * logs[:, 1:].mean(1)
    np.testing.assert_allclose(Scope.fit(features, groups).distances(new), expected, atol=1e-3)


def test_each_distance_is_taken_alone():
    """A matrix product would round otherwise in a batch, and wake BLAS's threads."""
    features = np.random.default_rng(0).normal(size=(40, 769)).astype(np.float32)
    scope = Scope.fit(features, np.arange(40) % 4)
    alone = [scope.distances(each[None])[0] for each in features]
    np.testing.assert_allclose(scope.distances(features), alone, rtol=1e-12)


def test_short_texts_are_allowed_to_stray_as_far_as_trains_do():
    rng, pieces = np.random.default_rng(0), np.arange(2000) % 10 + 3
    states = rng.normal(0, pieces[:, None] ** -0.2, (2000, 12))
    features = np.array(list(map(with_length, states, pieces)))
    scope = Scope.fit(features, np.zeros(2000, int))
    distances = scope.distances(features)
    assert distances[pieces < 5].mean() == pytest.approx(distances[pieces > 10].mean(), abs=0.1)
    longest, longer = scope.distances(np.array([with_length(states[0], n) for n in (12, 100)]))
    assert longest == pytest.approx(longer)


@pytest.mark.parametrize("features", [np.zeros((2, 4)), np.ones((2, 4)), np.eye(4)[:2]])
@pytest.mark.parametrize("groups", [[0, 0], [0, 1]])
def test_data_with_no_spread_still_gives_numbers(features, groups):
    assert np.isfinite(Scope.fit(features, np.array(groups)).distances(np.eye(4))).all()


def test_lines_that_are_left_out_lie_as_far_as_new_ones():
    features, groups = gaussians(30, 0)
    scope = Scope.fit(features, groups)
    new, own = (np.median(scope.distances(each)) for each in (gaussians(900, 1)[0], features))
    assert abs(left_out_distances(features, groups, np.arange(30))[0] - new) < abs(own - new)
    assert left_out_distances(features[:3], groups[:3], np.arange(3)) is None


def test_with_examples_the_confidence_is_the_chance_by_bayes():
    rng, is_outside = np.random.default_rng(0), np.arange(8000) % 2 == 0
    distances = rng.normal(4 + is_outside, 0.5)
    fitted = fit_scope_confidence(Calibration(), distances, is_outside, 0.2, Limits())
    for distance in (4.0, 4.5, 5.0):
        exact = expit(np.log(4) + (4.5 - distance) / 0.25)
        assert fitted.of_distance(distance) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("copies", [0, 400])
def test_without_examples_a_few_in_a_hundred_fall_under_a_half(copies):
    distances = np.random.default_rng(0).normal(4, 0.4, 4000)
    distances[:copies] = -3
    fitted = fit_scope_confidence(Calibration(), distances, np.zeros(4000, bool), 0.1, Limits())
    assert 0.025 < np.mean([fitted.of_distance(each) < 0.5 for each in distances]) < 0.06


@pytest.mark.parametrize("outside", [0, 40])
def test_a_kind_of_line_that_dev_lacks_is_kept_unless_examples_say_otherwise(outside):
    rng = np.random.default_rng(0)
    train = np.r_[rng.normal(4, 0.1, 80), np.full(20, 5.0)]
    dev = rng.normal([4] * 40 + [5] * outside, 0.1)
    fitted = fit_scope_confidence(Calibration(), dev, dev > 4.5, 0.1, Limits(train_radius(train)))
    assert (fitted.of_distance(5.0) > 0.5) == (not outside)
    assert fitted.of_distance(5.5) < 0.5


@pytest.mark.parametrize("model", ["trained", "exported"])
def test_nonsense_is_rejected_and_the_datas_kind_is_kept(request, model):
    model = icsl_jax.load(request.getfixturevalue(model))
    assert all(each.out_of_scope for each in model.predict(NONSENSE))
    assert np.mean([each.out_of_scope for each in model.predict(tiny.utterances(100, 7))]) < 0.2


def test_out_of_scope_lines_in_dev_set_the_threshold_and_a_share_of_0_sets_none(config, tmp_path):
    outside = [Utterance(f"{text} {n}", "oos") for text in NONSENSE for n in range(6)]
    data = {"dev": [*tiny.utterances(40, 1), *outside]}
    scores = icsl_jax.train(config, tmp_path / "a", data=data)["dev"]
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


UNRELATED = np.random.default_rng(0).normal(5, 0.2, 2000)


def boundary(inside, outside=(), **limits):
    distances = np.r_[inside, outside]
    is_outside = np.arange(len(distances)) >= len(inside)
    scores = list(np.eye(2)[np.zeros(len(distances), int)])
    dev = IntentAnswers(scores, distances, ~is_outside, is_outside)
    labels, limits = Labels(("a", "b"), ()), Limits(unrelated=UNRELATED, **limits)
    return fit_on_dev(Calibration(threshold=0.5), dev, labels, 0.1, limits).boundary


def test_the_floor_holds_only_where_dev_is_too_near_to_be_believed():
    rng = np.random.default_rng(1)
    written, copied = rng.normal(4, 0.2, 100), rng.normal(2, 0.2, 100)
    assert boundary(written) == pytest.approx(4.34, abs=0.08)
    assert 0.005 < np.mean(boundary(copied) > UNRELATED) < 0.02
    assert np.mean(boundary(written, variety=0) > UNRELATED) == pytest.approx(0.03)
    assert np.mean(boundary(written, expects_more_than_dev=True) > UNRELATED) == 0.05
    # Dev's own examples out of scope are still caught, be they far or near.
    assert boundary(copied, rng.normal(5, 0.1, 40)) == pytest.approx(boundary(copied))
    assert boundary(copied, rng.normal(3, 0.1, 40)) < 2.9


def test_a_large_dev_set_keeps_its_right_answers_however_long_their_tail():
    distances = 3.5 + np.random.default_rng(0).exponential(0.25, 1000)
    assert np.mean(distances > boundary(distances)) == pytest.approx(0.015)


def test_copies_have_no_variety_and_are_left_out_together():
    features, groups = gaussians(30, 0)
    copies = np.tile(np.arange(30), 4)
    copied = (
        features[copies] + np.random.default_rng(0).normal(0, 0.01, (120, 13)) * np.r_[[1] * 12, 0]
    )
    assert variety(Scope.fit(features, groups), features, groups) > 0.9
    assert variety(Scope.fit(copied, groups[copies]), copied, groups[copies]) == 0
    expected = left_out_distances(features, groups, np.arange(30))[0]
    found = left_out_distances(copied, groups[copies], copies)[0]
    assert found == pytest.approx(expected, abs=0.02)


def test_a_harmless_shift_is_no_distance_and_other_moves_still_are():
    features, groups = gaussians(60, 0)
    shift, other = 6 * np.eye(13)[[3, 4]]
    scope = Scope.fit(features, groups, [shift[None, :-1]])
    own, shifted, moved = (scope.distances(features + each).mean() for each in (0, shift, other))
    assert shifted - own < 0.05 < 1 < moved - own


def test_the_memory_for_distances_does_not_grow_with_texts_times_intents():
    rng = np.random.default_rng(0)
    scope = Scope.fit(rng.normal(size=(2000, 5)), np.arange(2000))
    tracemalloc.start()
    scope.distances(rng.normal(size=(3000, 5)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 2000 * 8 / 2


@pytest.mark.parametrize("apart", [0, 6])
def test_nonsense_is_moved_out_only_if_train_need_not_go_with_it(apart):
    (train, groups), (like, _) = gaussians(40, 0), gaussians(120, 1)
    nonsense, scope = like + apart * np.eye(13)[5], Scope.fit(train, groups)
    fitted = fit_nonsense(scope, nonsense, train, train[:1], far=9)
    np.testing.assert_allclose(fitted.distances(train), scope.distances(train), atol=1e-3)
    assert np.mean(fitted.distances(nonsense) > 8.9) == bool(apart)
