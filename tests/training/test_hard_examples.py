import jax
import numpy as np
import pytest
from scipy.special import softmax

import icsl_jax
from icsl_jax import UserError
from icsl_jax.config.keys import Settings
from icsl_jax.data.batch import Batch
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.model.joint import Output
from icsl_jax.training import parallel
from icsl_jax.training.loss import sequence_errors
from icsl_jax.training.sampling import Sampler
from tests import commands, tiny
from tests.commands import stop_after

METHOD = commands.ROOT / "experiments/methods/hard_examples.py"
HARD = {"method.path": METHOD, "method.cap": 9.0, "train.epochs": 3, "train.sampling_rounds": 3}


@pytest.fixture(scope="module")
def hard_config(shallow_config):
    return shallow_config | HARD


@pytest.fixture(scope="module")
def hard_run(hard_config, tmp_path_factory):
    icsl_jax.train(hard_config, folder := tmp_path_factory.mktemp("hard"))
    return folder


@pytest.fixture
def recorded(monkeypatch):
    """The sampler, sequences and errors of each block of steps."""
    calls, record = [], Sampler.record
    monkeypatch.setattr(Sampler, "record", lambda *given: (calls.append(given), record(*given)))
    return calls


@pytest.mark.parametrize("is_multi", [False, True])
def test_an_error_is_the_distance_of_the_probabilities_from_the_labels(is_multi):
    rng = np.random.default_rng(0)
    logits, tags = rng.normal(size=(1, 2, 3)), softmax(rng.normal(size=(1, 5, 4)), -1)
    intents = 1 / (1 + np.exp(-logits)) if is_multi else softmax(logits, -1)
    output = Output(logits if is_multi else np.log(intents), np.log(tags), *[None] * 4, is_multi)
    segments, labels = np.array([[1, 1, 2, 2, 0]]), np.array([[3, NO_LABEL, 0, 1, NO_LABEL]])
    truth = np.eye(3)[[[2, 0]]]
    batch = Batch(segments, segments, labels, np.array([[0, 2]]), truth.argmax(-1))
    batch = batch._replace(soft_intents=truth if is_multi else None)
    of_words = np.square(tags - np.eye(4)[labels]).sum(-1)[0]
    expected = np.square(intents - truth).sum(-1)[0] + [of_words[0], of_words[2:4].sum()]
    found = sequence_errors(*jax.tree.map(jax.numpy.asarray, (output, batch)), Settings())
    np.testing.assert_allclose(found[0], np.sqrt(expected), rtol=1e-5)


@pytest.mark.parametrize("keys", [{"model.slot_head": "crf"}, {"train.accumulation": 2}])
def test_each_error_reaches_its_own_example(hard_config, tmp_path, recorded, keys):
    """Only the first line counts in the loss, so no other can have an error."""
    lines = [
        tiny.marked(f"{to} to [{city}](to)", to) for to in "abcdef" for city in ("Oslo", "Lima")
    ]
    lines += tiny.utterances(12)
    (method := tmp_path / "first.py").write_text(
        "def annotate(examples, rng, config):\n"
        "    return [each._replace(weight=float(n == 0)) for n, each in enumerate(examples)]"
    )
    config = hard_config | keys | {"method.path": f"{METHOD},{method}"}
    icsl_jax.train(config, tmp_path / "run", data={"train": lines, "dev": lines})
    _, sequences, errors = zip(*recorded, strict=True)
    sequences, errors = np.concatenate(sequences), np.concatenate(errors)
    assert np.array_equal(errors > 0, sequences == 0)
    assert sorted(sequences[: len(lines)]) == list(range(len(lines)))
    assert np.count_nonzero(sequences == 0) > HARD["train.epochs"]


def test_the_steps_keep_their_shape_and_the_first_epoch_is_plain(
    shallow_config, hard_run, tmp_path
):
    icsl_jax.train(shallow_config | {"train.epochs": 3}, tmp_path)
    hard, plain = (
        [line for line in commands.read_json_lines(run / "log.jsonl") if "step" in line]
        for run in (hard_run, tmp_path)
    )
    for ours, theirs in zip(hard, plain, strict=True):
        assert (ours["pieces"], ours["padded"]) == (theirs["pieces"], theirs["padded"])
        assert (ours["loss"] == pytest.approx(theirs["loss"], rel=1e-5)) == (ours["epoch"] == 1)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_it_resumes_to_the_same_bytes(hard_config, tmp_path, monkeypatch, as_on_a_gpu):
    monkeypatch.setattr(parallel, "on_accelerator", lambda: as_on_a_gpu)
    config = hard_config | {"train.checkpoint_every": 2, "model.dropout": 0.1}
    # From the first epoch, from the middle of a round, and from a round's end.
    for last in (7, 15, 21, 27):
        with pytest.raises(KeyboardInterrupt):
            icsl_jax.train(config, tmp_path / "resumed", on_progress=stop_after(last))
    for run in ("resumed", "whole"):
        icsl_jax.train(config, tmp_path / run)
    assert commands.results(tmp_path / "resumed") == commands.results(tmp_path / "whole")


@pytest.mark.slow
def test_two_hosts_resume_to_the_run_of_one(hard_config, hard_run, tmp_path, start_hosts):
    config = hard_config | {"train.checkpoint_every": 2}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, tmp_path, on_progress=stop_after(15))
    for host in start_hosts(*[commands.train_arguments(config, tmp_path)] * 2, devices=2):
        commands.finish(host)
    commands.assert_same_training(tmp_path, hard_run)


def test_an_example_that_augment_leaves_alone_keeps_its_error(hard_config, tmp_path, recorded):
    (method := tmp_path / "turn.py").write_text(
        "def augment(utterances, epoch, rng, config):\n"
        "    return utterances[epoch:] + utterances[:epoch]"
    )
    icsl_jax.train(hard_config | {"method.path": f"{METHOD},{method}"}, tmp_path / "run")
    sampler = recorded[0][0]
    first, last = sampler.feed.plan.pool(1), sampler.feed.plan.pool(3)
    assert np.array_equal(np.roll(sampler.twins[first], -2), sampler.twins[last])
    assert set(recorded[-1][1]) <= set(last)


def test_what_would_be_left_without_effect_is_refused(hard_config, shallow_config, tmp_path):
    both = f"{METHOD},{METHOD.with_name('balanced_batches.py')}"
    with pytest.raises(UserError, match="both choose the examples"):
        icsl_jax.train(hard_config | {"method.path": both}, tmp_path)
    with pytest.raises(UserError, match="is for a method with sample_weights"):
        icsl_jax.train(shallow_config | {"train.sampling_rounds": 2}, tmp_path)


@pytest.mark.parametrize("weights", ["errors[1:]", "-errors", "errors * float('nan')"])
def test_bad_weights_are_refused(shallow_config, tmp_path, weights):
    (method := tmp_path / "bad.py").write_text(
        f"def sample_weights(errors, config): return {weights}"
    )
    with pytest.raises(UserError, match=r"bad\.py: sample_weights must give \d+ finite numbers"):
        icsl_jax.train(shallow_config | {"method.path": method}, tmp_path / "run")
