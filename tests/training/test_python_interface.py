"""Training and scoring from a program or a notebook."""

import json
import re

import datasets
import numpy as np
import pandas as pd
import pytest

import icsl_jax
from icsl_jax import Slot, UserError, Utterance
from icsl_jax.storage.model_folder import read_weights
from icsl_jax.training.run import Run
from tests import commands, tiny


def records(data, split):
    return commands.read_json_lines(data / f"{split}.jsonl")


def test_a_dataset_and_a_frames_rows_train_as_their_files_do(
    exact_config, exact_run, data, tmp_path
):
    given = {
        "train": datasets.Dataset.from_list(records(data, "train")),
        "validation": pd.DataFrame(records(data, "dev")).itertuples(),
        "test": tiny.utterances(37, 2),
    }
    icsl_jax.train(exact_config, tmp_path, data=given)
    assert commands.results(tmp_path) == commands.results(exact_run)
    assert json.loads((tmp_path / "config.json").read_text())["data"]["path"] == ""
    with pytest.raises(UserError, match="content of train has changed"):
        icsl_jax.train(exact_config, tmp_path, data={"train": tiny.utterances(50)})


def test_the_functions_return_what_the_verbs_print(icsl, trained, exact_run, data):
    def printed(*arguments):
        return json.loads(icsl(*arguments, "--json")[0])

    model, gold = icsl_jax.load(trained), records(data, "test")
    assert icsl_jax.evaluate(trained, data) == printed("evaluate", trained, data)
    assert icsl_jax.evaluate(model, gold) == printed("evaluate", trained, data)
    files = data / "test.jsonl", trained / "predictions/test.jsonl"
    predicted = model.predict([record["text"] for record in gold])
    assert icsl_jax.score(gold, predicted) == icsl_jax.score(*files) == printed("score", *files)
    assert icsl_jax.compare([exact_run], trained) == printed("compare", exact_run, trained)


def test_on_log_sees_the_whole_log_however_the_run_is_reached(exact_config, exact_run, tmp_path):
    def spoiling(line):
        seen.append(json.loads(json.dumps(line)))
        line.clear()
        return "an object of the client's"

    config, seen = exact_config | {"train.checkpoint_every": 5}, []
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, tmp_path, on_progress=commands.stop_after(17))
    for _ in ("resumed", "finished"):
        seen.clear()
        icsl_jax.train(config, tmp_path, on_log=spoiling)
        assert seen == commands.read_json_lines(exact_run / "log.jsonl")
    assert commands.results(tmp_path) == commands.results(exact_run)


@pytest.mark.parametrize(
    ("asks", "room", "steps"),
    [({"last_step": 24}, 64, 24), ({"step": 15}, 1, 15), ({"step": 13}, 2, 16)],
)
def test_on_log_stops_a_run_which_then_finishes(config, tmp_path, monkeypatch, asks, room, steps):
    """Calls of several steps run ahead of the log, by one call."""
    monkeypatch.setattr("icsl_jax.training.train.steps_per_call", lambda *_: room)
    config = config | {"train.epochs": 5, "train.keep": "last"}
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(Run, "finish", lambda *_: 1 / 0)
        icsl_jax.train(config, tmp_path, on_log=lambda line: asks.items() <= line.items())
    metrics = icsl_jax.train(config, tmp_path)
    last = commands.read_json_lines(tmp_path / "log.jsonl")[-1]
    assert metrics["train"]["steps"] == last["last_step"] == steps
    assert metrics["train"]["best_epoch"] == last["epoch"] == 2
    assert metrics["dev"]["slot_loss"] == pytest.approx(last["dev"]["slot_loss"], rel=1e-4)
    assert icsl_jax.load(tmp_path).predict("hello").intent


def test_the_docs_lines_for_mlflow_work_with_its_client(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    docs = (commands.ROOT / "docs/python.md").read_text("utf-8")
    (code,) = re.findall(r"```python\n(import mlflow.*?)```", docs, re.DOTALL)
    exec(code, names := {"icsl_jax": icsl_jax, "config": config})
    mlflow, log = names["mlflow"], commands.read_json_lines(next(tmp_path.glob("runs/*/log.jsonl")))
    mlflow.end_run()

    def history(name):
        found = mlflow.MlflowClient().get_metric_history(mlflow.last_active_run().info.run_id, name)
        return sorted((each.step, each.value) for each in found)

    steps, epochs = ([line for line in log if key in line] for key in ("step", "dev"))
    for name in ("intent_loss", "slot_loss", "learning_rate"):
        assert history(f"train/{name}") == [(r["step"], r[name]) for r in steps]
    for name in ("intent_loss", "slot_loss", "slot_f1"):
        assert history(f"dev/{name}") == [(r["last_step"], r["dev"][name]) for r in epochs]


@pytest.mark.parametrize("text", ["fly to Winston-Salem at noon", "fly to San Jose " * 40])
def test_inspect_shows_what_the_prediction_came_from(trained, text):
    model = icsl_jax.load(trained)
    seen, weights = model.inspect(text), read_weights(trained / "model")
    assert seen.prediction == model.predict(text)
    assert seen.hidden_states.shape == (3, len(seen.pieces), 32)
    assert seen.pieces.tolist() == [tiny.VOCABULARY[each] for each in seen.ids]
    assert seen.pieces[seen.first_pieces][:2].tolist() == seen.words[:2].tolist() == ["fly", "to"]
    assert seen.windows.max() == (0 if len(text) < 50 else 2)
    last = seen.hidden_states[-1, seen.first_pieces]
    by_hand = last @ weights["slot_head.kernel"] + weights["slot_head.bias"]
    np.testing.assert_allclose(seen.tag_logits, by_hand, atol=1e-4)
    assert seen.intent_labels[seen.intent_logits.argmax()] == seen.prediction.intent
    assert seen.tags[2] == seen.tag_labels[seen.tag_logits[2].argmax()] != "O"
    assert len(repr(seen)) < 1000


def test_a_model_prints_its_layers_and_its_size(trained, exported):
    weights = read_weights(trained / "model")
    lines = [line.split() for line in str(icsl_jax.load(trained)).splitlines()]
    assert ["encoder.layer_0-1.qkv", "32", "x", "96", f"{2 * 33 * 96:,}"] in lines
    assert lines[-1] == ["all", f"{sum(array.size for array in weights.values()):,}"]
    export = icsl_jax.load(exported)
    assert "2 layers" in str(export)
    with pytest.raises(UserError, match="An export"):
        export.inspect("hello")


def test_a_drawn_prediction_keeps_text_as_text():
    drawn = Utterance("<i> to <b>", "<u>", (Slot(7, 10, '"><s>', "<b>"),))._repr_html_()
    assert re.findall(r"<(\w+)", drawn) == ["div", "b", "mark", "small"]
    assert "&lt;b&gt; <small>&quot;&gt;&lt;s&gt;" in drawn
