"""The file that lists the labels, the data that comes with it, and texts that have no intent."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.config.keys import DataSettings, Settings
from icsl_jax.data.descriptions import Described, Descriptions
from icsl_jax.data.formats import label_file
from icsl_jax.data.loading import read_splits
from icsl_jax.parts import zero_shot
from tests import tiny
from tests.starts import start_of

OURS = "intents:\n  PlayMusic: put a song on\n  no:\nslots:\n  artist: who plays it\n"
DOMAIN = """\
version: "3.1"
intents:
- greet
- faq
- nlu_fallback
- inform: {use_entities: [city]}
entities:
- time
- city: {roles: [from, to]}
slots:
  destination: {type: text, mappings: []}
responses: {}
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", OURS),
        ("a.yml", "\ufeff---\r\n" + OURS.replace("\n", "\r\n").replace("intents", "Intents")),
        ("a.yaml", "intents:\n- PlayMusic: >\n    put a\n    song on\n- no\n" + OURS[-31:]),
        ("a.yml", OURS.replace("put a song on", "{description: put a song on}")),
        ("a.json", json.dumps(yaml.load(OURS, yaml.BaseLoader))),
        (
            "a.json",
            '{"intents": [{"name": "PlayMusic", "description": "put a song on"}, {"no": null}],'
            '"slots": {"artist": {"description": "who plays it", "domain": ["general"]}}}',
        ),
    ],
)
def test_each_spelling_gives_the_same_labels(write, name, text):
    assert label_file.read(write(name, text), "utf-8").content() == [
        [("PlayMusic", "put a song on"), ("no", "")],
        [("artist", "who plays it")],
    ]


WORDS = st.text("abcXYZ_é字019", min_size=1, max_size=6)


@given(intents=st.dictionaries(WORDS, st.lists(WORDS | st.just(": #")).map(" ".join), min_size=1))
def test_what_a_yaml_or_json_library_writes_is_read_back(tmp_path_factory, intents):
    for name, dump in (("a.yml", yaml.safe_dump), ("a.json", json.dumps)):
        (path := tmp_path_factory.getbasetemp() / name).write_text(dump({"intents": intents}))
        assert label_file.read(path, "utf-8").content() == [sorted(intents.items()), []]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a.yml:1: it does not list labels"),
        ("greet: hello\n", "a.yml:1: it has no `intents` or `slots`; its keys are greet"),
        ("intents:\n  a: x\nb: y\n", "a.yml:3: `b` is neither"),
        ("intents:\n  a: x\n  slots:\n    size: cup\n", "a.yml:4: `slots` seems to head a list"),
        ("intents:\n  a: x\n  Slots:\n  size: cup\n", "a.yml:3: `Slots` seems to head a list"),
        ("slots:\n  a: x\n  intents: [b]\n", "a.yml:3: `intents` seems to head a list"),
        ("intents:\n  cards:\n    lost: x\n", "a.yml:3: `cards` seems to head a list"),
        ("intents:\n", "it lists no labels"),
        ("intents: a, b\n", "a.yml:1: each label needs a line of its own"),
        ("intents:\n- a\n- a\n", "a.yml:3: the intent a is listed twice"),
        ("intents:\n- a#b\n", "a.yml:2: 'a#b' is not the name of one intent"),
        ("intents:\n  a:\n  - hi\n", "a.yml:3: the description of a must be one text"),
        ("intents:\n  a: such as: hi\n", "a.yml:2: not YAML.*holds a colon"),
        (f"intents:\n  a: {'x' * 2001}\n", "over the limit of 2,000"),
        (f"intents: {list(range(10_001))}", "over 10,000 intents"),
    ],
    ids=range(15),
)
def test_a_faulty_file_is_refused_with_its_line(write, text, message):
    with pytest.raises(UserError, match=message):
        label_file.read(write("a.yml", text), "utf-8")


@pytest.mark.parametrize("listed", ["[slots]", "{slots: a game}", "{slots: {description: a game}}"])
def test_an_intent_may_still_be_called_slots(write, listed):
    assert list(label_file.read(write("a.yml", f"intents: {listed}"), "utf-8").intents) == ["slots"]


def test_rasas_domain_gives_its_entities_and_not_its_slots(write):
    write("domain.yml", DOMAIN)
    examples = ["faq/hours,when are you open", "inform+greet,hi [Oslo](city)", "inform,[7](time)"]
    write("data.csv", "\n".join(["intent,text", *examples]))
    splits = read_splits(DataSettings(path="data.csv", labels="domain.yml"))
    assert list(splits.descriptions.slots) == ["time", "city"]
    assert splits.lacking_intents() == ["greet"]


def test_a_label_that_the_file_lacks_is_named_with_the_nearest(write, caplog):
    write("labels.yml", OURS)
    write("data.csv", "text,intent\nplay [Abba](artst),play_music\nbye,zzz\nwhat,oos\n")
    with pytest.raises(UserError) as error:
        read_splits(DataSettings(path="data.csv", labels="labels.yml"))
    assert [line.split(" If not")[0] for line in str(error.value).splitlines()] == [
        "data.csv:2: labels.yml has no intent play_music. Did you mean PlayMusic?",
        "data.csv:2: labels.yml has no slot artst. Did you mean artist?",
        "data.csv:3: labels.yml has no intent zzz. Add it there.",
    ]
    # Test may hold what no model knows.
    assert len(read_splits(DataSettings(test_path="data.csv", labels="labels.yml")).test) == 3
    assert "Did you mean PlayMusic?" in caplog.text


