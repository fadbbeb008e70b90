import gzip
import json
import pkgutil
import shutil

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache
from safetensors.numpy import load_file

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.config.settings import make_settings
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.training.optimizer import default_schedule, tabulate
from tests import commands, tiny
from tests.alike import as_evaluated
from tests.tiny import marked


def train_on(config, folder, **splits):
    for name, records in splits.items():
        tiny.write_records(folder / f"{name}.jsonl", records)
    return icsl_jax.train(config | {"data.path": str(folder)}, folder / "run")


def test_a_run_learns_and_fills_its_folder(trained, data):
    metrics = json.loads((trained / "metrics.json").read_text())
    assert metrics["test"]["sentence_accuracy"] > 0.9
    assert (metrics["train"]["steps"], metrics["train"]["devices"]) == (300, 1)
    log = commands.read_json_lines(trained / "log.jsonl")
    pieces = sum(line.get("pieces", 0) for line in log)
    assert metrics["train"]["tokens_per_second"] == pytest.approx(
        pieces / metrics["train"]["seconds"]
    )
    assert [line["step"] for line in log if "step" in line] == list(range(1, 301))
    for split in ("dev", "test"):
        predicted, gold = (
            icsl_jax.read(trained / f"predictions/{split}.jsonl"),
            icsl_jax.read(data / f"{split}.jsonl"),
        )
        assert [p.text for p in predicted] == [g.text for g in gold]
    stored = json.loads((trained / "config.json").read_text())
    assert stored["versions"]["jax"] == jax.__version__
    assert stored["hashes"].keys() == {"train", "dev", "test", "synonyms", "encoder"}


@pytest.mark.parametrize(("keep", "kept"), [("best", 2), ("best_slots", 1), ("last", 3)])
def test_the_epoch_is_chosen_on_dev(config, tmp_path, rig_dev, keep, kept):
    rig_dev(0.1, 0.9, 0.5)
    metrics = icsl_jax.train(config | {"train.epochs": 3, "train.keep": keep}, tmp_path)
    assert metrics["train"]["best_epoch"] == kept
    seen = [
        line["dev"] for line in commands.read_json_lines(tmp_path / "log.jsonl") if "dev" in line
    ]
    for name in ("intent_loss", "slot_loss", "slot_f1"):
        assert metrics["dev"][name] == seen[kept - 1][name]
    assert [scores["n"] for scores in seen] == [20] * 3


@pytest.mark.parametrize(("keep", "kept"), [("best", 3), ("last", 4)])
def test_patience_stops_a_run_and_a_resumed_run_stays_stopped(
    config, tmp_path, rig_dev, keep, kept
):
    rig_dev(0.1, 0.9, 0.9, 0.5)  # Equalling the best is no progress.
    config = config | {"train.epochs": 9, "train.patience": 2, "train.keep": keep}
    ran = icsl_jax.train(config, tmp_path)["train"]
    assert (ran["steps"], ran["best_epoch"]) == (48, kept)
    before = commands.results(tmp_path)
    (tmp_path / "metrics.json").unlink()
    assert icsl_jax.train(config, tmp_path)["train"]["steps"] == 48
    assert commands.results(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train.frozen_layers": 3}, "has 2 layers"),
        ({"train.frozen_layers": 1, "model.system": "intent_gating"}, "model.system=bert"),
        ({"train.patience": 1}, "needs a dev set"),
    ],
)
def test_a_key_that_could_have_no_effect_is_refused(config, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        train_on(config | change, tmp_path, train=tiny.utterances(3))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("training.param_layout.Vocabulary.expand", "does not repeat the dev scores of epoch 2"),
        ("storage.model_folder.write_tensors", "did not read back as it was written"),
    ],
)
def test_a_saved_model_that_is_not_the_one_that_was_scored_is_not_kept(
    config, tmp_path, monkeypatch, where, message
):
    real = pkgutil.resolve_name(f"icsl_jax.{where}")

    def spoiling(first, params):
        return real(first, {name: (name != "slot_head.kernel") * params[name] for name in params})

    monkeypatch.setattr(f"icsl_jax.{where}", spoiling)
    with pytest.raises(UserError, match=message):
        icsl_jax.train(config, tmp_path)
    assert not (tmp_path / "model").exists()
    assert not (tmp_path / "metrics.json").exists()


