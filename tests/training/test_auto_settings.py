"""The settings that are chosen for the keys that a config leaves out."""

from dataclasses import asdict

import pytest

from icsl_jax import UserError, Utterance
from icsl_jax.config.settings import flatten, make_settings
from icsl_jax.data.splits import Splits
from icsl_jax.training import auto_settings
from icsl_jax.training.resolve import resolve_config
from tests import tiny


def for_size(config, count):
    splits = Splits([Utterance("x", "a")] * count, [], [])
    return make_settings(auto_settings.choose(config, splits) | config)


def lines(intents, shots):
    return [Utterance(f"{name} {line}", name) for name in intents for line in range(shots)]


def inputs(data, config=None):
    return resolve_config(config, "no-run-is-here", data)


def test_settings_follow_the_size_of_the_data_but_not_over_the_user(caplog):
    caplog.set_level("INFO")
    small, middling, large = (for_size({}, count) for count in (500, 10_000, 200_000))
    assert small.train.epochs > middling.train.epochs > large.train.epochs
    assert small.model.encoder == middling.model.encoder != large.model.encoder
    assert f"train.epochs={inputs(lines('ab', 5)).settings.train.epochs}, " in caplog.messages[0]
    assert inputs(lines("ab", 5), {"train": {"epochs": 1}}).settings.train.epochs == 1


def test_a_wide_encoder_gets_a_lower_rate(tmp_path):
    wide = {"model.encoder": str(tiny.write_encoder(tmp_path, hidden_size=768))}
    assert for_size(wide, 500).train.learning_rate < for_size({}, 500).train.learning_rate


@pytest.mark.parametrize(
    ("data", "config", "head", "dev"),
    [
        (lines("abc", 10), {}, "cosine", 0),
        (lines("ab", 10) + lines("c", 500), {}, "cosine", 0),
        (lines("abc", 30), {}, "cosine", 9),
        (lines("abc", 200), {}, "linear", 60),
        (lines("abc", 200), {"data.shots": 5}, "cosine", 60),
        (lines("abc", 10), {"data.dev_share": 0.2}, "cosine", 6),
        (lines("abc", 10), {"data.intent_policy": "multi"}, "token_cosine", 0),
        (lines("abc", 10), {"model.system": "intent_gating"}, "linear", 3),
    ],
)
def test_few_lines_get_the_cosine_head_and_dev_is_held_out_if_it_can_be_spared(
    data, config, head, dev
):
    found = inputs(data, config)
    assert (found.settings.model.intent_head, len(found.splits.dev)) == (head, dev)


@pytest.mark.parametrize(
    ("others", "policy"),
    [([], "joined"), (["a#b"], "joined"), (["a#b"] * 5, "multi"), ([""], "multi")],
)
def test_sets_are_learnt_as_sets_unless_they_are_rare(others, policy):
    data = lines("ab", 50) + [Utterance(f"more {i}", each) for i, each in enumerate(others)]
    assert inputs(data).settings.data.intent_policy == policy


def test_a_text_with_no_intent_is_refused_where_it_could_not_be_learnt():
    with pytest.raises(UserError, match=r"has no intent, which only data\.intent_policy=multi"):
        inputs([*lines("ab", 5), Utterance("seven", "")], {"data.intent_policy": "joined"})


def test_slots_from_little_data_get_counted_transitions():
    heads = [
        inputs(data).settings.model.slot_head for data in (tiny.utterances(50), lines("ab", 9))
    ]
    assert heads == ["bigram", "softmax"]


@pytest.mark.parametrize("data", [lines("abc", 10), tiny.utterances(50), lines("abc", 1000)])
@pytest.mark.parametrize(
    "keys",
    [
        {"train.epochs": 9, "train.learning_rate": 1e-4},
        {"train.learning_rate": 1e-4},
        {"model.intent_head": "linear"},
        {"model.pooling": "first"},
        {"model.slot_head": "crf"},
        {"data.dev_share": 0.5},
        {"data.dev_share": 0.1, "train.keep": "best", "train.patience": 2},
    ],
    ids=",".join,
)
def test_setting_a_key_changes_that_key_alone(tmp_path, data, keys):
    wide = {"model.encoder": str(tiny.write_encoder(tmp_path, hidden_size=768))}
    plain, changed = (flatten(asdict(inputs(data, wide | each).settings)) for each in ({}, keys))
    assert changed == plain | keys


@pytest.mark.parametrize("keys", [{"train.keep": "best"}, {"train.patience": 2}])
def test_a_key_that_needs_dev_asks_for_it_where_none_is_held_out(keys):
    with pytest.raises(UserError, match=r"needs a dev set.*data\.dev_share=0\.1"):
        inputs(lines("abc", 10), keys)
