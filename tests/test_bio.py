import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from icsl_jax.data.bio import slots_from_tags, tags_from_slots

TAGS = ["O", "B-a", "I-a", "B-check-in", "I-check-in"]


def words_for(tags):
    return [(2 * index, 2 * index + 1) for index in range(len(tags))]


def read(tags):
    return slots_from_tags("w " * len(tags), words_for(tags), tags)


@pytest.mark.parametrize(
    "spelling",
    [
        "city city O check-in",
        "B-city E-city O S-check-in",
        "B-city L-city O U-check-in",
        "b-city i-city o b-check-in",
    ],
)
def test_other_spellings_give_the_spans_of_bio(spelling):
    slots = read(spelling.split())
    assert slots == read(["B-city", "I-city", "O", "B-check-in"])
    assert [slot.label for slot in slots] == ["city", "check-in"]


@pytest.mark.parametrize("tags", ["B-day B-day", "S-day S-day", "U-day U-day"])
def test_neighbours_of_one_type_stay_apart(tags):
    assert len(read(tags.split())) == 2


@given(st.lists(st.sampled_from([*TAGS, "E-a", "S-a"])))
def test_spans_are_those_of_seqeval(tags):
    assert [(slot.label, slot.start // 2, slot.end // 2) for slot in read(tags)] == get_entities(
        tags
    )


@given(st.lists(st.sampled_from(TAGS)))
def test_bio_tags_survive_a_round_trip_even_when_broken(tags):
    assert tags_from_slots(words_for(tags), read(tags)) == tags
