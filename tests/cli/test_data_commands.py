"""`check` and `convert`."""

import csv
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import Slot, UserError, Utterance, read
from icsl_jax.data.conversion import convert
from icsl_jax.data.formats.document import Document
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
        "rejected": [],
        "blank": ["test.jsonl:1"],
        "rare_labels": ["train_2.jsonl:1", "seq.in:2", "seq.in:4"],
        "unseen_labels": ["test.jsonl:2"],
        "broken_bio": ["seq.in:3"],
        "inside_words": ["train_2.jsonl:1"],
    }
    assert "seq.in:2: 'Hi' is A here and a at" in icsl("check", tmp_path)[0]


def test_a_rejected_guess_is_listed_by_check_and_named_by_convert(icsl, tmp_path):
    answers = [("go", True), ("go", False), ("out_of_scope", True), (None, True)]
    guesses = [Utterance("asdf", name, (), out_of_scope=is_out) for name, is_out in answers]
    tiny.write_records(path := tmp_path / "a.jsonl", guesses)
    (finding,) = json.loads(icsl("check", path, "--json")[0])["rejected"]
    assert finding["line"] == 1
    losses = convert(Document(utterances=read(path)), tmp_path / "a.csv")
    assert any("out of scope" in loss for loss in losses)


@pytest.mark.parametrize("name", ["out.jsonl", "out.conll", "out", "out.csv", "out.tsv", "out.yml"])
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
    for out, flags, message in [
        ("b", [], "cannot keep dev and train apart"),
        ("b.yml", [], "cannot keep dev and train apart"),
        ("b", ["--split", "train"], "has no labels"),
    ]:
        assert message in icsl("convert", source, tmp_path / out, *flags, status=2)[1]
    assert "slots are unknown" in icsl("convert", source, tmp_path / "b", "--split", "dev")[1]


@pytest.mark.parametrize(
    ("other", "out", "message"),
    [
        (Utterance("a", None, ()), "b", "the three files need an intent"),
        (Utterance("a", "x"), "b.csv", "its slots are unknown"),
    ],
)
def test_a_label_is_not_made_up_for_a_format_that_needs_one(icsl, tmp_path, other, out, message):
    source = tiny.write_records(tmp_path / "in.jsonl", [marked("to [Oslo](city)", "x"), other])
    assert f"in.jsonl:2: {message}" in icsl("convert", source, tmp_path / out, status=2)[1]


@pytest.mark.parametrize("out", ["in.jsonl", ".", "notes", "out.xml"])
def test_convert_overwrites_neither_its_input_nor_a_folder(icsl, tmp_path, out):
    source = tiny.write_records(tmp_path / "in.jsonl", tiny.utterances(3))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("mine")
    icsl("convert", source, tmp_path / out, "--force", status=2)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in.jsonl", "mine.txt", "notes"]


@pytest.mark.parametrize("name", ["out.csv", "out.yml"])
def test_sheets_and_rasa_yaml_keep_roles_and_canonical_values(icsl, tmp_path, name):
    (tmp_path / "nlu.yml").write_text(tiny.RASA_YAML.replace("#", "+"))
    _, err = icsl("convert", tmp_path / "nlu.yml", tmp_path / name)
    assert [u.slots for u in read(tmp_path / name)] == [u.slots for u in read(tmp_path / "nlu.yml")]
    assert ("'midday'" in err) == (name == "out.csv")
    assert (
        read(tmp_path / name)[3].intent
        == {"out.csv": "alarm#flight", "out.yml": "alarm+flight"}[name]
    )


def test_any_yaml_reader_takes_the_names_that_we_write_for_text(icsl, tmp_path):
    names = ["no", "007", "a: b", "#1", "null", "1e3", "faq/hours", "Köln"]
    source = tiny.write_records(tmp_path / "in.jsonl", [marked("a: [b](c) #d", n) for n in names])
    icsl("convert", source, tmp_path / "out.yml")
    assert yaml.safe_load((tmp_path / "out.yml").read_bytes()) == {
        "version": "3.1",
        "nlu": [{"intent": name, "examples": "- a: [b](c) #d\n"} for name in names],
    }


