"""Sheets and records as people have them, and `--columns`."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import UserError, read
from icsl_jax.config.keys import DataSettings
from icsl_jax.data.formats import cells, stream_texts
from icsl_jax.data.loading import read_splits

PAIRS = [("lost my card", "card"), ("top up", "top"), ("card gone", "card")]


def pairs(utterances):
    return [(u.text, u.intent) for u in utterances]


def lines(row, before=""):
    return before + "".join(row.replace("TEXT", t).replace("NAME", i) + "\n" for t, i in PAIRS)


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        (
            "a.csv",
            lines("1;TEXT;NAME", "Export\nNr;Frage;Absicht, grob\n"),
            "text=frage, intent=Absicht, grob",
        ),
        ("a.csv", lines("TEXT,x,NAME", "text,label,fine\n"), "intent=fine"),
        ("a.csv", lines("TEXT,x,NAME", "text,label,fine\n"), "text=1,intent=3"),
        ("a.csv", lines("NAME,TEXT", "Absicht,Frage\n"), {"text": 2, "intent": "Absicht"}),
        ("a.csv", lines("NAME,TEXT"), "text=2,intent=1"),
        ("a.txt", lines("TEXT\tNAME"), "text=1,intent=2"),
        ("a.txt", lines("TEXT|NAME", "q|a\n"), "text=q,intent=a"),
        ("a.jsonl", lines('{"Q": "TEXT", "text": "x", "A": "NAME"}'), "text=q,intent=a"),
        ("a.jsonl", lines('["NAME", "TEXT"]'), "text=2,intent=1"),
        ("a.json", json.dumps(PAIRS), "text=1,intent=2"),
        (
            "a.jsonl",
            lines('{"annot_utt": "TEXT", "intent": "x", "scenario": "NAME"}'),
            "intent=scenario",
        ),
        ("a.jsonl", lines('{"text": "TEXT", "label": "NAME"}'), None),
        ("a.jsonl", lines('{"sentence": "TEXT", "category": ["NAME"]}'), None),
        ("a.json", json.dumps({"train": [{"query": t, "label": i} for t, i in PAIRS]}), None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_fields_are_found_by_title_or_position(write, caplog, name, text, columns):
    path = write(name, text)
    assert pairs(read(path, columns=columns)) == PAIRS
    assert pairs(stream_texts(path, "utf-8", None, columns)) == PAIRS
    assert "first row" not in caplog.text


def test_a_header_that_positions_make_data_is_pointed_out(write, caplog):
    read(write("a.csv", lines("TEXT,NAME", "Frage,Absicht\n")), columns="text=1,intent=2")
    assert "a.csv:1: the first row is read as data" in caplog.text
    with pytest.raises(UserError, match=r"a\.csv:1: the first row seems to hold titles"):
        read(write("a.csv", "Frage,Absicht\n" + lines("TEXT,NAME") * 7), columns="text=1,intent=2")


def test_a_quoted_text_may_run_over_lines(write, caplog):
    assert read(write("a.csv", 'text,intent\n"hello, you\nthere",x'))[0].text == "hello, you\nthere"
    assert not caplog.text


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("intent=Absich", 'no column or key for intent=Absich.*"Absicht"'),
        ("intent=7", "no column or key for intent=7"),
        ("text=Frage", "no column or key for text=Frage"),
        ("txt=1", "Did you mean text"),
        ("text=0", "count positions from 1"),
        ("text", "cannot be read"),
    ],
)
def test_a_column_that_is_not_there_is_refused(write, columns, message):
    with pytest.raises(UserError, match=message):
        read(write("a.csv", lines("TEXT,NAME", "text,Absicht\n")), columns=columns)


def test_our_own_records_may_lie_beside_a_sheet_or_be_its_test_set(write, tmp_path):
    write("data/a.csv", lines("NAME,TEXT"))
    ours = write("data/b.jsonl", '{"text": "hi", "intent": "greet"}')
    settings = DataSettings(
        path=str(tmp_path / "data"), test_path=str(ours), columns="text=2,intent=1"
    )
    splits = read_splits(settings)
    assert pairs(splits.train) == [*PAIRS, *pairs(splits.test)] == [*PAIRS, ("hi", "greet")]


@pytest.mark.parametrize(
    ("name", "text", "unused"),
    [
        (
            "a.csv",
            lines("TEXT,NAME,", "sentence,label,\n") + "x,y,look\n",
            "column 3, which has no title (a.csv:5)",
        ),
        ("a.csv", lines("0,TEXT,NAME", ",text,intent\n"), "column 1, which has no title"),
        ("a.csv", lines("TEXT,NAME,urgent", "text,intent,tags\n"), 'the column "tags"'),
        ("a.jsonl", lines('{"text": "TEXT", "intent": "NAME", "label": 3}'), 'the key "label"'),
        (
            "a.jsonl",
            lines('{"text": "TEXT", "class": "NAME", "tags": ["urgent"]}'),
            'the key "tags"',
        ),
    ],
)
def test_what_is_not_used_is_named(write, caplog, name, text, unused):
    utterances = read(write(name, text))
    assert (pairs(utterances)[:3], utterances[0].slots) == (PAIRS, None)
    assert unused in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"text": ["hi", "bye"], "label": ["a", "b"]}', ':1: "text" is a list'),
        ("a.jsonl", '{"text": ["I say hi", "I say bye"], "tags": ["a", "b"]}', "whole texts"),
        ("a.csv", "my card,card\nwhat is this,question\n", "no header.*'my card,card'.*--columns"),
        ("a.csv", "text,intent\n" + "".join(f"a,say {n}\n" for n in range(30)), "swapped"),
        (
            "a.jsonl",
            '{"message": "started", "level": 1}\n' * 30,
            "keys are message, level.*--columns",
        ),
    ],
)
def test_a_sheet_or_log_that_is_not_data_is_refused(write, name, text, message):
    with pytest.raises(UserError, match=message):
        read(write(name, text))


@pytest.mark.parametrize(
    ("separator", "cell"),
    [
        ("\t", '"Blue Moon" by anyone'),
        (",", '"Blue Moon" by anyone'),
        ("\t", '"never closed'),
        ("\t", '"a" or "b"'),
    ],
)
def test_a_cell_may_open_with_a_quote_that_is_text(write, separator, cell):
    text = f'text,intent\n{cell},play\n12" vinyl,buy\n"quoted",x\n'.replace(",", separator)
    assert [u.text for u in read(write("a.tsv", text))] == [cell, '12" vinyl', "quoted"]


@given(
    st.lists(
        st.lists(
            st.text('a",\t;', min_size=1, max_size=5).map("x{}x".format)
            | st.text('a",', max_size=4),
            min_size=2,
            max_size=3,
        ),
        max_size=3,
    ),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_unchanged(rows, separator):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows(rows)
    assert [row for _, row in cells.rows(stream.getvalue().splitlines(), separator, 1)] == rows


@pytest.mark.parametrize("cell", ["=1+1", "-5", " =1+1", "\t@a", "\r\n+1", "\xa0-1"])
def test_a_formula_is_guarded_even_after_white_space(cell):
    assert cells.guarded(cell) == f"'{cell}"


@given(st.text("a '=+@-\t", min_size=1).map(str.strip).filter(bool))
def test_reading_takes_off_the_guard_and_no_other_apostrophe(cell):
    assert cells.of_line(cells.guarded(cell), ",") == [cell]


def test_a_markdown_link_is_text(write):
    text = "see [this](https://example.org/a_(b)) or [that](./b) in [Oslo](city)"
    (utterance,) = read(write("a.csv", f"text,intent\n{text},help\n"))
    assert utterance.text == text.replace("[Oslo](city)", "Oslo")
    assert [slot.label for slot in utterance.slots] == ["city"]


@pytest.mark.parametrize(
    ("name", "intents"),
    [
        *((name, (name,)) for name in ("C#", "#1", "C# basics", "c#_basics", "issue #5", "a+b")),
        *((name, ("a", "b")) for name in ("a#b", "a # b", "a#b#a")),
        ("C##F#", ("C#", "F#")),
    ],
)
def test_a_hash_parts_intents_only_between_two_names(write, name, intents):
    assert read(write("a.csv", f"text,intent\nx,{name}\n"))[0].intents == intents


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (
            b"text,intent\n" + b"a,b\n" * 9000 + b"to K\xf6ln,b\n",
            "utf-8",
            ":9002: the byte 0xF6 after 'to K'",
        ),
        ("text\na\n".encode("utf-16") + b"\x00\xd8a\x00", "utf-16", ":3: the byte 0x00"),
        ("text\n".encode("utf-16-le"), "utf-8", ":1: the byte 0x00 after 't'"),
    ],
    ids=["late", "utf-16", "no mark"],
)
def test_a_byte_that_cannot_be_decoded_gets_its_line(tmp_path, content, encoding, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(UserError, match=f"{message}.*--encoding"):
        read(tmp_path / "a.csv", encoding)
