"""Rasa's lookup tables, from their files to the values that are swapped in."""

import json
from collections import Counter

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.config.keys import DataSettings
from icsl_jax.data.loading import read_splits
from icsl_jax.data.lookups import match_lookups
from tests import tiny
from tests.starts import augmented

YAML = "nlu:\n- intent: go\n  examples: |\n    - to [Oslo](city)\n"
MARKDOWN = "## intent:go\n- to [Oslo](city)\n"
EXAMPLE = {
    "text": "to Oslo",
    "intent": "go",
    "entities": [{"start": 3, "end": 7, "entity": "city"}],
}


def rasa_json(*tables):
    return json.dumps({"rasa_nlu_data": {"common_examples": [EXAMPLE], "lookup_tables": tables}})


def lookups_of(path, content):
    path.write_text(content, encoding="utf-8")
    return read_splits(DataSettings(path=str(path))).lookups


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.yml",
            YAML + "- lookup: city\n  examples: |\n    - San  Jose\n\n    - [x](y)\n    - 7\n",
        ),
        ("a.yml", YAML + "- lookup: City\n  examples: [San Jose, '[x](y)', 7, San Jose]\n"),
        ("a.md", MARKDOWN + "## lookup:city\n- San Jose\n* [x](y)\n- 7\n"),
        ("a.json", rasa_json({"name": "city", "elements": ["San Jose", "", "[x](y)", 7]})),
    ],
)
def test_each_format_gives_the_same_table(tmp_path, caplog, name, content):
    assert lookups_of(tmp_path / name, content) == {"city": ["San Jose", "[x](y)", "7"]}
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        (
            "a.yml",
            YAML + "- lookup: towns\n  examples: |\n    - Lima\n",
            "no slot of their name: towns",
        ),
        ("a.yml", YAML + "- lookup: city\n  examples: cities.txt\n", "lookup at a.yml:5"),
        ("a.yml", YAML + "- lookup: city\n", "lookup at a.yml:5"),
        ("a.md", MARKDOWN + "## lookup:city\ncities.txt\n", "the lookup city's file"),
        ("a.json", rasa_json({"name": "city", "elements": "cities.txt"}), "do not list their"),
    ],
)
def test_a_table_that_cannot_be_used_is_named_and_stops_nothing(
    tmp_path, caplog, name, content, warning
):
    assert lookups_of(tmp_path / name, content) == {}
    assert warning in caplog.text


def test_a_large_table_gives_half_of_the_swaps_of_its_own_type():
    train = [tiny.marked("from [Oslo](fromloc.city) at [noon](time)"), tiny.marked("[Lima](city)")]
    lookups, _ = match_lookups({"city": [f"Town {n}" for n in range(5000)]}, train)
    slots = [(u, s) for u in augmented(train * 10, 50, lookups=lookups) for s in u.slots]
    assert all(u.text[s.start : s.end] == s.value for u, s in slots)
    listed = Counter(s.label for _, s in slots if s.value.startswith("Town"))
    assert listed == pytest.approx({"fromloc.city": 175, "city": 175}, abs=35)


def test_convert_keeps_a_table_or_says_that_it_cannot(icsl, tmp_path):
    expected = lookups_of(tmp_path / "a.yml", tiny.FIVE_SHOT_YAML)
    icsl("convert", tmp_path / "a.yml", tmp_path / "b.yml")
    assert read_splits(DataSettings(path=str(tmp_path / "b.yml"))).lookups == expected != {}
    assert (
        "cannot hold lookup tables: 1, such as city"
        in icsl("convert", tmp_path / "a.yml", tmp_path / "c.jsonl")[1]
    )


def test_a_run_learns_a_tables_values_and_knows_when_they_change(config, tmp_path, caplog):
    source, run = tmp_path / "a.yml", tmp_path / "run"
    source.write_text(tiny.FIVE_SHOT_YAML)
    config = config | {"data.path": source, "train.epochs": 60, "train.swapped_copies": 5}
    icsl_jax.train(config, run)
    assert [s.value for s in icsl_jax.load(run).predict("fly to San Jose now").slots] == [
        "San Jose"
    ]
    for content, cause in (
        (tiny.FIVE_SHOT_YAML + "    - Rome\n", "the lookup tables has changed"),
        (tiny.FIVE_SHOT_YAML.partition("- lookup")[0], "gained or lost its lookup tables"),
    ):
        source.write_text(content)
        with pytest.raises(UserError, match=cause):
            icsl_jax.train(config, run)
    source.write_text(tiny.FIVE_SHOT_YAML)
    icsl_jax.train(config | {"train.swapped_copies": 0, "train.max_steps": 1}, tmp_path / "plain")
    assert "not used, since train.swapped_copies is 0" in caplog.text
