"""Changes that leave a request as it is."""

from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import Utterance
from icsl_jax.data import perturbation
from icsl_jax.data.augmentation import find_fault
from tests import tiny

LINES = tiny.utterances(60)
SPLIT = [replace(line, words=tuple(line.text.split())) for line in LINES[:20] if not line.slots]


@pytest.mark.parametrize("change", perturbation.KINDS)
@given(line=st.sampled_from(LINES + SPLIT), seed=st.integers(0, 999))
def test_labels_stay_and_slots_follow_their_words(change, line, seed):
    changed = change(line, Random(seed))
    assert find_fault(changed) is None
    assert changed.intent == line.intent
    assert [slot.label for slot in changed.slots] == [slot.label for slot in line.slots]
    if change in (perturbation.polite, perturbation.punctuated):
        assert [slot.value for slot in changed.slots] == [slot.value for slot in line.slots]


@pytest.mark.parametrize("change", perturbation.KINDS)
@given(text=st.text().filter(str.strip), seed=st.integers(0, 999))
def test_any_text_can_be_changed(change, text, seed):
    assert change(Utterance(text), Random(seed)).text.strip()


def test_a_typing_error_is_one_of_four_kinds():
    typed = {perturbation.mistyped(Utterance("to wag"), Random(seed)).text for seed in range(200)}
    dropped, doubled, swapped = {"wg", "wa"}, {"waag", "wagg"}, {"awg", "wga"}
    assert typed == {f"to {word}" for word in dropped | doubled | swapped | {"wsg", "waf", "wah"}}
