from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import UserError, Utterance
from icsl_jax.config.keys import DataSettings
from icsl_jax.config.settings import make_settings
from icsl_jax.data.loading import load_splits
from icsl_jax.data.splits import sample

INTENTS = st.lists(st.sampled_from("aaaabbc"), min_size=1, max_size=60)


def lines(intents):
    return [Utterance(f"line {number}", intent) for number, intent in enumerate(intents)]


@given(INTENTS, st.integers(1, 6), st.integers(0, 5))
def test_shots_take_that_many_of_each_intent_and_hold_the_smaller_samples(intents, shots, seed):
    drawn = sample(lines(intents), shots, 1, seed)
    wanted = {intent: min(shots, count) for intent, count in Counter(intents).items()}
    assert Counter(u.intent for u in drawn) == wanted
    assert set(drawn) <= set(sample(lines(intents), shots + 1, 1, seed))
    assert drawn == [u for u in lines(intents) if u in drawn]


@given(INTENTS, st.floats(0.01, 0.9), st.integers(0, 5))
def test_a_fraction_takes_that_share_of_every_intent(intents, fraction, seed):
    drawn = sample(lines(intents), 0, fraction, seed)
    assert len(drawn) == max(1, round(fraction * len(intents)))
    counts = Counter(u.intent for u in drawn)
    assert len(counts) == min(len(drawn), len(set(intents)))
    assert all(abs(counts[name] - fraction * n) < 3 for name, n in Counter(intents).items())
    assert set(drawn) <= set(sample(lines(intents), 0, fraction + 0.1, seed))


def test_the_seed_alone_draws_the_sample_and_dev_stays_the_same():
    def load(seed, **keys):
        return load_splits(DataSettings(**keys), seed, lines("abc" * 40))

    first, other_seed = load(0, shots=5), load(1, shots=5)
    assert load(0, shots=5, lowercase=True, intent_policy="multi").train == first.train
    assert len(first.train) == len(other_seed.train) == 15
    assert first.train != other_seed.train
    assert first.dev == other_seed.dev == load(2, fraction=0.5).dev == load(0).dev
    assert not set(first.dev) & {*first.train, *other_seed.train}


def test_a_five_shot_file_is_trained_on_whole_or_says_that_it_is_not(caplog):
    five = lines("abc" * 5)
    assert load_splits(DataSettings(shots=5), 0, five).train == five
    assert not caplog.text
    assert len(load_splits(DataSettings(), 0, five).train) == 12
    assert "set data.dev_share=0" in caplog.text
    load_splits(DataSettings(shots=6), 0, five)
    assert "3 of the 3 intents have fewer than 6" in caplog.text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fraction": 0}, "above 0"),
        ({"fraction": 10}, "0.1 for 10%"),
        ({"fraction": 0.5, "shots": 5}, "both set"),
    ],
)
def test_a_sample_that_cannot_be_drawn_is_refused(keys, message):
    with pytest.raises(UserError, match=message):
        make_settings({"data": keys})
