"""The formats that users bring: Rasa, Snips, MASSIVE, CoNLL, CLINC150 and spreadsheets."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import Slot, UserError, read
from icsl_jax.config.keys import FORMATS
from icsl_jax.data.formats import lines, markup, read_document
from icsl_jax.data.formats.document import Document, SlotError
from icsl_jax.data.formats.recognition import ANY_JSON, READERS
from tests import tiny
from tests.data.test_formats import SAVED_AS

EXPECTED = [("fly to San Jose", "no", [(7, 15, "city")]), ("007", "null", [])]
CITY = {"start": 7, "end": 15}
FILES = {
    "a.yml": "version: '3.1'\nnlu:\n- intent: no\n  examples: |\n    - fly to [San Jose](city)\n"
    "- intent: null\n  examples:\n  - text: 007\n",
    "rasa.json": json.dumps(
        {
            "rasa_nlu_data": {
                "common_examples": [
                    {
                        "text": "fly to San Jose",
                        "intent": "no",
                        "entities": [CITY | {"entity": "city"}],
                    },
                    {"text": "007", "intent": "null"},
                ]
            }
        },
        indent=1,
    ),
    "snips.json": json.dumps(
        {
            "no": [{"data": [{"text": "fly to "}, {"text": "San Jose", "entity": "city"}]}],
            "null": [{"data": [{"text": "007"}]}],
        }
    ),
    "dataset.json": json.dumps(
        {
            "language": "en",
            "intents": {
                "no": {
                    "utterances": [
                        {
                            "data": [
                                {"text": "fly to"},
                                {"text": " San Jose", "entity": "place", "slot_name": "city"},
                            ]
                        }
                    ]
                },
                "null": {"utterances": [{"data": [{"text": "007"}]}]},
            },
        }
    ),
    "list.json": json.dumps(
        [
            {"text": "fly to San Jose", "intent": "no", "slots": [CITY | {"label": "city"}]},
            {"text": "007", "intent": "null", "slots": []},
        ]
    ),
    "massive.jsonl": '{"utt": "fly to San Jose", "annot_utt": "fly to [city : San Jose]", "intent": "no"}\n'  # noqa: E501
    '{"utt": "007", "annot_utt": "007", "intent": "null"}\n',
    "xsid.conll": "# text = fly to San Jose\n# intent = no\n1\tfly\tno\tO\n2\tto\tno\tO\n"
    "3\tSan\tno\tB-city\n4\tJose\tno\tI-city\n\n# intent: null\n1\t007\tnull\tO\n",
    "mix.txt": "fly O\nto O\nSan B-city\nJose I-city\nno\n\n007 O\nnull\n",
    "a.csv": "text,intent\nfly to [San Jose](city),no\n007,null\n",
    "titled.csv": 'My data;;\n;;\nId; Intent ;Utterances\n1;no; "fly to [San Jose](city)" \n;;\n2;null;007\n',  # noqa: E501
    "fenced.csv": "```csv\ntext,intent\nfly to [San Jose](city),no\n007,null\n```\n",
    "tabs.txt": "LABEL\tTEXT\t\nno\tfly to [San Jose]{“entity”: “city”}\t\nnull\t007\t\n",
    "excel.csv": 'sep=|\n"text"|"intent"\n"fly to [San Jose]{""entity"": ""city""}"|"no"\n'
    '"text"|"intent"\n"007"|"null"\n',
    "nlu.md": "<!-- ## intent:old\n- gone -->\n## intent:no\n- fly to [San Jose](city) "
    "<!-- a note -->\n## regex:zip\n- [0-9]{5}\n## intent: null\n* 007\n",
    "atis.iob": "BOS fly to San Jose EOS\tO O O B-city I-city no\nBOS 007 EOS\t O O null\n",
    "tags.tsv": "id\tutterance\tslot_labels\tintent\n1\tfly to San Jose\tO O B-city I-city\tno\n"
    "2\t007\tO\tnull\n",
    "marked.csv": "utt,annot_utt,intent\nfly to San Jose,fly to [city : San Jose],no\n"
    "007,007,null\n",
    "tokens.jsonl": '{"tokens": ["fly", "to", "San", "Jose"], "ner_tags": ["O", "O", "B-city", '
    '"I-city"], "label": "no"}\n{"tokens": ["007"], "ner_tags": ["O"], "label": "null"}\n',
    "openslu.json": '[{"text": ["fly", "to", "San", "Jose"], "slot": ["O", "O", "B-city", "I-city"]'
    ', "intent": "no"},\n{"text": ["007"], "slot": ["O"], "intent": "null"}]',
}


def essence(utterances):
    return [(u.text, u.intent, [(s.start, s.end, s.label) for s in u.slots]) for u in utterances]


@pytest.mark.parametrize("name", FILES)
def test_each_format_as_people_save_it(write, name):
    for way, change in {"clean": str, **SAVED_AS}.items():
        if way != "empty rows" or name not in ("xsid.conll", "mix.txt"):
            assert essence(read(write(name, change(FILES[name])))) == EXPECTED, way


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_recognised_without_its_ending(write, name):
    assert essence(read(write("data", FILES[name]))) == EXPECTED


@pytest.mark.parametrize("name", FILES)
def test_another_encoding_is_named_and_can_be_given(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode("utf-16"))
    with pytest.raises(UserError, match="--encoding"):
        read(tmp_path / name)
    assert essence(read(tmp_path / name, "utf-16")) == EXPECTED


def test_format_overrides_the_ending(write):
    assert essence(read(write("a.json", FILES["a.csv"]), format="csv")) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.yml", "nlu:\n- intent: x\n  examples: |\n    - {}\n"), ("a.csv", "text,intent\n{},x\n")],
)
@pytest.mark.parametrize("odd", ["a\u2028b", "a\x85b", "🙂 #1: 'so'", "=1+1", "[sic] (or so)"])
def test_odd_text_is_kept_as_typed(write, name, text, odd):
    assert [u.text for u in read(write(name, text.format(odd)))] == [odd]


@pytest.mark.parametrize(
    ("marked", "more"),
    [
        ("[NYC](city:New York)", {}),
        ('[NYC]{"entity": "city", "role": "to", "value": "New York"}', {"role": "to"}),
        ('[NYC][{"entity": "city", "group": 1, "value": "New York"}]', {"group": "1"}),
    ],
)
def test_roles_groups_and_canonical_values_stay_apart_from_the_label(marked, more):
    slot = Slot(2, 5, "city", "NYC", canonical="New York", **more)
    assert markup.parse(f"🙂 {marked}'s", Document()) == ("🙂 NYC's", (slot,))
    assert Slot.of_kind(slot.kind, "🙂 NYC", 2, 5, canonical="New York") == slot


@given(st.text('[](){}":ab ', max_size=25))
def test_any_markup_gives_sound_slots_or_a_message(marked):
    try:
        text, slots = markup.parse(marked, Document())
    except ValueError as error:
        assert type(error) in (ValueError, SlotError)
    else:
        assert all(slot.value == text[slot.start : slot.end] != "" for slot in slots)


def test_a_rasa_project_is_read_whole_and_what_is_unused_is_named_once(write, tmp_path, caplog):
    write("data/nlu.yml", tiny.RASA_YAML + "- regex: a\n  examples: x\n- regex: b\n  examples: y\n")
    write(
        "data/more/b.yaml",
        "nlu:\n- lookup: c\n- intent: z\n  examples: |\n\n    - [Midday](time)\n",
    )
    write("data/stories.yml", "stories:\n- story: s\n")
    write("runs/x/gold/dev.jsonl", '{"text": "not data"}')
    write("runs/x/.lock", "")
    utterances = read(tmp_path)
    assert len(utterances) == 6
    assert (utterances[-1].line, utterances[-1].slots[0].canonical) == (6, "12:00")
    assert [record.getMessage() for record in caplog.records] == [
        f"Not used from {tmp_path}: regexes, stories, the lookup at b.yaml:2, which is no list "
        "of values."
    ]


def test_yaml_anchors_work(write):
    text = "nlu:\n- &base {intent: a, examples: [hi]}\n- <<: *base\n  intent: b\n"
    assert [(u.text, u.intent) for u in read(write("a.yml", text))] == [("hi", "a"), ("hi", "b")]


def test_json_synonyms_and_lines(write):
    content = json.loads(FILES["rasa.json"])
    content["rasa_nlu_data"]["entity_synonyms"] = [{"value": "SJC", "synonyms": ["san jose", "sj"]}]
    document = read_document(write("a.json", json.dumps(content, indent=1)), "utf-8")
    assert document.listed_synonyms.without_types() == {"san jose": "SJC", "sj": "SJC"}
    assert [u.line for u in document.utterances] == [4, 15]


def test_clinc_gives_its_splits_and_unknown_slots(write):
    path = write("a.json", '{"oos_val": [["a", "oos"]], "train": [["b", "x"], ["b", "x"]]}')
    assert [(u.intent, u.split, u.slots) for u in read(path)] == [
        ("oos", "dev", None),
        *[("x", "train", None)] * 2,
    ]


def test_a_sheet_without_markup_has_unknown_slots_and_a_blank_intent_is_unknown(write):
    assert [(u.intent, u.slots) for u in read(write("a.csv", "text,intent\na,NA\nb\n"))] == [
        ("NA", None),
        (None, None),
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
INTENT = "nlu:\n- intent: a\n  examples: "


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yml", BOMB, "aliases stand for over"),
        ("a.yml", "nlu: &a [*a]", r":1: \*a has no anchor"),
        ("a.yml", "[" * 100_000, ":1: it is nested over 50"),
        ("a.json", "[" * 100_000, ":1: it is nested over 50"),
        ("a.yml", INTENT + "|\n    - a\nnlu: []", ':5: the key "nlu" comes twice'),
        ("a.yml", INTENT + "|\n    - a\n    b\n", ":5: an example must be on one line"),
        ("a.yml", INTENT + ">\n    - a\n    - b\n", ":2: write `examples: |`"),
        ("a.yml", INTENT + "|\n    - [a](b\n", ":4: the markup .* is not whole"),
        ("a.yml", INTENT + "|\n    - [a]{'entity': 'b'}\n", ":4: .* double quotes"),
        ("a.yml", "nlu:\n\t- intent: a", ":2: not YAML"),
        ("a.yml", "stories: []", "no utterances. It has only: stories"),
        ("a.json", '{"x": [{"data": []}], "x": []}', 'the key "x" comes twice'),
        ("a.json", '{\n"train": [\n["a"]]}', ":3: an example must be a pair"),
        ("a.json", '{"a": {\n"b": 1,}}', ":2: not JSON"),
        ("a.json", FILES["rasa.json"].replace("15", "99"), ":4: .* text of 15 characters"),
        ("a.csv", "hello,greet\n", "no header with a text column"),
        ("a.csv", "text,intent\nhi, you,greet\n", ":2: the row has 3 cells"),
        ("a.csv", 'text,intent\n"hi,greet\nbye,leave\n', ":2: a quote here is not closed"),
        ("a.csv", "text,intent\n,greet\n", ":2: the row has no text"),
        ("a.conll", "a O\nb\nc O\nx\n", ":2 is neither"),
        ("a.conll", "1\ta\tx\tO\n1\tb\ty\tO\n", ":1: the utterance has the intents x and y"),
        ("a.xlsx", "PK", "Save its sheet as CSV"),
        ("a.txt", "just some text\n", "--format"),
    ],
    ids=lambda value: value[:15],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(write, name, text, message):
    with pytest.raises(UserError, match=message):
        read(write(name, text))


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("a.json", lines.LARGEST_DOCUMENT),
        ("a.yml", lines.LARGEST_DOCUMENT),
        ("a.csv", lines.LARGEST_FILE),
    ],
)
def test_a_file_over_the_limit_is_refused_unread(tmp_path, name, limit):
    with (tmp_path / name).open("wb") as stream:
        stream.truncate(limit + 1)
    with pytest.raises(UserError, match=r"over the limit of [\d,]+ MB"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '[{"text": "LONG"}]'),
        ("a.yml", "# a comment\n" * 60 + "nlu:\n- intent: a\n  examples: |\n    - LONG"),
        ("a.csv", "text\nLONG"),
    ],
    ids=["json", "yaml", "csv"],
)
def test_an_utterance_over_the_limit_is_refused(write, name, text):
    with pytest.raises(UserError, match="over the limit of 1,000,000 characters"):
        read(write(name, text.replace("LONG", "a" * (lines.LONGEST_LINE + 1))))


KEYS = "rasa_nlu_data common_examples entity_synonyms intents utterances entities data text intent"
TREES = st.recursive(
    st.none() | st.integers(0, 3) | st.sampled_from(["", "a", "- a"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from([*KEYS.split(), "nlu", "examples", "<<", "tag", "patterns", "tokens"]),
            inner,
            max_size=2,
        )
    ),
)


@given(TREES, st.sampled_from([*(name for name in FORMATS if name != "three-file"), None]))
def test_any_tree_gives_utterances_or_a_message(tmp_path_factory, tree, format):
    path = tmp_path_factory.getbasetemp() / "tree.json"
    path.write_text(json.dumps(tree))
    try:
        assert all(isinstance(utterance.text, str) for utterance in read(path, format=format))
    except UserError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("hwu64", {"train": 9960, "test": 1076}),
        ("clinc150", {"train": 15100, "dev": 3100, "test": 5500}),
        ("rasa_financial_demo", {None: 578}),
        ("snips_json", {"dev": 700}),
        ("slurp", {"dev": 2033}),
        ("xsid", {"dev": 300, "test": 1500}),
        ("banking77_oos", {"train": 5903, "dev": 2234, "test": 4076}),
        ("mit_restaurant", {"train": 6894, "dev": 766, "test": 1521}),
        ("mixsnips_clean", {"dev": 2198, "test": 2199}),
    ],
)
def test_public_data_reads_whole(public_data, name, counts):
    utterances = read(public_data / name)
    assert Counter(utterance.split for utterance in utterances) == counts
    assert all(s.value == u.text[s.start : s.end] for u in utterances for s in u.slots or ())


def test_the_formats_that_a_config_may_name_are_those_with_a_reader():
    assert READERS.keys() - {ANY_JSON} == set(FORMATS)
