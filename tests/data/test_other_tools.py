"""What other tools' exports mean, where a plain reading would train on something else."""

import json

import pandas as pd
import pytest

from icsl_jax import UserError, read
from icsl_jax.config.keys import DataSettings, Settings
from icsl_jax.data.loading import read_splits
from icsl_jax.storage.origin import new_origin


def essence(utterances):
    return [
        (u.text, u.intent, u.slots and [(s.kind, s.value) for s in u.slots]) for u in utterances
    ]


def lines(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    ("plain", "marked", "values"),
    [
        ("明天成都会下雨吗", "[a : 明天] [b : 成都] 会下雨吗", ["明天", "成都"]),
        ("放Blue Train吧", "放 [a : blue train] 吧", ["Blue Train"]),
        ("7時に起こして", "[a : 7 時] に 起こして", ["7時"]),
        ("ปลุกฉัน พรุ่งนี้ด้วย", "ปลุกฉัน [a : พรุ่งนี้] ด้วย", ["พรุ่งนี้"]),
        ("내일은 어때", "[a : 내일] 은 어때", ["내일"]),
        ("l'aube, vite", "l' [a : aube] , vite", ["aube"]),
    ],
)
def test_massives_spans_lie_on_its_plain_text(plain, marked, values, caplog):
    (utterance,) = read([{"utt": plain, "annot_utt": marked}])
    assert utterance.text == plain
    assert [plain[slot.start : slot.end] for slot in utterance.slots] == values
    assert not caplog.text


@pytest.mark.parametrize("plain", [{}, {"utt": "今天的"}], ids=["no plain text", "another"])
def test_a_marked_text_that_must_serve_gives_no_slot_away(plain):
    (utterance,) = read([{"annot_utt": "查 [a : 明天] [b : 成都] 天气 to [c : Oslo] now"} | plain])
    assert utterance.text == "查明天成都天气 to Oslo now"


def test_a_value_that_slurp_respells_keeps_the_marked_text(caplog):
    record = {"sentence": "to new port", "sentence_annotation": "to [city : newport]"}
    assert essence(read([record])) == [("to newport", None, [("city", "newport")])]
    assert "differs from the plain one" in caplog.text


@pytest.mark.parametrize(
    ("done", "unreached"),
    [
        ({"cats": ["go"], "entities": [[3, 7, "city"]]}, {"cats": [], "entities": []}),
        ({"cats": ["go", "ask"], "label": [[3, 7, "city"]]}, {"cats": [], "label": []}),
        ({"label": ["go"]}, {"label": []}),
        ({"labels": ["go"], "Comments": []}, {"labels": [], "Comments": []}),
        ({"accept": ["go"]}, {"accept": []}),
        ({"id": 1, "label": ["go", "ask"]}, {"id": 2, "label": []}),
        ({"intent": "go", "label": [{"start": 3, "end": 7, "labels": ["city"]}]}, {}),
    ],
    ids=str,
)
def test_a_line_that_nobody_has_reached_is_unlabelled(tmp_path, done, unreached):
    records = [{"text": "to Oslo"} | done, {"text": "to Riga"} | unreached]
    pd.DataFrame(records).to_csv(tmp_path / "a.csv", index=False)
    for source in (records, tmp_path / "a.csv"):
        assert [u.is_labelled for u in read(source)] == [True, False]


def test_a_line_that_is_half_done_keeps_its_half():
    records = [
        {"text": "to Oslo", "cats": [], "entities": [[3, 7, "city"]]},
        {"text": "hi", "cats": ["greet"], "entities": []},
    ]
    assert essence(read(records)) == [("to Oslo", None, [("city", "Oslo")]), ("hi", "greet", ())]


@pytest.mark.parametrize(
    ("key", "some", "none"),
    [
        ("intent", "a", []),
        ("labels", ["a"], []),
        ("label", ["a", "b"], []),
        ("cats", {"a": 1}, {"a": 0}),
    ],
)
def test_the_empty_set_can_still_be_written(key, some, none):
    assert read([{"text": "x", key: some}, {"text": "y", key: none}])[1].intent == ""


def test_doccanos_spans_alone_cannot_show_what_is_unreached(caplog):
    labels = ([[3, 7, "city"]], [])
    assert (
        read([{"text": "to Oslo", "label": each, "Comments": []} for each in labels])[1].slots == ()
    )
    assert "data:2: a line with no span is learnt as having none" in caplog.text


