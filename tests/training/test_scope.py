"""`in_scope_confidence`: its distance, its fit, and its place in the model's folder."""

import json
import shutil

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.covariance import shrunk_covariance

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.confidence import calibrate
from icsl_jax.confidence.calibrate import fit_scope_confidence, train_radius
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.confidence.scope import CONTRAST, SHRINKAGE, Scope, with_length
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
    rng, pieces = np.random.default_rng(0), np.arange(2000) % 20 + 3
    states = rng.normal(0, pieces[:, None] ** -0.2, (2000, 12))
    features = np.array(list(map(with_length, states, pieces)))
    scope = Scope.fit(features, np.zeros(2000, int))
    distances = scope.distances(features)
    assert distances[pieces < 6].mean() == pytest.approx(distances[pieces > 19].mean(), abs=0.1)
    longest, longer = scope.distances(np.array([with_length(states[0], n) for n in (22, 100)]))
    assert longest == pytest.approx(longer)


@pytest.mark.parametrize("features", [np.zeros((2, 4)), np.ones((2, 4)), np.eye(4)[:2]])
@pytest.mark.parametrize("groups", [[0, 0], [0, 1]])
def test_data_with_no_spread_still_gives_numbers(features, groups):
    assert np.isfinite(Scope.fit(features, np.array(groups)).distances(np.eye(4))).all()


def test_lines_that_are_left_out_lie_as_far_as_new_ones():
    features, groups = gaussians(30, 0)
    scope = Scope.fit(features, groups)
    new, own = (np.median(scope.distances(each)) for each in (gaussians(900, 1)[0], features))
    assert abs(calibrate.left_out_distances(features, groups)[0] - new) < abs(own - new)
    assert calibrate.left_out_distances(features[:3], groups[:3]) is None


def test_with_examples_the_confidence_is_the_chance_by_bayes():
    rng, is_outside = np.random.default_rng(0), np.arange(8000) % 2 == 0
    distances = rng.normal(4 + is_outside, 0.5)
    fitted = fit_scope_confidence(Calibration(), distances, is_outside, 0.2)
    for distance in (4.0, 4.5, 5.0):
        exact = expit(np.log(4) + (4.5 - distance) / 0.25)
        assert fitted.of_distance(distance) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("copies", [0, 400])
def test_without_examples_a_few_in_a_hundred_fall_under_a_half(copies):
    distances = np.random.default_rng(0).normal(4, 0.4, 4000)
    distances[:copies] = -3
    fitted = fit_scope_confidence(Calibration(), distances, np.zeros(4000, bool), 0.1)
    assert 0.025 < np.mean([fitted.of_distance(each) < 0.5 for each in distances]) < 0.06


@pytest.mark.parametrize("outside", [0, 40])
def test_a_kind_of_line_that_dev_lacks_is_kept_unless_examples_say_otherwise(outside):
    rng = np.random.default_rng(0)
    train = np.r_[rng.normal(4, 0.1, 80), np.full(20, 5.0)]
    dev = rng.normal([4] * 40 + [5] * outside, 0.1)
    fitted = fit_scope_confidence(Calibration(), dev, dev > 4.5, 0.1, train_radius(train))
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
def test_a_damaged_scope_is_refused_and_rebuilt(exact_config, exact_run, tmp_path, damage):
    run = shutil.copytree(exact_run, tmp_path / "run")
    damage(run / "model/scope.safetensors")
    with pytest.raises(UserError, match=r"damaged: .*scope\.safetensors"):
        icsl_jax.load(run)
    icsl_jax.train(exact_config, run)
    assert icsl_jax.load(run).predict(NONSENSE) == icsl_jax.load(exact_run).predict(NONSENSE)