def test_a_sheet_holds_no_formula_and_reads_back_as_it_was(icsl, tmp_path):
    data = [Utterance(text, "=1+1") for text in ("-5 in Köln", "@home", "'=x", "'tis")]
    icsl("convert", tiny.write_records(tmp_path / "in.jsonl", data), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert {cell[0] for row in list(csv.reader(stream))[1:] for cell in row} == {"'"}
    assert read(tmp_path / "out.csv") == data


@pytest.mark.parametrize("name", ["out.csv", "out.yml"])
def test_a_text_that_would_read_as_markup_is_refused_with_its_line(icsl, tmp_path, name):
    source = tiny.write_records(tmp_path / "in.jsonl", [Utterance("f[x](y)", "a", ())])
    assert "in.jsonl:1: its own brackets" in icsl("convert", source, tmp_path / name, status=2)[1]
    assert not (tmp_path / name).exists()


ODD = st.text("ab O#_-=,;'\"[]():\t\n\\é", min_size=1, max_size=6)


@given(
    st.lists(st.tuples(ODD, ODD, ODD), min_size=1, max_size=3),
    st.sampled_from([".csv", ".tsv", ".yml", ".conll"]),
)
def test_what_convert_writes_is_read_with_the_same_labels(tmp_path_factory, parts, suffix):
    data = [
        Utterance(
            f"{before} x{value}x",
            f"i{name}i".replace("\n", ""),
            (Slot(len(before) + 1, len(before + value) + 3, "s", f"x{value}x"),),
        )
        for before, value, name in parts
    ]
    out = tmp_path_factory.getbasetemp() / f"odd{suffix}"
    out.unlink(missing_ok=True)
    try:
        convert(Document(utterances=data), out)
    except UserError:
        assert not out.exists()
    else:
        for before, after in zip(data, read(out), strict=True):
            assert after.intent.replace("+", "#") == "#".join(before.intents)
            assert [slot.value.split() for slot in after.slots] == [before.slots[0].value.split()]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out"])
def test_convert_replaces_its_output_only_by_force(icsl, tmp_path, name):
    first, second = (
        tiny.write_records(tmp_path / f"{count}.jsonl", tiny.utterances(count)) for count in (3, 4)
    )
    icsl("convert", first, tmp_path / name)
    assert "give --force" in icsl("convert", second, tmp_path / name, status=2)[1]
    assert len(read(tmp_path / name)) == 3
    icsl("convert", second, tmp_path / name, "--force")
    assert len(read(tmp_path / name)) == 4


def test_convert_does_not_double_the_folder_that_it_reads(icsl, tmp_path):
    tiny.write_records(tmp_path / "a.jsonl", tiny.utterances(3))
    assert "twice" in icsl("convert", tmp_path, tmp_path / "b.csv", status=2)[1]
    assert len(read(tmp_path)) == 3


def test_check_says_which_files_went_to_which_split(icsl, tmp_path):
    for name in ("a.csv", "b.csv", "devset.csv"):
        (tmp_path / name).write_text(f"Frage;Absicht\n{name};x\n")
    out, err = icsl("check", tmp_path, "--columns", "text=Frage,intent=Absicht", "--json")
    assert err == "train: 2 from a.csv, b.csv\ndev: 1 from devset.csv\n"
    assert json.loads(out)["splits"]["dev"]["files"] == [str(tmp_path / "devset.csv")]


@pytest.mark.parametrize(
    ("true", "given", "right"),
    [("C#", "C", 0), ("a+b", "b#a", 1), ("a#b", "a+b", 1), ("a+b", "a", 0)],
)
def test_an_intent_is_scored_by_its_whole_name_in_either_spelling(
    icsl, tmp_path, true, given, right
):
    gold, predicted = (
        tiny.write_records(tmp_path / name, [Utterance("x", intent)])
        for name, intent in (("gold.jsonl", true), ("predicted.jsonl", given))
    )
    assert json.loads(icsl("score", gold, predicted, "--json")[0])["intent_accuracy"] == right


def test_a_sheet_that_would_not_read_back_is_refused_with_advice(icsl, tmp_path):
    record = {"text": "fly to Oslo", "intent": "1 0 0", "slots": []}
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    err = icsl("convert", tmp_path / "in.jsonl", tmp_path / "out.csv", status=2)[1]
    assert ".jsonl" in err and "partial" not in err and not (tmp_path / "out.csv").exists()
