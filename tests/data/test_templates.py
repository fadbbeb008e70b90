"""Label sets, from templates and from data sets, and the episodes that are drawn from them."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import UserError, Utterance
from icsl_jax.config.keys import PretrainingSettings
from icsl_jax.data.augmentation import find_fault
from icsl_jax.data.episodes import Kind, draw_episodes, labels_per_episode
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.data.loading import read_label_sets
from tests import tiny


def read(tmp_path, text):
    (path := tmp_path / "own.templates").write_text(text, "utf-8")
    return read_label_sets(str(path))


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    lines = tiny.write_records(folder / "lines.jsonl", tiny.utterances(40))
    return [*read(folder, tiny.TEMPLATES), *read_label_sets(str(lines))]


def test_templates_are_filled_from_slots_and_from_lists_within_lists(sets):
    trips, rng = sets[0], Random(0)
    assert (trips.name, trips.slots["to"].names) == ("trips", ["to", "destination"])
    lines = [
        trips.filled(line, rng, PretrainingSettings()) for line in trips.lines for _ in range(100)
    ]
    assert not any(map(find_fault, lines))
    values = {s.value for line in lines for s in line.slots if s.label == "at"}
    assert values == {"noon", "6 am", "7 am", "6 pm", "7 pm"}
    assert {line.intent for line in lines} == {"flight", "weather", None}
    assert 0.1 < sum(line.text.startswith("hello ") for line in lines) / len(lines) < 0.2


def test_a_lists_article_is_no_part_of_the_value_and_is_not_doubled(tmp_path):
    text = "list nth | the 5th\n# a\nslot day | | {nth}\nslot pub | | the bell\nintent go | \n"
    (own,) = read(tmp_path, text + "{pub} on {day}\non the {day}")
    first, second = (own.filled(line, Random(0), PretrainingSettings()) for line in own.lines)
    assert (first.text, second.text) == ("the bell on the 5th", "on the 5th")
    assert [slot.value for slot in first.slots] == ["the bell", "5th"]


def test_a_file_as_people_save_it_reads_the_same(sets, tmp_path):
    typed = "\ufeff" + tiny.TEMPLATES.replace("slot ", "  Slot ").replace("\n", " \r\n\r\n")
    (own, _) = read(tmp_path, typed)
    assert own.content() == sets[0].content()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("intent a | b", ":1: a label set must begin first"),
        ("# a\nintent go | x\nto {city}", ":3: a has no slot city"),
        ("# a\nslot city | x | {town}", ":2: there is no list town"),
        ("# a\nslot city | x", ":2: it has no values"),
        ("# a\nslot city | x | y\nslot city | x | z", ":3: the slot city is declared twice"),
        ("# a\nintnet go | x", ":2: a line with . must declare"),
        ("# a\nslot city | x | y\nintent go | x", "a has no line with an intent or a slot"),
        ("list a | {b}\nlist b | x; {a}", "the list . contains itself"),
        ("list a | x", "holds no label set"),
        (
            "list l0 | x\n" + "".join(f"list l{n + 1} | {{l{n}}}{{l{n}}}\n" for n in range(40)),
            "limit",
        ),
        ("list l0 | x\n" + "".join(f"list l{n + 1} | {{l{n}}}\n" for n in range(2000)), "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_the_suffix_may_be_in_capitals(sets, tmp_path):
    (path := tmp_path / "OWN.TEMPLATES").write_text(tiny.TEMPLATES)
    for source in (path, tmp_path):
        assert [each.name for each in read_label_sets(str(source))] == [s.name for s in sets[:-1]]


def test_a_data_set_gives_its_train_alone(data):
    (own,) = read_label_sets(str(data))
    assert len(own.lines) == 90
    assert set(own.slots["to"].values) <= set(tiny.CITIES)


@given(st.integers(), st.integers(1, 4), st.integers(1, 6), st.integers(1, 20))
def test_every_target_of_an_episode_is_a_label_of_its_own_set(sets, seed, per_step, most, lines):
    keys = PretrainingSettings(sets_per_step=per_step, most_labels=most, with_values=0.8)
    for episode in draw_episodes(sets, 3, lines, Random(seed), keys):
        labels = [(t.kind, t.label_set, t.label) for t in episode if t.kind != Kind.LINE]
        assert len({(kind, label) for kind, _, label in labels}) == len(labels) < len(episode)
        assert all(0 <= label < labels_per_episode(keys) for *_, label in labels)
        for line in (each for each in episode if each.kind == Kind.LINE):
            assert line.label == NO_LABEL or (Kind.INTENT, line.label_set, line.label) in labels
            assert all((Kind.SLOT, line.label_set, int(s.label)) in labels for s in line.slots)
            slots = tuple(sorted(line.slots, key=lambda slot: slot.start))
            assert not find_fault(Utterance(line.text, None, slots, line.words))
