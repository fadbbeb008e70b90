"""Training from the labels' own words, with no examples, with traffic, and with sets."""

import json
from collections import defaultdict

import numpy as np
import pytest

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.config.keys import Settings
from icsl_jax.data.descriptions import Described, Descriptions
from icsl_jax.export.folder import export
from icsl_jax.parts import prototypes, zero_shot
from icsl_jax.parts.self_training import share_out
from icsl_jax.training.resolve import resolve_config
from icsl_jax.training.start import unit
from icsl_jax.training.train import prepare
from tests import commands, tiny
from tests.starts import start_of

LABELS = """\
intents:
  weather: is it going to rain or be cold
  play_music:
  INT_03: the user wants to book a flight
  set_alarm: wake me at some time
slots:
  city: where it is
"""
TEXTS = {
    "will it be sunny tomorrow": "weather",
    "put on some jazz songs": "play_music",
    "I need a plane ticket to Oslo": "INT_03",
    "wake me up at six": "set_alarm",
}


def test_a_model_from_no_examples_answers_exports_and_is_corrected(icsl, from_hub, tmp_path):
    from_hub("sentence-transformers/all-MiniLM-L6-v2")
    (labels := tmp_path / "labels.yml").write_text(LABELS)
    out, err = icsl("train", "--labels", labels, "--workdir", run := tmp_path / "run")
    assert "left out" not in err
    assert "no examples to score it on" in out
    assert "already finished" in icsl("train", "--workdir", run)[1]
    assert str(tmp_path) not in (run / "model/icsl.json").read_text()
    export(run / "model", tmp_path / "export", False, list(map(Utterance, TEXTS)))
    *answers, outside = icsl_jax.load(tmp_path / "export").predict([*TEXTS, "fix my tax return"])
    assert [(each.intent, each.out_of_scope) for each in answers] == [
        (intent, False) for intent in TEXTS.values()
    ]
    assert outside.out_of_scope
    assert [(slot.label, slot.value) for slot in answers[2].slots] == [("city", "Oslo")]

    labels.write_text(LABELS.replace("rain", "snow"))
    assert "the labels in" in icsl("train", "--workdir", run, status=2)[1]


@pytest.fixture(scope="module")
def listed(one_layer, tmp_path_factory):
    """A config for the tiny encoder, with one intent that the tiny data lacks."""
    names = {name: None for name, _ in tiny.PATTERNS} | {"noon": "is it noon now"}
    (path := tmp_path_factory.mktemp("listed") / "labels.json").write_text(
        json.dumps({"intents": names})
    )
    return {"data.labels": str(path), "model.encoder": one_layer, "train.precision": "float32"}


def test_no_examples_leave_the_encoder_as_it_is_and_corrections_can_follow(
    listed, one_layer, tmp_path
):
    assert icsl_jax.train(listed, tmp_path / "a")["train"]["utterances"] == 0
    icsl_jax.train(listed | {"seed": 1, "train.learning_rate": 0.5}, tmp_path / "b")
    a, b = (icsl_jax.load(tmp_path / each).inspect("is it cold") for each in "ab")
    np.testing.assert_array_equal(a.intent_logits, b.intent_logits)

    again = listed | {"model.start_from": str(tmp_path / "a"), "train.learning_rate": 3e-3}
    del again["model.encoder"]
    examples = [each for each in tiny.utterances(40) if each.intent != "greet"]
    icsl_jax.train(again, tmp_path / "c", data=[*examples, Utterance("hello Oslo")])
    model = icsl_jax.load(tmp_path / "c")
    assert [model.predict(text).intent for text in ("is it noon now", "fly to Oslo")] == [
        "noon",
        "flight",
    ]
    assert model.predict("fly to Oslo").slots[0].label == "to"
    with pytest.raises(icsl_jax.UserError, match="If it had --labels, give that again"):
        icsl_jax.train(again | {"data.labels": ""}, tmp_path / "d", data=examples)


def test_slots_alone_need_an_adapter(listed, tmp_path):
    (path := tmp_path / "labels.yml").write_text("slots: [city]")
    with pytest.raises(icsl_jax.UserError, match=r"no examples need model\.adapter"):
        icsl_jax.train(listed | {"data.labels": str(path)}, tmp_path / "run")


@pytest.fixture(scope="module")
def on_sets(one_layer, tmp_path_factory):
    words = {"fly": "flight", "cold": "weather", "wake": "alarm"}
    texts = ["fly", "cold", "wake", "fly cold", "cold wake", "", "fly cold wake"]
    records = [
        {"text": f"{text} {end}", "intent": [words[word] for word in text.split()]}
        for text in texts
        for end in ("now", "at noon", "to me", "in it")
    ]
    config = {"model.encoder": one_layer, "train.precision": "float32", "model.pooling": "first"}
    config |= {"train.epochs": 60, "train.learning_rate": 3e-3}
    icsl_jax.train(
        config, run := tmp_path_factory.mktemp("sets"), data={"train": records, "test": records}
    )
    return run