@pytest.mark.parametrize(
    "change",
    [{"train.batching": "pad"}, {"train.accumulation": 3, "train.remat": True}],
    ids=["pad", "accumulation"],
)
def test_other_layouts_give_the_same_run(exact_config, exact_run, tmp_path, change):
    icsl_jax.train(exact_config | change, tmp_path)
    commands.assert_same_training(tmp_path, exact_run)


def test_bfloat16_follows_the_loss_curve_of_float32(exact_config, exact_run, tmp_path):
    icsl_jax.train(exact_config | {"train.precision": "bfloat16"}, tmp_path)
    assert commands.losses(tmp_path) != commands.losses(exact_run)
    np.testing.assert_allclose(commands.losses(tmp_path), commands.losses(exact_run), rtol=0.01)


@pytest.mark.parametrize(("batching", "most"), [("pack", 1), ("bucket", 5)])
def test_the_step_compiles_a_fixed_number_of_times(config, tmp_path, compilations, batching, most):
    tabulate(default_schedule(make_settings({}), 36), 36)  # Its few operations suit any run.
    compilations.clear()
    icsl_jax.train(config | {"train.epochs": 3, "train.batching": batching}, tmp_path)
    assert 1 <= sum("train_step" in name for name in compilations) <= most
    # Scoring compiles the network, the whole table of word embeddings and the weights' copy.
    # Polite copies, which the tiny vocabulary spells out, need the network for wide rows too.
    assert len(compilations) <= most + 4


@pytest.fixture
def own_cache(tmp_path):
    """Other workers write to the shared one at any moment."""
    shared = jax.config.jax_compilation_cache_dir
    compilation_cache.set_cache_dir(str(tmp_path / "compiled"))
    compilation_cache.reset_cache()
    jax.clear_caches()
    yield tmp_path / "compiled"
    compilation_cache.set_cache_dir(shared)
    compilation_cache.reset_cache()


def test_another_seed_or_rate_finds_its_step_in_the_cache(config, own_cache, tmp_path):
    def cached():
        return set(own_cache.glob("*-cache"))

    icsl_jax.train(config, tmp_path / "first")
    before = cached()
    icsl_jax.train(
        config
        | {"seed": 5, "train.learning_rate": 1e-4, "train.weight_decay": 0.1, "train.epochs": 1},
        tmp_path / "second",
    )
    assert before
    assert cached() == before
    assert commands.losses(tmp_path / "first")[0] != commands.losses(tmp_path / "second")[0]


def test_embeddings_that_train_never_uses_are_saved_as_they_came(trained):
    saved = load_file(trained / "model/model.safetensors")["encoder.words.embedding"]
    moved = (saved != tiny.encoder_tensors()["embeddings.word_embeddings.weight"]).any(axis=1)
    assert moved[tiny.VOCABULARY.index("fly")]
    assert not moved[tiny.VOCABULARY.index("$")]


def test_three_utterances_with_one_intent_and_no_slots_train(config, tmp_path):
    data = [marked(text, "only") for text in ("hello", "fly", "wake me")]
    metrics = train_on(config, tmp_path, train=data, test=data)
    assert (metrics["train"]["steps"], metrics["dev"]) == (2, None)
    assert (metrics["test"]["intent_accuracy"], metrics["test"]["slot_f1"]) == (1, None)


