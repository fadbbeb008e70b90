from collections import Counter

import pytest

from icsl_jax import UserError
from icsl_jax.config.keys import DataSettings
from icsl_jax.data import audit
from icsl_jax.data.loading import load_splits
from icsl_jax.data.splits import Splits, fold, hold_out
from tests import tiny
from tests.tiny import marked


def test_path_wins_over_name(data):
    assert len(load_splits(DataSettings(name="atis", path=str(data))).train) == 90


def test_splits_are_found_under_their_usual_names(tmp_path):
    tiny.write_three_files(tmp_path / "Train", ["a"], ["O"], ["x"])
    tiny.write_records(tmp_path / "valid.jsonl", [marked("b", "x")])
    splits = load_splits(DataSettings(path=str(tmp_path)))
    assert (splits.train[0].text, splits.dev[0].text, splits.test) == ("a", "b", [])
    tiny.write_records(tmp_path / "corrections.jsonl", [marked("c", "x")])
    assert [u.text for u in load_splits(DataSettings(path=str(tmp_path))).train] == ["c", "a"]


def test_holding_out_is_stratified_and_keeps_copies_together():
    data = [
        marked(f"{intent} {n}", intent)
        for intent, count in {"a": 50, "b": 20, "c": 1}.items()
        for n in range(count)
    ]
    drawn = hold_out(Splits(data + [marked(u.text.upper(), u.intent) for u in data], [], []))
    train, dev = drawn.train, drawn.dev
    assert Counter(u.intent for u in dev) == {"a": 10, "b": 4}
    assert len(train) + len(dev) == 2 * len(data)
    assert not {u.text.lower() for u in train} & {u.text.lower() for u in dev}


def test_folds_test_every_line_once_and_keep_copies_together():
    data = [marked(f"{intent} {n // 2}", intent) for intent in "ab" for n in range(20)]
    parts = [(s.train, s.test) for s in (fold(Splits(data, [], []), n, 5) for n in range(1, 6))]
    assert Counter(u for _, test in parts for u in test) == Counter(data)
    for train, test in parts:
        assert Counter(u.intent for u in test) == {"a": 4, "b": 4}
        assert not set(train) & set(test)
    with pytest.raises(UserError, match="from 2 to 20 folds"):
        fold(Splits(data, [], []), 1, 21)


RETYPINGS = ["{}", "{}!!!", "{} ?", "please {}", "{} now", "ｏｋ {}"]


def request(number):
    return " ".join(f"{word}{number}" for word in ("send", "the", "blue", "form", "home"))


def test_near_copies_stay_on_one_side_of_dev_and_of_each_fold():
    data = [marked(each.format(request(n)), "a") for n in range(20) for each in RETYPINGS]
    data += [marked(request(n).replace("blue", "bleu"), "a") for n in range(20)]
    splits = Splits(data, [], [])
    for held, count in ((hold_out(splits).dev, 2), (fold(splits, 2, 4).test, 5)):
        numbers = Counter(u.text.partition("home")[2].split()[0].strip("!") for u in held)
        assert list(numbers.values()) == [7] * count


@pytest.mark.parametrize(("templates", "values"), [(1, 10), (3, 40)])
def test_an_intent_of_few_templates_is_still_split(templates, values):
    data = [marked(f"{request(t)} town{n}", "a") for t in range(templates) for n in range(values)]
    assert (
        len(hold_out(Splits(data, [], [])).dev)
        == len(fold(Splits(data, [], []), 1, 10).test)
        == len(data) / 10
    )


def test_no_draw_takes_a_line_that_an_earlier_stage_learnt():
    data = [marked(request(n), "a") for n in range(100)]
    usual = hold_out(Splits(data, [], [])).dev
    learnt = frozenset(u.text for u in [*data[:60], usual[-1]])
    splits = Splits(data, [], [], learnt_before=learnt)
    assert hold_out(splits).dev == [u for u in usual if u.text not in learnt] != []
    tested = [u for number in (1, 2) for u in fold(splits, number, 2).test]
    assert set(tested) == {u for u in data if u.text not in learnt}


def test_one_file_may_hold_all_splits_and_flags_replace_them(tmp_path):
    (tmp_path / "all.csv").write_text("text,intent,split\na,x,train\nb,x,Val\nc,x,test\nd,x,\n")
    other = tiny.write_records(tmp_path / "other.jsonl", [marked("e", "x")])
    for test_path, test in (("", "c"), (str(other), "e")):
        splits = load_splits(DataSettings(path=str(tmp_path / "all.csv"), test_path=test_path))
        assert ["".join(u.text for u in part) for part in splits.parts.values()] == [
            "ad",
            "b",
            test,
        ]


def test_a_folder_with_no_train_says_what_to_type(tmp_path):
    for name in ("dev", "test"):
        tiny.write_records(tmp_path / f"{name}.jsonl", [marked("a", "x")])
    with pytest.raises(UserError, match=r"icsl train \S+dev.jsonl --test \S+test.jsonl"):
        load_splits(DataSettings(path=str(tmp_path)))


def test_the_demo_tests_what_it_does_not_train():
    splits = load_splits(DataSettings(name="demo"))
    seen = {slot.value.lower() for u in splits.train for slot in u.slots}
    values = [slot.value.lower() for u in splits.test for slot in u.slots]
    assert audit.warnings(splits) == []
    assert sum(value not in seen for value in values) > len(values) / 3


SHEET = "text,intent\nhello,greet\n"
YAML = "nlu:\n- intent: greet\n  examples: |\n    - hello\n"


@pytest.mark.parametrize("split", ["dev", "test"])
@pytest.mark.parametrize(
    ("name", "content"),
    [("b.json", SHEET), ("b.yml", YAML), ("b.txt", "hello:O <=> greet\n")],
    ids=["as train", "its own ending", "recognised"],
)
def test_the_format_holds_for_dev_and_test_unless_they_have_another(tmp_path, split, name, content):
    (tmp_path / "a.json").write_text(SHEET)
    (tmp_path / name).write_text(content)
    paths = {"path": str(tmp_path / "a.json"), f"{split}_path": str(tmp_path / name)}
    (found,) = getattr(load_splits(DataSettings(format="csv", **paths)), split)
    assert (found.text, found.intent) == ("hello", "greet")