def test_sets_and_no_intent_are_learnt_with_no_setting(on_sets, icsl, tmp_path):
    assert json.loads((on_sets / "metrics.json").read_text())["test"]["intent_f1_micro"] == 1
    icsl("export", on_sets, tmp_path / "out")
    for model in (on_sets, tmp_path / "out"):
        out = icsl("predict", model, "fly wake now", "at noon", "--json")[0]
        new_set, empty = map(json.loads, out.splitlines())
        assert set(new_set["intent"].split("#")) == {"flight", "alarm"}
        assert (empty["intent"], empty["out_of_scope"]) == ([], False)


def test_the_page_keeps_a_text_that_has_no_intent(on_sets, browser, tmp_path):
    from playwright.sync_api import expect

    from tests.serve.browsing import button, download

    with commands.serving(on_sets) as (_, client):
        assert client.post("/predict", json={"text": "at noon"}).json()["intent"] == []
        (page := browser.new_page()).goto(str(client.base_url))
        page.locator("#text").fill("at noon")
        expect(page.locator("#intent")).to_have_value("[]")
        page.locator("#text").fill("fly now")
        expect(page.locator("#intent")).to_have_value("flight")
        button(page, "No intent").click()
        page.locator("#keep").click()
        (kept,) = icsl_jax.read(download(page, tmp_path))
        page.close()
    assert (kept.text, kept.intent) == ("fly now", "")


def made_up(counts, junk=0):
    """Names that lie off their intents' centres, and texts around those centres."""
    rng = np.random.default_rng(0)
    centres = unit(rng.normal(size=(len(counts), 200)))
    names = unit(centres + 0.08 * rng.normal(size=centres.shape))
    intents = np.repeat(np.arange(len(counts)), counts)
    inside = unit(centres[intents] + 0.06 * rng.normal(size=(len(intents), 200)))
    outside, unrelated = (unit(rng.normal(size=(size, 200))) for size in (junk, 231))
    return share_out(names, np.vstack([inside, outside]), unrelated, Settings()), names, centres


def test_even_traffic_moves_the_vectors_to_their_intents_and_junk_is_not_learnt():
    (moved, intents), names, centres = made_up([15] * 20, junk=300)
    assert ((moved - names) * centres).sum(1).min() > 0.1
    assert (intents[:300] == np.repeat(np.arange(20), 15)).all()
    assert (intents[300:] < 0).mean() > 0.8


@pytest.mark.parametrize(("counts", "junk"), [([200] + [3] * 9 + [0] * 10, 0), ([0] * 20, 300)])
def test_skewed_or_unrelated_traffic_is_not_used(counts, junk):
    assert made_up(counts, junk)[0] is None


def test_in_sets_names_with_no_example_lose_what_they_have_in_common():
    names = ["alarm", "flight", "weather"]
    listed = Descriptions("f", dict.fromkeys(names, Described("", 1)))
    vectors = dict(zip(names, 5 + np.eye(3), strict=True))
    start = zero_shot.prepare(start_of([], vectors, "multi", descriptions=listed), Settings())
    np.testing.assert_allclose(start.prototypes, unit(np.eye(3) - 1 / 3))


def test_beside_names_an_example_loses_what_all_requests_have_in_common():
    listed = Descriptions("f", dict.fromkeys(["alarm", "flight"], Described("", 1)))
    vectors = defaultdict(lambda: [0, 0, 1.0], {"wake me": [0.6, 0, 0.8]})
    start = start_of([Utterance("wake me", "alarm")], vectors, descriptions=listed)
    alarm = prototypes.prepare(start, Settings()).prototypes[0]
    assert alarm[0] > 0.9 > 0 > alarm[2]


def test_one_example_does_not_limit_the_size_of_a_set(listed, tmp_path):
    config = listed | {"data.intent_policy": "multi"}
    none, one = (
        prepare(resolve_config(config, tmp_path, data))[0].spec.labels.set_sizes
        for data in (None, [Utterance("fly to Oslo", "flight")])
    )
    assert one == none
    assert {0, 2} <= set(one)


def test_names_do_not_lengthen_the_epochs_of_a_few_examples(listed, tmp_path):
    (labels := tmp_path / "labels.json").write_text(
        json.dumps({"intents": ["flight", *(f"ask about {n * 'a'}" for n in range(2, 42))]})
    )
    config = listed | {"data.labels": str(labels), "train.epochs": 3, "train.batch_size": 4}
    metrics = icsl_jax.train(config, tmp_path / "run", data=[Utterance("fly to Oslo", "flight")])
    assert metrics["train"]["steps"] == 3
