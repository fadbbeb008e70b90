from icsl_jax.batch import NO_LABEL
from icsl_jax.labels import Labels
from tests.tiny import marked

TRAIN = [marked("x", "b#a"), marked("x", "a#b"), marked("[x](city)", "b#a"), marked("x", "a")]


def test_joined_intents_are_one_class_under_the_commoner_spelling():
    labels = Labels.from_data(TRAIN, "joined")
    assert labels.intents == ("a", "b#a")
    assert [labels.intent_id(utterance) for utterance in TRAIN] == [1, 1, 1, 0]


def test_first_learns_the_first_intent():
    labels = Labels.from_data(TRAIN, "first")
    assert labels.intents == ("a", "b")
    assert [labels.intent_id(utterance) for utterance in TRAIN] == [1, 0, 1, 0]


def test_there_is_no_class_for_padding_or_the_unknown():
    labels, stranger = Labels.from_data(TRAIN, "joined"), marked("[x](day)", "c")
    assert labels.tags == ("O", "B-city", "I-city")
    assert labels.intent_id(stranger) == NO_LABEL
    assert labels.unknown([*TRAIN, stranger]) == ["c", "day"]
