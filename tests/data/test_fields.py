"""A record's other fields, through reading, converting and the breakdown of scores."""

import csv
import json

import pytest

import icsl_jax
from icsl_jax import UserError, Utterance, read

FIELDS = [
    {"userId": "u7", "domain": "travel", "context": {"requestedSlots": ["city"]}},
    {"userId": "=1+1", "domain": "home", "@note": "two words"},
]
RECORDS = [
    {"text": "fly to [Oslo](city)", "intent": "flight", **FIELDS[0]},
    {"text": "lights on", "intent": "lights", **FIELDS[1]},
]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def fields(source):
    return [utterance.extra for utterance in read(source)]


def test_every_kind_of_record_keeps_them(write):
    rasa = [{"text": "hi", "intent": "greet", "entities": [], **each} for each in FIELDS]
    sources = [
        RECORDS,
        read(RECORDS),
        write("a.jsonl", lines(RECORDS)),
        write("b.json", json.dumps(RECORDS)),
        write("c.json", json.dumps({"rasa_nlu_data": {"common_examples": rasa}})),
    ]
    assert [fields(source) for source in sources] == [FIELDS] * len(sources)


def test_a_sheets_titles_name_them_and_an_empty_cell_is_none(write):
    sheet = "ID;Text;Intent;Domain;;userId\n7;hi;greet;home;x;u1\n8;bye;leave;;y;\n"
    assert fields(write("a.csv", sheet)) == [
        {"id": "7", "domain": "home", "userId": "u1"},
        {"id": "8"},
    ]


@pytest.mark.parametrize(
    ("name", "lost"),
    [("b.jsonl", []), ("b.csv", []), ("b.conll", ["userId", "@note"]), ("b.yml", ["domain"])],
)
def test_convert_keeps_them_or_names_those_that_it_cannot(icsl, write, tmp_path, name, lost):
    warnings = icsl("convert", write("a.jsonl", lines(RECORDS)), tmp_path / name)[1]
    for field in lost:
        assert f'cannot hold the field "{field}"' in warnings
    if not lost:
        assert fields(tmp_path / name) == FIELDS and "cannot hold" not in warnings
    if name == "b.conll":
        assert fields(tmp_path / name)[0]["context"] == FIELDS[0]["context"]
    if name == "b.csv":
        cells = [cell for row in csv.reader((tmp_path / name).open()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]


@pytest.mark.parametrize("name", ["label", "category", "entities", "tokens", "question"])
def test_our_own_records_stay_exact_whatever_a_field_is_called(write, name):
    intents = ["a", "b", "a,b"]
    records = [Utterance("[x](y)", each, (), extra={name: ["O"]}) for each in intents]
    found = read(write("a.jsonl", lines(each.to_dict() for each in records)))
    assert [each.to_dict() for each in found] == [each.to_dict() for each in records]


def test_what_json_cannot_hold_stops_nothing(write, caplog):
    deep = "[" * 60 + "]" * 60
    line = f'{{"text": "hi", "intent": "a", "x": [NaN], "y": "\\ud83d", "z": {deep}}}\n'
    assert fields(write("a.jsonl", line)) == [{"x": [None]}]
    assert "is left out" in caplog.text


def test_a_field_left_out_of_the_first_record_is_counted_once(write, caplog):
    read(write("a.jsonl", lines([{"text": "hi", "intent": "a", "slots": [], "y": "\ud83d"}])))
    assert "a.jsonl:1: a field is" in caplog.text


def test_polyais_spans_may_lack_a_start_and_overlap(write, caplog):
    labels = [
        {"slot": "time", "valueSpan": {"endIndex": 12}},
        {"slot": "date", "valueSpan": {"startIndex": 5, "endIndex": 12}},
    ]
    records = [
        {"userInput": {"text": "9:45 tonight"}, "labels": labels, "context": FIELDS[0]["context"]},
        {"userInput": {"text": "thanks"}},
    ]
    first, second = read(write("a.json", json.dumps(records)))
    assert [(s.label, s.value) for s in first.slots] == [("time", "9:45"), ("date", "tonight")]
    assert first.extra == {"context": {"requestedSlots": ["city"]}}
    assert second.slots == () and "spans overlap" in caplog.text


def test_scores_are_broken_down_by_a_field_and_by_each_item_of_a_list(icsl, write):
    asked = [["a"], ["a ", "b"], [], None]
    gold = [{"text": "hi", "intent": "x", "Turn": {"asked": each}} for each in asked]
    predicted = [{"text": "hi", "intent": each} for each in "xyxx"]
    groups = icsl_jax.score(gold, predicted, by="turn.asked")["by"]
    found = {value: (each["n"], each["intent_accuracy"]) for value, each in groups.items()}
    assert found == {"a": (2, 0.5), "b": (1, 0.0), "(none)": (2, 1.0)}
    files = write("gold.jsonl", lines(gold)), write("predicted.jsonl", lines(predicted))
    assert ["a", "2", "50.00", "50.00"] in map(
        str.split, icsl("score", *files, "--by", "Turn.asked")[0].splitlines()
    )
    with pytest.raises(UserError, match=r"Did you mean Turn\.asked"):
        icsl_jax.score(gold, predicted, by="Turn.ask")
