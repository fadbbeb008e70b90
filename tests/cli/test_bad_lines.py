"""`convert --skip-bad-lines`, and data in which no label is found."""

import json

import pytest

import icsl_jax
from icsl_jax import UserError, read
from icsl_jax.config.keys import DataSettings
from icsl_jax.data.loading import read_splits
from icsl_jax.data.sources import stream_texts
from tests import tiny

SPOILED = {
    "a.jsonl": (2, '{"text": "one", "intent": "x"}\n{"text": "ba\n{"text": "two", "intent": "x"}'),
    "a.json": (2, '[{"text": "one", "label": "x"},\n{"txt": 1},\n{"text": "two", "label": "x"}]'),
    "clinc.json": (2, '{"train": [["one", "x"],\n["bad"],\n["two", "x"]]}'),
    "snips.json": (3, '{\n"x": [{"data": [{"text": "one"}]},\n{},{"data": [{"text": "two"}]}]}'),
    "cells.csv": (3, "text,intent\none,x\nbad, line,x\ntwo,x"),
    "quote.csv": (3, 'text,intent\none,x\n"bad,x\ntwo,x'),
    "quotes.csv": (3, 'text,intent\none,x\n"bad,x\nworse",x\ntwo,x'),
    "words.csv": (3, "sent_id,word,tag\n1,one,B-x\n2,bad,O\n2,row,\n3,two,O\n3,,O\n3,,O"),
    "a.yml": (5, "nlu:\n- intent: x\n  examples: |\n    - one\n    - [bad](\n    - two"),
    "a.md": (3, "## intent:x\n- one\n## intent y\n- not of x\n## intent:x\n- two"),
    "row.conll": (4, "one O\nx\n\nbad O O\nrow O\nx\n\ntwo O\nx"),
    "alone.conll": (5, "one O\nx\n\nbad O\nB-city\n\ntwo O\nx"),
    "a.txt": (2, "one:O <=> x\nbad <=> x\ntwo:O <=> x"),
    "a.iob": (2, "BOS one EOS\tO O x\nBOS bad line EOS\tO O x\nBOS two EOS\tO O x"),
}


@pytest.mark.parametrize("name", SPOILED)
def test_a_bad_line_is_refused_with_the_way_out_or_skipped_and_named(icsl, tmp_path, name):
    (line, text), source, out = SPOILED[name], tmp_path / name, tmp_path / "out.jsonl"
    source.write_text(text)
    assert "--skip-bad-lines" in icsl("convert", source, out, status=2)[1]
    assert f"Skipped {source}:{line}" in icsl("convert", source, out, "--skip-bad-lines")[1]
    assert [u.text for u in read(out)] == ["one", "two"]


def test_every_skipped_line_is_named_however_many(icsl, tmp_path):
    tags = ["B-x", "O O", "O"] * 1100
    source = tiny.write_three_files(tmp_path / "in", ["a"] * 3300, tags, ["i"] * 3300)
    out, err = icsl("convert", source, tmp_path / "out.jsonl", "--skip-bad-lines")
    assert "Wrote 2200" in out and "skipped: 1100" in out and err.count("Skipped") == 1100


def test_values_that_are_twice_in_their_texts_do_not_keep_a_set_out(icsl, tmp_path):
    rows = [{"text": text, "slots": {"city": "北京"}} for text in ["去北京"] * 2 + ["北京到北京"]]
    (tmp_path / "a.json").write_text(json.dumps(rows * 12))
    out, err = icsl("convert", tmp_path / "a.json", tmp_path / "out.jsonl", "--skip-bad-lines")
    assert "Wrote 24" in out and err.count("2 times") == 12 and "record 36" in err


def test_a_bad_row_between_sentences_costs_both_and_cuts_neither(icsl, tmp_path):
    rows = ["id,word,tag", "1,one,B-x", "2,a,O", "2,b,O", "3,1,000,O", "3,c,O", "4,two,O", "4,,O"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    icsl("convert", tmp_path / "a.csv", tmp_path / "out.jsonl", "--skip-bad-lines")
    assert [u.text for u in read(tmp_path / "out.jsonl")] == ["one", "two"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"text": "a", "label": [0, 1, 0]}\n{"text": "b", "label": [1, 0, 0]}', "hot"),
        ("a.conll", "to 0\noslo 1\n\n" * 2 + "hi 0\nyou 0\n\n" * 5, "is an id"),
        ("a.csv", "text,intent\n" + "a,b\n" * 3 + "a,b,c\n" * 12, "not skipped one by one"),
        ("a.csv", "text,intent\n1,a\n2,b\n3,c\nbad,line,c", "the texts are all numbers"),
        ("a.json", '{"train": [["a", "b"]], "test": 5, "dev": [["c", "d"]]}', "must be a list"),
    ],
    ids=lambda value: value[:15],
)
def test_a_misread_file_is_not_skipped_line_by_line(icsl, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    out = tmp_path / "out.jsonl"
    assert message in icsl("convert", tmp_path / name, out, "--skip-bad-lines", status=2)[1]
    assert not out.exists()


@pytest.fixture
def unlabelled(tmp_path):
    (tmp_path / "texts.csv").write_text("text,topic\nhi,greet\n")
    return tmp_path / "texts.csv"


@pytest.fixture
def labelled(tmp_path):
    (tmp_path / "train.csv").write_text("text,intent\nhi,greet\n")
    return tmp_path / "train.csv"


def test_data_with_no_label_is_refused_where_labels_are_needed(
    icsl, unlabelled, labelled, tmp_path
):
    for command in [
        ("check", unlabelled),
        ("check", tmp_path),
        ("check", labelled, "--dev", unlabelled),
        ("check", labelled, "--test", unlabelled),
        ("convert", unlabelled, tmp_path / "out.jsonl"),
        ("score", unlabelled, labelled),
        ("score", labelled, unlabelled),
        ("evaluate", "no-model", unlabelled),
    ]:
        error = icsl(*command, status=2)[1].partition("error:")[2]
        assert f"{unlabelled}:2: {unlabelled} has no labels" in error and '"topic"' in error


@pytest.mark.parametrize("record", [{"text": "hi"}, {"text": "hi", "slots": []}])
def test_records_with_no_label_are_refused_too(labelled, record):
    for data in ([record], {"train": labelled, "tests": {"de": [record]}}):
        with pytest.raises(UserError, match="has no labels"):
            read_splits(DataSettings(), data)


def test_a_split_with_no_label_may_be_replaced_and_finding_nothing_may_be_scored(
    labelled, tmp_path
):
    (tmp_path / "test.csv").write_text("text\nhi\n")
    assert read_splits(DataSettings(path=str(tmp_path), test_path=str(labelled))).test
    assert icsl_jax.score(labelled, [{"text": "hi", "slots": []}])["intent_accuracy"] == 0


def test_texts_are_read_for_predicting_whatever_their_labels(unlabelled, tmp_path):
    records = [{"text": "a[0](", "label": [0.2, 0.8]}, {"text": "b", "entities": [[5, 9, "x"]]}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "b.jsonl").write_text('{"text": "f[x](y)"}')
    expected = {unlabelled.name: ["hi"], "a.jsonl": ["a[0](", "b"], "b.jsonl": ["f[x](y)"]}
    for name, texts in expected.items():
        assert [u.text for u in stream_texts(str(tmp_path / name), "utf-8", None)] == texts
