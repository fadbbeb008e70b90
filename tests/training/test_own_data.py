"""What training on a user's own data adds: chosen settings, folds, sets, roles and new labels."""

import json
import re
import shlex

import pytest

import icsl_jax
from tests import commands, tiny
from tests.tiny import marked


def test_sets_roles_and_synonyms_are_predicted(trained_on_sets):
    model = icsl_jax.load(trained_on_sets)
    both, one, outside = model.predict(
        ["wake me at noon, fly to Oslo", "fly from Oslo to Lima", "is it cold"], top_k=2
    )
    assert (set(both.intents), one.intent) == ({"alarm", "flight"}, "flight")
    assert all(confidence > 0.5 for _, confidence in both.ranking)
    assert (both.slots[0].value, both.slots[0].canonical) == ("noon", "12:00")
    assert [(slot.label, slot.role) for slot in one.slots] == [("city", "from"), ("city", "to")]
    assert (one.out_of_scope, outside.out_of_scope) == (False, True)
    assert model.spec.synonyms.canonical("time", "Midday") == "12:00"


def test_top_k_is_ranked_and_the_stored_threshold_decides_scope(icsl, trained):
    out, _ = icsl("predict", trained, "fly to Oslo", "? ?", "--json", "--top-k", 9)
    threshold = json.loads((trained / "model/icsl.json").read_text())["calibration"]["threshold"]
    assert 0 < threshold < 1
    for record in map(json.loads, out.splitlines()):
        confidences = [each["confidence"] for each in record["ranking"]]
        assert record["ranking"][0] == {key: record[key] for key in ("intent", "confidence")}
        assert confidences == sorted(confidences, reverse=True)
        assert sum(confidences) == pytest.approx(1, abs=1e-3)
        assert record["out_of_scope"] == (record["in_scope_confidence"] < threshold)


def test_folds_score_every_line_once(icsl, config, tmp_path):
    arguments = commands.train_arguments(config | {"train.max_steps": 2}, tmp_path)
    out, _ = icsl(*arguments, "--folds", 2)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["test"]["n"] == sum(fold["n"] for fold in metrics["folds"]) == 90
    assert "all folds" in out


@pytest.mark.parametrize("start", ["trained", "trained_on_sets"])
def test_new_labels_leave_the_old_ones_as_they_were(request, tmp_path, start):
    start = request.getfixturevalue(start)
    records = [*icsl_jax.read(start / "gold/dev.jsonl"), marked("hello [Oslo](aaa)", "aaa")]
    source = tiny.write_records(tmp_path / "new.jsonl", records)
    config = {"data.path": source, "model.start_from": start, "train.learning_rate": 0}
    icsl_jax.train(config | {"train.max_steps": 1}, tmp_path / "run")
    old, new = (icsl_jax.load(folder) for folder in (start, tmp_path / "run"))
    assert new.spec.labels.intents == ("aaa", *old.spec.labels.intents)
    assert new.spec.labels.slots == ("aaa", *old.spec.labels.slots)
    assert new.spec.synonyms.without_types() == old.spec.synonyms.without_types()
    before, after = (model.predict("fly from Oslo to Lima") for model in (old, new))
    assert after.intent.removesuffix("#aaa") == before.intent == "flight"
    assert [s.kind for s in after.slots] == [s.kind for s in before.slots] != []


def test_text_that_the_tokenizer_lacks_gets_the_name_of_an_encoder(config, tmp_path, caplog):
    source = tiny.write_records(tmp_path / "a.jsonl", [marked("лети в [Осло](city)", "a")])
    icsl_jax.train(config | {"data.path": source}, tmp_path / "run")
    assert re.search("lacks 100%.*multilingual", caplog.text)


def test_the_walk_through_runs_as_written(icsl, encoder, tmp_path, monkeypatch):
    page = (commands.ROOT / "docs/tutorial.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(commands.ROOT / "examples")
    outputs = []
    for line in re.findall(r"^icsl (.*)", "".join(re.findall(r"(?s)```sh\n(.*?)```", page)), re.M):
        command, _, target = line.partition(" > ")
        quick = [f"--config.model.encoder={encoder}", "--config.train.max_steps=2"]
        outputs.append(icsl(*shlex.split(command), *quick * command.startswith("train"))[0])
        if target:
            (tmp_path / target).write_text(outputs[-1], "utf-8")
    assert "repeat a text with other labels: 1" in outputs[0]
    first, second = (icsl_jax.load(f"runs/{name}").spec.labels for name in ("first", "second"))
    assert set(first.intents) < set(second.intents)
