"""Editing a text with its slots, and the batches of epochs that each have their own data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import Utterance
from icsl_jax.data.augmentation import edit, find_fault
from icsl_jax.data.bio import slots_from_tags, tags_from_slots
from icsl_jax.data.plan import make_plan
from tests import tiny

WORD = st.text("abé北", min_size=1, max_size=4)


def tagged(words, tags):
    plain = Utterance(" ".join(words), words=tuple(words))
    return Utterance(
        plain.text, "x", slots_from_tags(plain.text, plain.word_spans(), tags), plain.words
    )


@given(st.lists(st.tuples(WORD, st.sampled_from("Oab"), st.lists(WORD, max_size=3)), min_size=1))
def test_each_new_word_has_the_type_of_the_word_that_it_replaces(rows):
    words, types, replacements = zip(*rows, strict=True)
    before = tagged(words, types)
    spans = zip(before.word_spans(), replacements, strict=True)
    after = edit(before, [(*span, " ".join(new)) for span, new in spans])
    assert list(after.words) == [word for new in replacements for word in new]
    found = [tag[-1] for tag in tags_from_slots(after.word_spans(), after.slots)]
    assert found == [kind for _, kind, new in rows for _ in new]


@given(st.sampled_from(tiny.utterances(10)), st.data())
def test_any_edits_leave_a_sound_utterance(utterance, data):
    count = 2 * data.draw(st.integers(0, 3))
    offsets = st.lists(st.integers(0, len(utterance.text)), min_size=count, max_size=count)
    edges = sorted(data.draw(offsets))
    changes = [
        (*edges[i : i + 2], data.draw(st.text("x ", max_size=3))) for i in range(0, count, 2)
    ]
    after = edit(utterance, changes)
    assert find_fault(after) is None or not after.text.strip()
    assert len(after.text) == len(utterance.text) + sum(len(t) - (b - a) for a, b, t in changes)


def test_an_insertion_joins_a_slot_only_from_inside_and_overlap_is_refused():
    before = tiny.marked("to [San Jose](to)")
    after = edit(before, [(3, 3, "uh "), (7, 7, "er "), (11, 11, " now")])
    assert after == tiny.marked("to uh [San er Jose](to) now")
    with pytest.raises(ValueError, match="overlap"):
        edit(before, [(0, 4, ""), (3, 5, "")])


@pytest.mark.parametrize("batching", ["pack", "pad", "bucket"])
def test_each_epoch_draws_from_its_own_pool_and_keeps_its_length(batching):
    lengths, sizes = np.random.default_rng(0).integers(3, 20, 42), [12, 24, 6]
    plan = make_plan(lengths, 4, batching, 1, sizes, steps_per_epoch=3)
    steps = [batch.tolist() for _, batch in plan.batches(5, range(1, 10))]
    same, larger, smaller = ([i for batch in steps[n : n + 3] for i in batch] for n in (0, 3, 6))
    assert sorted(same) == list(range(12))
    assert len(set(larger)) == 12 and set(larger) <= set(range(12, 36))
    assert set(smaller) == set(range(36, 42)) and len(smaller) == 9
    assert [batch.tolist() for _, batch in plan.batches(5, range(5, 10))] == steps[4:]
