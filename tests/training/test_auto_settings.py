"""The settings that are chosen for the keys that a config leaves out."""

import pytest

from icsl_jax import Utterance
from icsl_jax.config.settings import make_settings
from icsl_jax.data.splits import Splits
from icsl_jax.system.clock import Clock
from icsl_jax.training import auto_settings
from icsl_jax.training.inputs import read_inputs
from tests import tiny


def for_size(config, count):
    splits = Splits([Utterance("x", "a")] * count, [], [])
    return make_settings(auto_settings.choose(config, splits) | config)


def lines(intents, shots):
    return [Utterance(f"{name} {line}", name) for name in intents for line in range(shots)]


def inputs(data, config=None):
    return read_inputs(config or {}, Clock(), data)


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
        (lines("abc", 10), {"train.keep": "best"}, "cosine", 3),
        (lines("abc", 10), {"train.patience": 2}, "cosine", 3),
        (lines("abc", 10), {"model.intent_head": "linear"}, "linear", 3),
        (lines("abc", 10), {"model.pooling": "first"}, "linear", 3),
        (lines("abc", 10), {"train.epochs": 9}, "cosine", 0),
        (lines("abc", 10), {"train.epochs": 9, "train.learning_rate": 1e-4}, "linear", 3),
        (lines("abc", 10), {"data.intent_policy": "multi"}, "linear", 3),
        (lines("abc", 10), {"model.system": "intent_gating"}, "linear", 3),
    ],
)
def test_few_lines_get_the_cosine_head_and_dev_is_held_out_if_it_can_be_spared_or_is_needed(
    data, config, head, dev
):
    found = inputs(data, config)
    assert (found.settings.model.intent_head, len(found.splits.dev)) == (head, dev)


def test_slots_from_little_data_get_counted_transitions():
    heads = [
        inputs(data).settings.model.slot_head for data in (tiny.utterances(50), lines("ab", 9))
    ]
    assert heads == ["bigram", "softmax"]