@pytest.mark.parametrize(
    ("evidence", "value"),
    [(("👍 go to Oslo", 9, 13), "北京"), (("👍 to Oslo now", 5, 9), "京玩")],
    ids=["utf-16", "code points"],
)
def test_a_file_counts_its_offsets_in_one_way(tmp_path, caplog, evidence, value):
    rows = [("😀我要去北京玩", 5, 7), *[("去上海", 1, 3)] * 300, evidence]
    records = [{"text": text, "label": [[start, end, "city"]]} for text, start, end in rows]
    pd.DataFrame(records).to_csv(tmp_path / "a.csv", index=False)
    for source in (records, tmp_path / "a.csv"):
        assert read(source)[0].slots[0].value == value
    assert not caplog.text


def test_a_count_that_nothing_shows_gets_a_warning(caplog):
    assert read([{"text": "😀我要去北京玩", "label": [[4, 6, "city"]]}])[0].slots[0].value == "北京"
    assert "data:1: nothing shows whether" in caplog.text


@pytest.mark.parametrize(
    ("title", "between"),
    [("examples", "|"), ("text", " | "), ("text", "\n"), ("phrase", "; "), ("examples", ", ")],
)
def test_several_examples_in_a_cell_are_refused(write, title, between):
    cells = [between.join(texts) for texts in (["hi", "hey", "yo"], ["bye", "see you", "ciao"])]
    path = write("a.csv", f'intent,{title}\ngreet,"{cells[0]}"\nleave,"{cells[1]}"\n')
    with pytest.raises(UserError, match=r"a\.csv:2: .* seems to be several examples"):
        read(path)
    own = [{"text": cell, "intent": cell[:2], "slots": None} for cell in cells]
    assert [u.text for u in read(own)] == cells


def test_messages_may_have_several_lines():
    assert read([{"messages": "Hello,\nwhere is it; say", "intent": "track"}] * 2)


TREES = "request\tparse\nrain in Oslo\t[IN:WEATHER rain in [SL:PLACE Oslo ] ]\n"


@pytest.mark.parametrize("columns", [None, "text=request,intent=parse", "text=1,intent=2"])
def test_a_column_of_trees_gives_their_roots_and_slots(write, columns):
    found = read(write("a.tsv", TREES), columns=columns)
    assert essence(found) == [("rain in Oslo", "WEATHER", [("PLACE", "Oslo")])]


@pytest.mark.parametrize(
    ("entity", "kind"),
    [
        ({"entity": "city:city"}, "city"),
        ({"entity": "wit$location:location"}, "wit$location"),
        ({"entity": "city:to"}, "city|role=to"),
        ({"name": "city", "role": "city"}, "city"),
    ],
)
def test_wits_export_is_read_from_its_folder(write, entity, kind):
    entity |= {"start": 3, "end": 7, "body": "Oslo", "entities": []}
    utterance = {"text": "to Oslo", "entities": [entity], "traits": [], "intent": "go"}
    write("app/entities/city.json", '{"name": "city", "keywords": [{"keyword": "Oslo"}]}')
    write("app/replies.json", '{"replies": [{"text": "Hello"}]}')
    path = write("app/utterances/utterances-1.json", json.dumps({"utterances": [utterance]}))
    assert essence(read(path.parent.parent)) == [("to Oslo", "go", [(kind, "Oslo")])]


@pytest.mark.parametrize("format", [None, "json"])
def test_records_may_lie_under_any_key(write, format):
    record = '{"q": "hi", "a": "greet"}'
    path = write("a.json", f'{{"version": 2, "tags": ["x"], "rows": [\n{record},\n{record}\n]}}')
    with pytest.raises(UserError, match="--columns text=KEY,intent=KEY"):
        read(path)
    found = read(path, format=format, columns="text=q,intent=a")
    assert essence(found) == [("hi", "greet", None)] * 2


def test_label_studios_full_json_is_refused_for_the_export_that_is_read(write):
    task = {"id": 1, "data": {"text": "hi"}, "annotations": [{"result": []}]}
    for name, content in (("a.json", [task]), ("a.jsonl", task)):
        with pytest.raises(UserError, match="Export the project as JSON-MIN"):
            read(write(name, json.dumps(content)))
    spans = [{"start": 3, "end": 7, "text": "Oslo", "labels": ["city"]}]
    found = read([{"said": "to Oslo", "aim": "go", "ner": spans}], columns="text=said,intent=aim")
    assert essence(found) == [("to Oslo", "go", [("city", "Oslo")])]


