import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import Utterance
from icsl_jax.data.words import choose_splitting, split_words, trim_punctuation

AWKWARD = st.text(
    st.sampled_from("as5'.,(“ \t\u200b\u0308\u200d\u0600\x1c北ー🙂") | st.characters(codec="utf-8"),
    max_size=20,
)


def words(text, splitting, given=None):
    return [text[start:end] for start, end in split_words(Utterance(text, words=given), splitting)]


@pytest.mark.parametrize(
    ("text", "by_spaces", "by_characters"),
    [
        ("Winston-Salem at 5:30pm.", "Winston-Salem at 5:30pm.", "Winston - Salem at 5 : 30 pm ."),
        ("Oslo's (old) fort", "Oslo 's ( old) fort", "Oslo ' s ( old ) fort"),
        ("Oslo,Lima 1,000", "Oslo, Lima 1,000", "Oslo , Lima 1 , 000"),
        ("去北京ok", "去 北 京 ok", "去 北 京 ok"),
        ("Ko\u0308ln🙂", "Ko\u0308ln 🙂", "Ko\u0308ln 🙂"),
        ("नमस्ते दिल्ली", "नमस्ते दिल्ली", "नमस्ते दिल्ली"),
    ],
)
def test_splitting(text, by_spaces, by_characters):
    assert words(text, "spaces") == by_spaces.split()
    assert words(text, "characters") == by_characters.split()


@given(AWKWARD, st.sampled_from(["spaces", "characters"]))
def test_words_hold_every_character_but_white_space(text, splitting):
    found = words(text, splitting)
    assert "".join(found) == "".join(text.split())
    assert all(found)


def test_given_words_are_kept_or_only_cut_finer():
    assert words("i'm at6", "spaces", ("i'm", "a", "t6")) == ["i'm", "a", "t6"]
    assert words("i'm at6", "characters", ("i'm", "a", "t6")) == ["i", "'", "m", "a", "t", "6"]


def test_words_are_learnt_whole_only_if_raw_text_would_split_into_them():
    spaced = Utterance("a b", words=("a", "b"))
    assert choose_splitting([spaced]) == "spaces"
    assert choose_splitting([spaced, Utterance("a b")]) == "characters"
    assert choose_splitting([Utterance("去 北京", words=("去", "北京"))]) == "characters"


@pytest.mark.parametrize(
    ("span", "value"),
    [
        ("5:30pm.", "5:30pm"),
        ('"Oslo"?!', "Oslo"),
        ("Washington D.C.,", "Washington D.C."),
        ("St. Louis,", "St. Louis"),
        ("Help (Live).", "Help (Live)"),
        ("$200", "$200"),
        ("?", ""),
    ],
)
def test_a_value_loses_the_punctuation_of_its_sentence(span, value):
    start, end = trim_punctuation(f"to {span} now", 3, 3 + len(span))
    assert f"to {span} now"[start:end] == value
