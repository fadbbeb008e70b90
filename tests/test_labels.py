from icsl_jax.data.labels import Labels
from tests.tiny import marked

TRAIN = [marked("x", "b#a"), marked("x", "a#b"), marked("[x](city)", "b#a"), marked("x", "a")]


def test_joined_intents_are_one_class_under_the_commoner_spelling():
    labels = Labels.from_data(TRAIN, "joined")
    assert labels.intents == ("a", "b#a")
    assert [labels.intent_ids(utterance) for utterance in TRAIN] == [[1], [1], [1], [0]]


def test_first_learns_the_first_intent():
    labels = Labels.from_data(TRAIN, "first")
    assert labels.intents == ("a", "b")
    assert [labels.intent_ids(utterance) for utterance in TRAIN] == [[1], [0], [1], [0]]


def test_there_is_no_class_for_padding_or_the_unknown():
    labels, stranger = Labels.from_data(TRAIN, "joined"), marked("[x](day)", "c")
    assert labels.tags == ("O", "B-city", "I-city")
    assert labels.intent_ids(stranger) == []
    assert labels.unknown([*TRAIN, stranger]) == ["c", "day"]


def test_multi_learns_single_intents_and_masks_a_set_with_a_stranger():
    labels = Labels.from_data(TRAIN, "multi")
    assert labels.intents == ("a", "b")
    assert [labels.intent_ids(marked("x", intent)) for intent in ("b#a", "a#c")] == [[1, 0, 3], []]
    assert labels.intent_outputs == ("a", "b", "#1", "#2")
