"""Which built-in requests are rehearsed, given a first model's guesses."""

from dataclasses import replace
from types import SimpleNamespace

from icsl_jax import Slot, Utterance
from icsl_jax.config.settings import make_settings
from icsl_jax.parts import rehearsal
from tests.starts import start_of


def line(text, value, kind, confidence=None):
    start = text.index(value)
    return Utterance(
        text, slots=(Slot(start, start + len(value), kind, value, confidence=confidence),)
    )


TRAIN = [line("pay 5 now", "5", "amount"), line("send 9", "9", "amount")]
GUESSES = [
    line("it was two thousand", "two thousand", "amount", 0.95),
    line("room b 12", "b 12", "amount", 0.6),
    line("just 7", "7", "amount", 0.99),
    line("go to Oslo", "Oslo", "city", 0.3),
    line("go to Rome", "Rome", "city", 0.4),
]


def prepared(count, of_train=TRAIN):
    start = start_of(TRAIN)
    labels = replace(start.spec.labels, slots=("amount", "city"))
    model = SimpleNamespace(predict=lambda texts: of_train if texts == TRAIN else list(GUESSES))
    start = start._replace(
        spec=replace(start.spec, labels=labels),
        params={"slot_head.kernel": None},
        model=lambda _: model,
    )
    return rehearsal.prepare(start, make_settings({"rehearsal.lines": count}))


def rehearsed(*arguments):
    return {each.slots[0].value for each in prepared(*arguments).train[len(TRAIN) :]}


def test_each_lacking_tag_gets_its_surest_guesses_and_a_marked_slot_no_doubtful_one():
    assert rehearsed(1) == {"two thousand", "Rome"}
    assert rehearsed(2) == {"two thousand", "Rome", "Oslo"}


def test_epochs_keep_their_length():
    start = prepared(2)
    assert len(start.train) / start.copies == len(TRAIN)


def test_a_tag_that_train_shows_to_be_wrong_is_not_rehearsed():
    assert rehearsed(1, [line("pay 5 now", "pay 5", "amount"), TRAIN[1]]) == {"Rome"}