def test_prodigys_choices_are_intents_and_what_it_ignored_is_left_out(write, caplog):
    answers = [(["go"], "accept"), (["go", "ask"], "accept"), (["go"], "ignore")]
    records = ({"text": "hi", "accept": accept, "answer": answer} for accept, answer in answers)
    assert [u.intent for u in read(write("a.jsonl", lines(*records)))] == ["go", "go#ask"]
    assert "a.jsonl:3: a line that was ignored in Prodigy is left out" in caplog.text


@pytest.mark.parametrize(
    "slots", [{"a": "杭州", "b": "杭州东站"}, {"a": "去杭州", "b": "杭州东站"}]
)
def test_a_value_in_another_slot_is_called_that(slots):
    with pytest.raises(UserError, match=r"data:1: the a .* lies inside another slot"):
        read([{"text": "带我去杭州东站", "slots": slots}])


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("entity_type,entity_value,start_offset,end_offset", "country,Peru,8,12"),
        ("label,start,end", "country,8.0,12.0"),
        ("slot_name,slot_value", "country,Peru"),
        ("entity,value", "country,Peru"),
    ],
)
def test_a_span_in_several_columns_is_refused(write, titles, cells):
    sheet = f"text,intent,{titles}\nhello,greet\nship to Peru,ship,{cells}\n"
    with pytest.raises(UserError, match=r"a\.csv:3: the slot 'Peru' is spread over columns"):
        read(write("a.csv", sheet))
    assert read(write("a.csv", sheet.replace("to Peru", "to [Peru](country)")))[1].slots


@pytest.mark.parametrize("fields", [{"start": 120, "end": 124}, {"value": "Peru"}, {"entity": "x"}])
def test_other_columns_are_not_taken_for_a_span(fields):
    assert read([{"text": "ship to Peru", "intent": "ship"} | fields])[0].extra == fields


def test_nlupps_longer_slot_keeps_what_the_shorter_leaves(write, caplog):
    slots = {
        "date": {"text": "this evening", "span": [12, 24], "value": {"day": 1}},
        "time_period": {"text": "evening", "span": [17, 24], "value": {"hours": 4}},
    }
    record = {"text": "book it for this evening", "intents": ["book"]}
    found = read(write("fold0.json", json.dumps([record | {"slots": slots}])))
    assert essence(found)[0][2] == [("date", "this"), ("time_period", "evening")]
    assert "fold0.json:1: spans overlap" in caplog.text


@pytest.mark.parametrize("more", ["responses: {}", 'version: "3.1"'])
def test_rasas_own_intents_need_not_be_in_its_domain(write, more):
    names = ("greet", "restart", "back", "session_start", "nlu_fallback")
    data = write("a.jsonl", lines(*({"text": name, "intent": name} for name in names)))
    labels = write("domain.yml", f"intents: [greet]\n{more}")
    splits = read_splits(DataSettings(path=str(data), labels=str(labels)))
    assert (len(splits.train), list(splits.descriptions.intents)) == (5, ["greet"])
    with pytest.raises(UserError, match="has no intent restart"):
        read_splits(DataSettings(path=str(data), labels=str(write("a.yml", "intents: [greet]"))))


def test_offsets_in_columns_are_noticed_in_chinese_too():
    with pytest.raises(UserError, match="the slot '北京' is spread over columns"):
        read([{"text": "去北京玩吧", "start": 1, "end": 3, "label": "city"}])


@pytest.mark.parametrize("mend", [{"intent": "out_of_scope"}, {"out_of_scope": False}])
def test_a_rejected_prediction_is_trained_on_only_once_it_is_mended(mend):
    guess = {"text": "asdf", "intent": "go", "confidence": 0.2, "out_of_scope": True, "slots": []}
    with pytest.raises(UserError, match="data:1: 'asdf' is marked out of scope"):
        new_origin(Settings(), read_splits(DataSettings(), [guess]))
    assert new_origin(Settings(), read_splits(DataSettings(), [guess | mend]))