def test_lines_without_labels_are_traffic_wherever_they_lie(write):
    write("labels.yml", OURS)
    write("data/traffic.txt", "play it\n\nlouder, please\n")
    write("data/few.csv", "text,intent\nplay [Abba](artist),PlayMusic\nsome Queen,\n")
    splits = read_splits(DataSettings(path="data", labels="labels.yml"))
    assert [each.text for each in splits.train] == ["play Abba"]
    assert [each.text for each in splits.unlabelled] == ["some Queen", "play it", "louder, please"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "text,Absicht\nplay,PlayMusic\nnah,no\n"), ("a.txt", "play it now;PlayMusic\n")],
)
def test_intents_that_were_not_recognised_do_not_pass_for_traffic(write, name, text):
    write("labels.yml", OURS)
    with pytest.raises(UserError, match="most of its lines hold an intent, such as PlayMusic"):
        read_splits(DataSettings(path=str(write(name, text)), labels="labels.yml"))


def test_an_ontology_keeps_the_domains_that_train_is_from():
    domains = {"yes": ["general"], "pin": ["bank"], "loan": ["bank"], "spa": ["hotel"]}
    domains["refund"] = ["bank", "hotel"]
    listed = Descriptions("f", {n: Described("", 1, frozenset(d)) for n, d in domains.items()})
    kept = listed.in_domain_of([Utterance("x", "pin#refund")]).intents
    assert list(kept) == ["yes", "pin", "loan", "refund"]
    assert listed.in_domain_of([Utterance("x", "yes")]) == listed


def words_of(names, described=()):
    listed = Descriptions("f", {n: Described("about" * (n in described), 1) for n in names})
    train = zero_shot.prepare(start_of([], descriptions=listed), Settings()).train
    return sorted((each.intent, each.text) for each in train)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["atis_flight", "atis_groundFare"], ["flight", "ground fare"]),
        (["order", "order_status"], ["order", "order status"]),
        (["w2", "no", "rollover_401k", "天气"], ["w2", "no", "rollover 401 k", "天气"]),
        (["cancel_order"], ["cancel order"]),
    ],
)
def test_a_name_is_read_as_words(names, expected):
    assert words_of(names) == sorted(zip(names, expected, strict=True))


@pytest.mark.parametrize(
    "codes", [["INT_03"], ["INT_1", "INT_2"], ["17"], ["intent_7"], ["BIL-01"], ["A"], ["q1", "q2"]]
)
def test_a_code_with_no_example_needs_a_description(codes):
    with pytest.raises(UserError, match=f"their names are codes: {', '.join(codes)}. Describe"):
        words_of([*codes, "weather"])
    words = words_of([*codes, "weather"], described=codes)
    assert words == [*((code, "about") for code in codes), ("weather", "weather")]


def test_no_intent_is_not_an_unknown_one_in_any_format_that_can_say_it(write, icsl):
    records = [{"text": "a", "intent": []}, {"text": "b"}, {"text": "c", "intent": ["x", "y"]}]
    write("in.jsonl", "\n".join(map(json.dumps, records)))
    for out in ("out.jsonl", "out.csv"):
        icsl("convert", "in.jsonl", out)
        assert [each.intent for each in icsl_jax.read(out)] == ["", None, "x#y"]
    assert icsl_jax.read("in.jsonl")[0].to_dict()["intent"] == []
    assert "cannot say that a text has no" in icsl("convert", "in.jsonl", "a.conll", status=2)[1]


def test_nlupp_leaves_out_the_key_of_a_text_with_no_intent():
    slot = {"slots": {"time": {"text": "7", "span": [3, 4], "value": {"hour": 7}}}}
    records = [{"text": "hello", "intents": ["greet"]}, {"text": "at 7"}]
    assert icsl_jax.read([records[0], records[1] | slot])[1].intent == ""
    assert icsl_jax.read(records)[1].intent is None


@pytest.mark.parametrize(
    "examples",
    [
        "[Oslo, 7, Oslo]",
        "\n      - Oslo\n      - 7",
        "|\n      - Oslo\n\n      - 7",
        "|\n      Oslo\n      7",
    ],
)
def test_a_slots_examples_are_read_however_they_are_listed(tmp_path, examples):
    (path := tmp_path / "labels.yml").write_text(f"slots:\n  city:\n    Examples: {examples}\n")
    assert label_file.read(path, "utf-8").slot_examples() == {"city": ("Oslo", "7")}


@pytest.mark.parametrize("examples", ["Oslo, Lima", "{Oslo: a}", "[[Oslo]]"])
def test_examples_that_are_not_plainly_a_list_are_refused(tmp_path, examples):
    (path := tmp_path / "labels.yml").write_text(f"slots:\n  city:\n    examples: {examples}\n")
    with pytest.raises(UserError, match=r"labels\.yml:\d: `examples` of city must be a list"):
        label_file.read(path, "utf-8")


def test_an_intents_examples_join_train_and_a_slots_are_values_to_swap_in(tmp_path):
    (path := tmp_path / "labels.yml").write_text(
        "intents: {flight: {examples: [fly to oslo, a ticket]}, greet: {examples: hello}}\n"
        "slots: {to: {examples: [Lima]}, time: {examples: [noon]}}"
    )
    splits = read_splits(
        DataSettings(labels=str(path)), [tiny.marked("fly to [Oslo](to)", "flight")]
    )
    added = [(u.text, u.intent, u.slots) for u in splits.train[1:]]
    assert added == [("a ticket", "flight", None), ("hello", "greet", None)]
    assert (splits.lookups, splits.lacking_slots()) == ({"to": ["Lima"]}, ["time"])
