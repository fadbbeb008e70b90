import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import Utterance
from icsl_jax.data.punctuation import trim_invisible, trim_punctuation
from icsl_jax.data.word_rules import choose_splitting, choose_unit
from icsl_jax.data.words import Splitting, split_words

AWKWARD = st.text(
    st.sampled_from("as5'.,(“ \t\u200b\u0308\u200d\u0600\x1c北ー🙂") | st.characters(codec="utf-8"),
    max_size=20,
)


def seen(text):
    return [each for each in text if trim_invisible(each, 0, 1) == (0, 1)]


def words(text, unit, given=None):
    return [
        text[start:end] for start, end in split_words(Utterance(text, words=given), Splitting(unit))
    ]


@pytest.mark.parametrize(
    ("text", "by_spaces", "by_characters"),
    [
        ("Winston-Salem at 5:30pm.", "Winston-Salem at 5:30pm.", "Winston - Salem at 5 : 30 pm ."),
        ("Oslo's (old) fort", "Oslo 's ( old) fort", "Oslo ' s ( old ) fort"),
        ("Oslo,Lima 1,000", "Oslo, Lima 1,000", "Oslo , Lima 1 , 000"),
        ("🇩🇪🇫🇷", "🇩🇪 🇫🇷", "🇩🇪 🇫🇷"),
        ("去北京ok", "去 北 京 ok", "去 北 京 ok"),
        ("Ko\u0308ln🙂", "Ko\u0308ln 🙂", "Ko\u0308ln 🙂"),
        ("नमस्ते दिल्ली", "नमस्ते दिल्ली", "नमस्ते दिल्ली"),
    ],
)
def test_splitting(text, by_spaces, by_characters):
    assert words(text, "spaces") == by_spaces.split()
    assert words(text, "characters") == by_characters.split()


@given(AWKWARD, st.sampled_from(["spaces", "characters"]))
def test_words_hold_every_character_that_can_be_seen(text, splitting):
    found = words(text, splitting)
    assert seen("".join(found)) == seen(text)
    assert all(found)


@pytest.mark.parametrize("unit", ["spaces", "characters"])
@pytest.mark.parametrize("mark", "\u200e\u200f\u202a\u202c\u202e\u2066\u2069\u061c\u200b\ufeff")
def test_a_direction_mark_is_no_part_of_a_word(unit, mark):
    assert words(f"{mark} to {mark}AB-1{mark} 去{mark}北", unit) == words("to AB-1 去北", unit)
    assert words(f"to {mark}Oslo", unit, ("to", f"{mark}Oslo")) == ["to", "Oslo"]
    assert words(mark, unit) == [mark]


@pytest.mark.parametrize(
    "value",
    [
        "\u2764\ufe0f",
        "\U0001f469\u200d\U0001f4bb",
        "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "\u0645\u06cc\u200c\u0631\u0648\u0645",
    ],
    ids=["selector", "joiner", "flag", "persian"],
)
def test_what_shapes_its_neighbours_stays(value):
    assert trim_invisible(f"\u200f {value}\u200e", 0, len(value) + 3) == (2, len(value) + 2)
    assert "".join(words(value, "spaces")) == "".join(words(value, "characters")) == value


def test_given_words_are_kept_or_only_cut_finer():
    assert words("i'm at6", "spaces", ("i'm", "a", "t6")) == ["i'm", "a", "t6"]
    assert words("i'm at6", "characters", ("i'm", "a", "t6")) == ["i", "'", "m", "a", "t", "6"]


def test_words_are_learnt_whole_only_if_raw_text_would_split_into_them():
    spaced = Utterance("a b", words=("a", "b"))
    assert choose_unit([spaced]) == "spaces"
    assert choose_unit([spaced, Utterance("a b")]) == "characters"
    assert choose_unit([Utterance("去 北京", words=("去", "北京"))]) == "characters"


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
        ("تهران؟", "تهران"),
        ("दिल्ली।", "दिल्ली"),
        ("「東京」、", "東京"),
        ("አዲስ፣", "አዲስ"),
        ("¿Lima…", "Lima"),
        ("‹Bern›", "Bern"),
        ("-18.", "-18"),
        ("-$5,", "-$5"),
        ("–.5", "–.5"),
        ("A-.", "A-"),
        (".NET,", ".NET"),
        ("C#?", "C#"),
        ("50%!", "50%"),
    ],
)
def test_a_value_loses_the_punctuation_of_its_sentence(span, value):
    start, end = trim_punctuation(f"to {span} now", 3, 3 + len(span))
    assert f"to {span} now"[start:end] == value


def learnt(*lines):
    return choose_splitting([Utterance(line, words=tuple(line.split())) for line in lines])


FRENCH, TURKISH = ["départ d' Orléans"], ["Konya 'a bilet al"]
BY_CHARACTER = ["打 开 m a p s", "查 G 1 8 3 6 的 票"]


@pytest.mark.parametrize(
    ("train", "typed", "expected"),
    [
        (FRENCH, "d'Avignon D’Agen l'est O'Hara", "d' Avignon D’ Agen l' est O'Hara"),
        (TURKISH, "Ankara'a İzmir'den 5'te O'Brien", "Ankara 'a İzmir 'den 5 'te O'Brien"),
        (FRENCH, "sull'Etna", "sull' Etna"),
        (["départ d ' Agen"], "d’Avignon Ankara'a", "d ’ Avignon Ankara ' a"),
        (["i do n't know"], "don't isn't I'm", "do n't is n't I'm"),
        (["i'd go", "i'd stay", "we 'd go", "the girls' room"], "i'd d'Avignon", "i'd d'Avignon"),
        (["pay $ 20 for Rio - Lima"], "$5 Oslo-Bonn -18 5%", "$ 5 Oslo - Bonn -18 5%"),
        (["Rio - Lima", "Winston-Salem"], "Oslo-Bonn", "Oslo-Bonn"),
        (BY_CHARACTER, "打开wechat D949次", "打 开 w e c h a t D 9 4 9 次"),
        (["打 开 maps", "查 G1836 的 票"], "打开wechat D949次", "打 开 wechat D949 次"),
        (["go to a b c", "at 1 or 20"], "wechat 100k", "wechat 100k"),
    ],
)
def test_typed_text_is_split_as_train_was(train, typed, expected):
    found = split_words(Utterance(typed), learnt(*train))
    assert [typed[start:end] for start, end in found] == expected.split()


@given(AWKWARD | st.text("dOa1n't’$-!? ", max_size=12), st.booleans())
def test_learnt_rules_lose_no_character(text, by_character):
    train = [*FRENCH, *TURKISH, "do n't pay $ 1 - 2"]
    for splitting in (
        learnt(*(BY_CHARACTER if by_character else train)),
        choose_splitting([Utterance("a")]),
    ):
        found = [text[start:end] for start, end in split_words(Utterance(text), splitting)]
        assert seen("".join(found)) == seen(text)
        assert all(found)