def test_slots_alone_train_in_windows(config, tmp_path):
    data = [marked("hello " * count + "to [Oslo](city)") for count in range(20, 30)]
    metrics = train_on(
        config | {"data.max_length": 8, "train.epochs": 4}, tmp_path, train=data, dev=data
    )
    assert (metrics["dev"]["slot_f1"], metrics["dev"]["intent_accuracy"]) == (1, None)
    assert icsl_jax.load(tmp_path / "run").predict("hello").intent is None


def test_a_model_of_split_words_reads_raw_text(config, tmp_path):
    lines = ["to winston-salem at 5:30pm", "to oslo at noon", "fly \u200b now"] * 8
    tags = ["O B-city O B-time", "O B-city O B-time", "O O O"] * 8
    for split in ("train", "dev"):
        tiny.write_three_files(tmp_path / split, lines, tags, ["a#b", "b#a", "c"] * 8)
    train_on(config | {"train.epochs": 20, "data.intent_policy": "joined"}, tmp_path)
    prediction = icsl_jax.load(tmp_path / "run").predict("To Winston-Salem at 5:30pm.")
    assert (prediction.intent, [slot.value for slot in prediction.slots]) == (
        "a#b",
        ["Winston-Salem", "5:30pm"],
    )


def test_labels_that_train_lacks_count_as_wrong_with_one_warning(config, tmp_path, caplog):
    strangers = [marked("[hello](name)", "new"), Utterance("fly", "new")]
    metrics = train_on(config, tmp_path, train=tiny.utterances(90), dev=strangers, test=strangers)
    assert [metrics["test"][name] for name in ("n", "intent_accuracy", "slot_recall")] == [2, 0, 0]
    assert caplog.text.count("count as wrong: new, name") == 1


