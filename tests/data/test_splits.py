from collections import Counter

import pytest

from icsl_jax import UserError, Utterance
from icsl_jax.data.splits import Splits, doubts, hold_out, load_splits
from icsl_jax.settings import DataSettings
from tests import tiny
from tests.tiny import marked


def test_path_wins_over_name(data):
    assert len(load_splits(DataSettings(name="atis", path=str(data))).train) == 90


def test_splits_are_found_under_their_usual_names(tmp_path):
    tiny.write_three_files(tmp_path / "Train", ["a"], ["O"], ["x"])
    tiny.write_records(tmp_path / "valid.jsonl", [marked("b", "x")])
    splits = load_splits(DataSettings(path=str(tmp_path)))
    assert (splits.train[0].text, splits.dev[0].text, splits.test) == ("a", "b", [])
    tiny.write_records(tmp_path / "dev.jsonl", [marked("b", "x")])
    with pytest.raises(UserError, match="could both be the dev set"):
        load_splits(DataSettings(path=str(tmp_path)))


def test_holding_out_is_stratified_and_keeps_copies_together():
    data = [
        marked(f"{intent} {n}", intent)
        for intent, count in {"a": 50, "b": 20, "c": 1}.items()
        for n in range(count)
    ]
    train, dev = hold_out(data + [marked(u.text.upper(), u.intent) for u in data])
    assert Counter(u.intent for u in dev) == {"a": 10, "b": 4}
    assert len(train) + len(dev) == 2 * len(data)
    assert not {u.text.lower() for u in train} & {u.text.lower() for u in dev}


def test_conflicts_leaks_and_missing_labels_are_pointed_out():
    train = [
        marked("hi", "a"),
        marked("Hi", "b"),
        marked("x", "a#b"),
        marked("x", "b#a"),
        Utterance("y", "a"),
    ]
    found = [doubt.partition(",")[0] for doubt in doubts(Splits(train, [], [marked("HI", "a")]))]
    assert found == [
        "Train lines that repeat a text under another intent: 1",
        "Test lines that are also in train: 1",
        'Train lines with no "slots": 1',
    ]


def test_the_demo_tests_what_it_does_not_train():
    splits = load_splits(DataSettings(name="demo"))
    seen = {slot.value.lower() for u in splits.train for slot in u.slots}
    values = [slot.value.lower() for u in splits.test for slot in u.slots]
    assert doubts(splits) == []
    assert sum(value not in seen for value in values) > len(values) / 3
