import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import Slot, UserError, Utterance, read
from icsl_jax.data.formats import records as reader
from icsl_jax.data.formats.document import Document, Row
from icsl_jax.data.formats.lines import LONGEST_LINE
from icsl_jax.data.punctuation import trim_invisible
from icsl_jax.system import atomic
from tests import tiny

WORDS, TAGS, LABELS = (
    ["fly to San Jose", "hi Köln"],
    ["O O B-to I-to", "O B-city"],
    ["flight", "007"],
)
SAVED_AS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank end": lambda text: text + "\n \n",
    "no last newline": str.rstrip,
    "empty rows": lambda text: text.replace("\n", "\n\n"),
    "padded": lambda text: text.replace("\n", " \t\n"),
}


def parse(line, file, number):
    document = Document()
    reader.read(lambda: [Row(number, json.loads(line))], file, document)
    if document.problems:
        raise UserError(*document.problems)
    return document.utterances[0]


def resave(path, change):
    path.write_bytes(change(path.read_text("utf-8")).encode())


def test_three_files_are_read_with_their_words(tmp_path):
    first, second = read(tiny.write_three_files(tmp_path, WORDS, TAGS, LABELS))
    assert first == Utterance(
        WORDS[0], "flight", (Slot(7, 15, "to", "San Jose"),), ("fly", "to", "San", "Jose")
    )
    assert (second.intent, second.line) == ("007", 2)


@pytest.mark.parametrize("names", [["seq.in"], ["seq.in", "seq.out", "label"]])
@pytest.mark.parametrize("way", SAVED_AS)
def test_three_files_as_people_save_them(tmp_path, way, names):
    clean = read(tiny.write_three_files(tmp_path, WORDS, TAGS, LABELS))
    for name in names:
        resave(tmp_path / name, SAVED_AS[way])
    assert read(tmp_path) == clean


@pytest.mark.parametrize("way", SAVED_AS)
def test_json_lines_as_people_save_them(tmp_path, way):
    path = tiny.write_records(tmp_path / "data.jsonl", tiny.utterances(10))
    resave(path, SAVED_AS[way])
    assert read(path) == tiny.utterances(10)


@pytest.mark.parametrize("space", ["  ", "\t", "\u2028", "\xa0"])
def test_any_space_parts_words_and_none_ends_a_line(tmp_path, space):
    (utterance,) = read(tiny.write_three_files(tmp_path, [f"a{space}b"], ["O B-x"], ["i"]))
    assert utterance.words == ("a", "b")


def test_a_no_break_space_stays_in_its_word_if_the_tags_say_so(tmp_path):
    (utterance,) = read(tiny.write_three_files(tmp_path, ["pay 10\xa0000"], ["O B-sum"], ["i"]))
    assert utterance.slots[0].value == "10\xa0000"


def test_all_lines_with_the_wrong_number_of_tags_are_listed_up_to_a_limit(tmp_path):
    tags = ["O O O O O"] * 11 + ["O O O O"] * 30
    with pytest.raises(UserError) as caught:
        read(tiny.write_three_files(tmp_path, ["a b c d e"] * 41, tags, ["i"] * 41))
    assert "seq.in:12 has 5 words" in str(caught.value)
    assert "seq.out:31 has 4 tags" in str(caught.value)
    assert "and 10 more" in str(caught.value)


def test_files_of_different_lengths_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"seq\.in has 100, seq\.out has 100, label has 99"):
        read(tiny.write_three_files(tmp_path, ["a"] * 100, ["O"] * 100, ["i"] * 99))


def test_blank_lines_in_different_places_do_not_shift_the_labels(tmp_path):
    with pytest.raises(UserError, match="label:1 is empty"):
        read(tiny.write_three_files(tmp_path, ["a", "", "b"], ["O", "", "O"], ["", "x", "y"]))


