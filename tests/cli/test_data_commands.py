"""`check` and `convert`."""

import json

import pytest

from icsl_jax import Utterance, read
from tests import tiny
from tests.tiny import marked


def spans(utterances):
    return [(u.intent, [(slot.label, slot.value) for slot in u.slots]) for u in utterances]


def test_check_lists_each_finding_with_its_file_and_line(icsl, tmp_path):
    words, tags = ["hi", "Hi", "to oslo", "x", "x"], ["O", "O", "O I-city", "O", "O"]
    tiny.write_three_files(tmp_path / "train", words, tags, ["a", "A", "a", "a#b", "b#a"])
    more = [marked("[Os](city)lo", "a"), Utterance("y", "a")]
    tiny.write_records(tmp_path / "train_2.jsonl", more)
    tiny.write_records(tmp_path / "test.jsonl", [marked(" ", "a"), marked("HI", "new")])
    report = json.loads(icsl("check", tmp_path, "--json")[0])
    assert report.pop("n") == 9
    assert report.pop("splits")["train"]["intents"] == {"a": 4, "A": 1, "a#b": 1, "b#a": 1}
    assert {
        kind: [f"{each['file'].rpartition('/')[2]}:{each['line']}" for each in found]
        for kind, found in report.items()
    } == {
        "conflicts": ["seq.in:2"],
        "overlap": ["test.jsonl:2"],
        "similar_labels": ["seq.in:2"],
        "unlabelled": ["train_2.jsonl:2"],
        "blank": ["test.jsonl:1"],
        "rare_labels": ["train_2.jsonl:1", "seq.in:2", "seq.in:4"],
        "unseen_labels": ["test.jsonl:2"],
        "broken_bio": ["seq.in:3"],
        "inside_words": ["train_2.jsonl:1"],
    }
    assert "seq.in:2: 'Hi' is A here and a at" in icsl("check", tmp_path)[0]


@pytest.mark.parametrize("name", ["out.jsonl", "out.conll", "out"])
def test_a_round_trip_keeps_every_utterance_and_span_in_order(icsl, tmp_path, name):
    data = [*tiny.utterances(30), marked("# [#1](rank) _ [Os](city)lo", "a#b")]
    source = tiny.write_records(tmp_path / "in.jsonl", data)
    _, err = icsl("convert", source, tmp_path / name)
    icsl("convert", tmp_path / name, tmp_path / "back.jsonl")
    back = read(tmp_path / "back.jsonl")
    assert spans(back) == spans(data)
    assert (
        ("spacing" in err) == (name == "out") == ([u.text for u in back] != [u.text for u in data])
    )


def test_what_a_format_cannot_hold_is_said(icsl, tmp_path):
    source = tmp_path / "nlu.yml"
    source.write_text(tiny.RASA_YAML)
    _, err = icsl("convert", source, tmp_path / "a.conll")
    assert all(loss in err for loss in ("roles: 3", "canonical values: 2", "'midday'"))
    assert "roles" not in icsl("convert", source, tmp_path / "a.jsonl")[1]
    assert read(tmp_path / "a.jsonl") == read(source)


def test_unknown_labels_and_splits_survive_or_are_refused(icsl, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text('{"text": "a", "intent": "x", "split": "dev"}\n{"text": "b", "slots": []}\n')
    icsl("convert", source, tmp_path / "a.conll")
    assert [(u.intent, u.slots, u.split) for u in read(tmp_path / "a.conll")] == [
        ("x", None, "dev"),
        (None, (), None),
    ]
    assert (
        "in.jsonl:2: the three files need an intent"
        in icsl("convert", source, tmp_path / "b", status=2)[1]
    )
    assert "slots are unknown" in icsl("convert", source, tmp_path / "b", "--split", "dev")[1]


@pytest.mark.parametrize("out", ["in.jsonl", ".", "notes", "out.csv"])
def test_convert_overwrites_neither_its_input_nor_a_folder(icsl, tmp_path, out):
    source = tiny.write_records(tmp_path / "in.jsonl", tiny.utterances(3))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("mine")
    icsl("convert", source, tmp_path / out, status=2)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in.jsonl", "mine.txt", "notes"]
