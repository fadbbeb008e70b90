"""Rasa's own rules: synonyms, offsets, escapes and sets of intents."""

import hashlib
import json
import shutil
from dataclasses import replace

import pytest

import icsl_jax
from icsl_jax import UserError, read
from icsl_jax.config.keys import DataSettings, Settings
from icsl_jax.data import audit
from icsl_jax.data.labels import Labels
from icsl_jax.data.loading import read_splits
from icsl_jax.data.synonyms import ANY_SLOT, Synonyms
from icsl_jax.storage import model_folder
from tests import tiny

NEW_YORK = "- synonym: New York\n  examples: |\n    - NYC\n"


def nlu(*examples, more=""):
    return "nlu:\n- intent: a\n  examples: |\n" + "".join(f"    - {e}\n" for e in examples) + more


def canonicals(utterances):
    return [slot.canonical for u in utterances for slot in u.slots]


def test_a_synonym_holds_for_its_own_slot_type(write):
    marked = ("[LA](city:Los Angeles)", "[LA](state:Louisiana)")
    path = write("a.yml", nlu(*marked, "[la](city)", "[la](state)", "[la](note)"))
    assert canonicals(read(path)) == ["Los Angeles", "Louisiana"] * 2 + [None]


def test_a_canonical_value_stands_for_itself_in_any_case(write):
    path = write(
        "a.yml", nlu("[nyc](city)", "[NEW  YORK](city)", "[New York](city)", more=NEW_YORK)
    )
    assert canonicals(read(path)) == ["New York", "New York", None]


def test_a_snips_entitys_synonyms_hold_for_the_slots_that_it_fills(write):
    chunks = [
        {"text": "LA", "entity": e, "slot_name": s} for e, s in (("town", "to"), ("key", "in"))
    ]
    content = {
        "intents": {"a": {"utterances": [{"data": [chunk]} for chunk in chunks]}},
        "entities": {"town": {"data": [{"value": "Los Angeles", "synonyms": ["la"]}]}},
    }
    assert canonicals(read(write("a.json", json.dumps(content)))) == ["Los Angeles", None]


@pytest.mark.parametrize(
    "text",
    [
        nlu("[NYC](city:New York)", "[nyc](city:New Yorker)", "[NYC](city)"),
        nlu("[NYC](city)", more=NEW_YORK + NEW_YORK.replace("York", "Yorker")),
    ],
)
def test_a_value_that_stands_for_two_gets_neither(write, caplog, text):
    assert canonicals(read(write("a.yml", text)))[-1] is None
    assert "gives neither" in caplog.text and "a.yml:" in caplog.text


def test_a_model_keeps_its_synonyms_types_and_a_released_one_has_none(trained, tmp_path):
    folder = shutil.copytree(trained / "model", tmp_path / "model")
    slot = icsl_jax.load(folder).predict("fly to Oslo").slots[0]
    typed = Synonyms({slot.label: {"oslo": "OSL"}, "other": {"oslo": "Norway"}})
    spec = replace(model_folder.read_spec(folder), synonyms=typed)
    model_folder.write_description(folder, spec, Settings())
    assert icsl_jax.load(folder).predict("fly to Oslo").slots[0].canonical == "OSL"

    description = json.loads((folder / "icsl.json").read_text())
    del description["slot_synonyms"]
    (folder / "icsl.json").write_text(json.dumps(description))
    assert model_folder.read_spec(folder).synonyms.canonical(slot.label, "Oslo") == "Norway"


def test_later_synonyms_replace_a_models_own():
    earlier = Synonyms({"city": {"la": "Los Angeles", "sf": "San Francisco"}})
    merged = earlier | Synonyms({ANY_SLOT: {"la": "Lagos"}})
    assert [merged.canonical("city", value) for value in ("LA", "SF")] == ["Lagos", "San Francisco"]


def test_the_stored_hash_of_synonyms_is_stable_and_tells_their_types_apart(write):
    def hashes(*examples):
        return read_splits(
            DataSettings(path=str(write("a.yml", nlu(*examples, more=NEW_YORK))))
        ).hashes()

    found = hashes("[LA](city:Los Angeles)", "[NEW YORK](city)")
    assert found.keys() == {"train", "dev", "test", "synonyms"}
    assert (
        found["synonyms"]
        == hashlib.sha256(b"[('la', 'Los Angeles'), ('nyc', 'New York')]").hexdigest()
    )
    assert hashes("[LA](city:A)", "[LA](state:B)") != hashes("[LA](city:C)", "[LA](state:B)")