def test_another_encoding_is_named_and_can_be_given(tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_bytes('{"text": "Köln", "intent": "x"}'.encode("cp1252"))
    with pytest.raises(UserError, match=r"data\.jsonl is not UTF-8.*--encoding"):
        read(path)
    assert read(path, "cp1252")[0].text == "Köln"


def with_slots(*spans, **more):
    return json.dumps(
        {"text": "abcd", "slots": [{"start": a, "end": b, "label": "x", **more} for a, b in spans]}
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (with_slots((0, 3), (2, 4)), "overlap"),
        (with_slots((2, 5)), "text of 4 characters"),
        (with_slots((-1, 2)), "runs from -1"),
        (with_slots((0, 2), value="abc"), "value is 'abc'"),
        (with_slots((0.5, 2)), "whole number"),
        ('{"utterance": "a"}', '"text" is missing; the keys here are utterance'),
        ('{"text": "a b", "words": ["b", "a"]}', "in order"),
        ('{"text": "a b", "words": ["a"]}', "all of them"),
        ('{"text": "\\ud83d"}', "half of a character"),
        ("[1]", "JSON object"),
        ("{'text': 'a'}", "not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("x" * (LONGEST_LINE + 1), "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_record_is_refused_with_its_line(tmp_path, line, message):
    path = tmp_path / "data.jsonl"
    path.write_text('{"text": "fine"}\n' + line)
    with pytest.raises(UserError, match=rf"data\.jsonl:2: .*{message}"):
        read(path)


@st.composite
def records(draw):
    text = draw(st.text(max_size=20))
    edges = sorted(draw(st.sets(st.integers(0, len(text)))))
    spans = [(a, b) for a, b in pairwise(edges) if trim_invisible(text, a, b) == (a, b)]
    slots = tuple(Slot(a, b, "x", text[a:b], opens_inside=draw(st.booleans())) for a, b in spans)
    intent = draw(st.sampled_from([None, "null", "a#b"]))
    return Utterance(
        text,
        intent,
        draw(st.sampled_from([slots, None])),
        draw(st.sampled_from([None, tuple(text.split())])),
    )


@given(records())
def test_a_record_survives_a_round_trip(utterance):
    assert parse(atomic.json_line(utterance.to_dict()), "file", 1) == utterance


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 5) | st.floats() | st.text("ab ", max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["start", "end", "label", "value"]), inner)
    ),
    max_leaves=6,
)


@given(
    st.fixed_dictionaries(
        {"text": st.just("a b") | JSON}, optional=dict.fromkeys(["intent", "slots", "words"], JSON)
    )
)
def test_any_json_gives_a_sound_record_or_a_message(content):
    try:
        utterance = parse(json.dumps(content), "file", 1)
    except UserError as error:
        assert "file" in str(error)
    else:
        assert all(
            slot.value == utterance.text[slot.start : slot.end] for slot in utterance.slots or ()
        )


@pytest.mark.parametrize("way", SAVED_AS)
def test_word_tag_lines_with_colons_and_empty_words(tmp_path, way):
    path = tmp_path / "train"
    path.write_text("at:O :O 5:30:B-time <=> alarm\n:B-to San:I-to :I-to Jose:I-to <=> a#b\n")
    resave(path, SAVED_AS[way])
    expected = tiny.write_three_files(
        tmp_path / "same", ["at 5:30", "San Jose"], ["O B-time", "B-to I-to"], ["alarm", "a#b"]
    )
    assert read(path) == read(expected)


def test_bad_word_tag_lines_are_listed(tmp_path):
    (tmp_path / "train").write_text("a:O <=> x\na:O b <=> x\na:O\n")
    with pytest.raises(UserError, match=r"train:2: 'b' has no tag.*\n.*train:3 is not of the form"):
        read(tmp_path / "train")


def test_offsets_may_be_spelt_as_a_data_frame_spells_them():
    assert parse(with_slots((1.0, "3")), "file", 1).slots[0].value == "bc"


def test_a_json_array_is_named_as_the_cause(tmp_path):
    (tmp_path / "data.jsonl").write_text(json.dumps([{"text": "a"}], indent=2))
    with pytest.raises(UserError, match="one JSON document"):
        read(tmp_path / "data.jsonl")