@pytest.mark.parametrize(
    ("poisoned", "message"),
    [(7, "loss is nan at step 8"), (10, "weights hold NaN or infinity at step 10")],
)
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(
    config, tmp_path, monkeypatch, poisoned, message
):
    rates = np.where(np.arange(1, 2**16 + 1) == poisoned, 3e38, 0.003)  # The heads' overflows.
    monkeypatch.setattr("icsl_jax.training.train.tabulate", lambda *_: rates)
    with pytest.raises(UserError, match=message):
        icsl_jax.train(config | {"train.checkpoint_every": 5}, tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["5"]


def test_a_short_run_writes_its_weights_once_and_reads_dev_once(config, tmp_path, monkeypatch):
    train, dev, read = tiny.utterances(90), tiny.utterances(300, 1), []
    real = JaxRunner.__call__

    def counting(runner, batches, pooled=False):
        batches = list(batches)
        read.extend([] if pooled else [batch.segments.max(1).sum() for batch in batches])
        return real(runner, batches, pooled)

    monkeypatch.setattr(JaxRunner, "__call__", counting)
    monkeypatch.setattr("icsl_jax.training.callbacks.CHEAPLY_REPEATED_SECONDS", 1e9)
    for method in ("Checkpoints.save", "BestWeights.save"):
        monkeypatch.delattr(f"icsl_jax.storage.checkpoints.{method}")
    metrics = train_on(config | {"train.epochs": 1}, tmp_path, train=train, dev=dev)
    assert 300 < sum(read) < 500
    assert as_evaluated(metrics, "dev") == icsl_jax.evaluate(tmp_path / "run", dev)


def test_a_finished_run_is_only_read(config, trained, monkeypatch):
    monkeypatch.delattr("icsl_jax.training.train.find_initial")
    again = icsl_jax.train(config | {"train.epochs": 25, "train.checkpoint_every": 7}, trained)
    assert again == json.loads((trained / "metrics.json").read_text())


def test_a_used_folder_refuses_another_config_or_other_data(config, data, tmp_path):
    config = config | {"data.path": str(shutil.copytree(data, tmp_path / "data"))}
    icsl_jax.train(config, tmp_path / "run")
    with pytest.raises(UserError, match=r"train\.epochs: 2 there, 3 now"):
        icsl_jax.train(config | {"train.epochs": 3}, tmp_path / "run")
    tiny.write_records(tmp_path / "data/test.jsonl", tiny.utterances(5))
    with pytest.raises(UserError, match="content of test has changed"):
        icsl_jax.train(config, tmp_path / "run")


def test_a_folder_with_other_files_is_left_alone(config, encoder):
    with pytest.raises(UserError, match="would be overwritten"):
        icsl_jax.train(config, encoder)


def test_a_second_command_on_a_folder_is_refused(config, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(UserError, match="Another command"):
        icsl_jax.train(config, tmp_path)


def test_different_configs_get_different_folders(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in (0, 1, 0):
        icsl_jax.train(config | {"seed": seed, "train.max_steps": 1})
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 2


def test_a_profile_holds_the_steps(config, tmp_path):
    icsl_jax.train(config | {"train.profile": True}, tmp_path)
    assert list(tmp_path.glob("profile/**/*.xplane.pb"))
    with gzip.open(next(tmp_path.glob("profile/**/perfetto_trace.json.gz"))) as trace:
        assert any(
            "train_step" in event.get("name", "") for event in json.load(trace)["traceEvents"]
        )


def test_running_out_of_memory_names_the_two_settings(config, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "icsl_jax.training.parallel.compile_steps",
        lambda *_: jax.numpy.ones((2**24, 2**24)).block_until_ready(),
    )
    with pytest.raises(UserError, match=r"train\.accumulation.*train\.remat"):
        icsl_jax.train(config, tmp_path)


def test_an_unused_gpu_gets_the_install_line(config, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("icsl_jax.system.hardware.nvidia_gpus", lambda: ["0"])
    monkeypatch.delenv("JAX_PLATFORMS")
    icsl_jax.train(config | {"train.max_steps": 1, "train.deterministic": True}, tmp_path)
    assert 'pip install "jax[cuda12]"' in caplog.text


def test_a_crf_learns_and_is_saved(config, tmp_path):
    metrics = icsl_jax.train(config | {"model.slot_head": "crf", "train.epochs": 25}, tmp_path)
    assert metrics["test"]["slot_f1"] > 0.9
    assert load_file(tmp_path / "model/model.safetensors")["transitions"].std() > 0.05
    (slot,) = icsl_jax.load(tmp_path).predict("fly to San Jose").slots
    assert (slot.value, slot.label) == ("San Jose", "to")
    assert 0.5 < slot.confidence <= 1


@pytest.mark.parametrize(
    ("task", "learnt", "left"),
    [("intent", "intent_accuracy", "slot_f1"), ("slots", "slot_recall", "intent_accuracy")],
)
def test_a_single_task_neither_learns_nor_scores_the_other(config, tmp_path, task, learnt, left):
    test = icsl_jax.train(config | {"model.task": task}, tmp_path)["test"]
    assert test[learnt] is not None
    assert test[left] is None
    prediction = icsl_jax.load(tmp_path).predict("fly to Oslo")
    assert not (prediction.slots if task == "intent" else prediction.intent)


def test_scores_are_also_given_without_the_lines_that_train_has(trained, data):
    train, test = (
        [u.text for u in icsl_jax.read(data / f"{split}.jsonl")] for split in ("train", "test")
    )
    assert (
        0
        < json.loads((trained / "metrics.json").read_text())["test_not_in_train"]["n"]
        == sum(t not in train for t in test)
    )


def test_tensorboard_reads_each_step_once_after_a_resume(config, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def stop(progress):
        if progress.step == 8:
            raise KeyboardInterrupt

    config = config | {"train.tensorboard": True, "train.checkpoint_every": 5}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, tmp_path, on_progress=stop)
    icsl_jax.train(config, tmp_path)
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("train/loss")] == pytest.approx(
        commands.losses(tmp_path)
    )
    assert [event.step for event in board.Scalars("dev/slot_f1")] == [12, 24]