@pytest.mark.parametrize(
    ("text", "span", "value", "expected", "warning"),
    [
        ("friday to Oslo", (1, 7), "friday", (0, 6, None), "are moved"),
        ("on friday ok", (3, 8), "friday", (3, 9, None), "are moved"),
        ("🙂🙂 to Oslo now", (8, 12), "Oslo", (6, 10, None), "are moved"),
        ("去北京的票", (2, 4), "北京", (1, 3, None), "are moved"),
        ("on fridays", (3, 10), "friday", (3, 10, "friday"), ""),
        ("New York City", (0, 13), "New York", (0, 13, "New York"), ""),
        ("去北京市", (1, 4), "北京", (1, 4, "北京"), ""),
    ],
)
def test_wrong_offsets_make_no_synonym(write, caplog, text, span, value, expected, warning):
    entity = {"start": span[0], "end": span[1], "value": value, "entity": "x"}
    (slot,) = read(write("a.json", json.dumps([{"text": text, "entities": [entity]}])))[0].slots
    assert (slot.start, slot.end, slot.canonical) == expected
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_escapes_and_quotes_are_read_as_rasa_means_them(write):
    examples = (
        r"[K\u00f6ln](city) \ud83d\ude42 C:\\u0041",
        '[savings]("account")',
        '[iphone][{"entity": "device"}, {"entity": "device"}]',
    )
    utterances = read(write("a.yml", nlu(*examples)))
    assert utterances[0].text == r"Köln 🙂 C:\\u0041"
    assert [slot.label for u in utterances for slot in u.slots] == ["city", "account", "device"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yml", nlu('[a][{"entity": "x"}, {"entity": "y"}]'), ":4: the slots x .* y .* overlap"),
        ("a.yml", nlu("to [Oslo] (city)"), ":4: the markup .* has a space after"),
        ("a.yml", nlu("[](size)", "[big](size)"), ":4: the brackets .* are empty"),
        (
            "a.csv",
            "text,intent\nat [time : ],a\nat [time : six],a",
            ":2: the brackets .* are empty",
        ),
        (
            "a.json",
            '[{"text":"to NYC","entities":[{"start":4,"end":6,"value":"Gotham","entity":"x"}]}]',
            ":1: the entity 'YC' starts inside a word",
        ),
    ],
    ids=lambda value: value[-20:],
)
def test_an_entity_that_would_be_lost_or_guessed_is_refused(write, name, text, message):
    with pytest.raises(UserError, match=message):
        read(write(name, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("## intent:a\n- hi\n## intent b\n- bye\n", ":3: write a heading"),
        ("## intent:a\n- hi\nthere\n", ":3: an example must be on one line"),
        ("## intent:a\n- hi <!-- old\n- bye\n", ":2: this comment never ends"),
    ],
)
def test_markdown_that_would_lose_or_mislabel_a_line_is_refused(write, text, message):
    with pytest.raises(UserError, match=message):
        read(write("nlu.md", text))


def test_markdown_is_read_beside_yaml_with_its_synonyms(write, tmp_path):
    write(
        "nlu.md",
        "# Data\n## synonym:New York\n- nyc\n## lookup:city\ncities.txt\n## intent:b\n- hi\n",
    )
    write("more.yml", nlu("[NYC](city)"))
    utterances = read(tmp_path)
    assert ([u.intent for u in utterances], canonicals(utterances)) == (["a", "b"], ["New York"])


def test_a_plus_makes_a_set_under_multi_and_only_in_rasas_formats(write, tmp_path):
    names = ("a+b", "b+a", "c++", "ask_c#")
    write("a.yml", "nlu:\n" + "".join(f"- intent: {n}\n  examples: [x]\n" for n in names))
    write("b.csv", "text,intent\nx,1+1\n")
    joined, multi = (
        read_splits(DataSettings(path=str(tmp_path), intent_policy=p)) for p in ("joined", "multi")
    )
    assert Labels.from_data(multi.train, "multi").intents == ("1+1", "a", "ask_c#", "b", "c++")
    assert [u.intent for u in joined.train] == [*names, "1+1"]
    assert "'b+a' is learnt apart from 'a+b'" in audit.findings(joined)["similar_labels"][0].detail


def test_a_model_of_sets_is_scored_on_rasas_spelling(icsl, trained_on_sets, write):
    ours, rasas = (
        icsl(
            "evaluate", trained_on_sets, write("a.yml", tiny.RASA_YAML.replace("#", sign)), "--json"
        )
        for sign in "#+"
    )
    assert ours == rasas
