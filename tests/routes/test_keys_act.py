"""A key does what it says whatever the others are, or is refused."""

from dataclasses import replace

import jax
import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.training.resolve import resolve_config
from icsl_jax.training.train import prepare
from tests import tiny
from tests.routes.conftest import METHODS, lines


@pytest.mark.parametrize("copies", [0, 2])
def test_values_are_masked_with_or_without_swapped_copies(quick, tmp_path, copies):
    keys = quick | {"train.swapped_copies": copies, "train.masked_values": 0.3, "train.epochs": 3}
    setup, _ = prepare(resolve_config(keys, tmp_path))
    examples = setup.feed.examples
    is_masked = (examples.ids == setup.spec.network.special_ids.mask)[examples.tags > 0]
    assert is_masked.mean() == pytest.approx(0.3, abs=0.06)
    first, second, _ = is_masked[: len(is_masked) // 3 * 3].reshape(3, -1)
    assert (first != second).any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data.fold": 2}, "does not come in folds"),
        ({"distil.unlabelled_path": "texts.txt"}, "is for a teacher"),
        ({"model.slot_prior_penalty": 5, "method.path": METHODS / "spans.py"}, "Set that to 0"),
    ],
)
def test_a_key_that_could_not_act_is_refused(quick, tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        icsl_jax.train(quick | keys, tmp_path)


def test_a_starting_models_tokenizer_cannot_be_changed(quick, trained, tmp_path):
    with pytest.raises(UserError, match=r"data\.lowercase is built into.*Set it to false"):
        icsl_jax.train(quick | {"model.start_from": trained, "data.lowercase": True}, tmp_path)


def test_no_prior_is_chosen_for_a_decoder_that_would_ignore_it(quick, tmp_path):
    keys = {key: quick[key] for key in ("data.path", "model.encoder")}
    assert resolve_config(keys, tmp_path).settings.model.slot_prior_penalty > 0
    with_decoder = resolve_config(keys | {"method.path": METHODS / "spans.py"}, tmp_path)
    assert with_decoder.settings.model.slot_prior_penalty == 0


@pytest.mark.parametrize("held_out", [{}, {"data.folds": 3}, {"model.task": "slots"}])
def test_a_models_predictions_stay_in_train(quick, trained, tmp_path, held_out):
    guesses = icsl_jax.load(trained).predict([u.text for u in lines(200, 1000)])
    guesses = [replace(u, out_of_scope=False) for u in guesses if u.text != "hello"]
    data = tiny.write_records(tmp_path / "mixed.jsonl", [*lines(100), *guesses])
    splits = resolve_config(quick | held_out | {"data.path": data}, tmp_path / "run").splits
    assert splits.dev and not any(u.is_predicted for u in (*splits.dev, *splits.test))
    assert sum(u.is_predicted for u in splits.train) == len(guesses)


def test_every_program_with_a_product_is_deterministic(quick, trained, data, tmp_path, monkeypatch):
    from jax._src import compiler

    real, found = compiler.compile_or_get_cached, []

    def watch(backend, computation, devices, options, *rest, **named):
        if "dot_general" in str(computation):
            found.append(dict(options.env_option_overrides).get("xla_gpu_deterministic_ops"))
        return real(backend, computation, devices, options, *rest, **named)

    jax.clear_caches()
    monkeypatch.setattr(compiler, "compile_or_get_cached", watch)
    keys = quick | {"train.deterministic": True, "distil.teacher": trained, "data.path": data}
    keys |= {"model.intent_head": "cosine", "model.pooling": "mean"}
    icsl_jax.train(keys, tmp_path)
    icsl_jax.train(keys | {"data.tests.more": data / "dev.jsonl"}, tmp_path)
    assert len(found) >= 3 and all(found)  # The step, the teacher and the student.
    icsl_jax.load(tmp_path).predict("hello")
    assert not found[-1]
