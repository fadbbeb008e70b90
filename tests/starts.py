"""What a part's `prepare` is given, for tests that need no encoder."""

import numpy as np

from icsl_jax.config.settings import make_settings
from icsl_jax.data.labels import Labels
from icsl_jax.data.splits import Splits
from icsl_jax.data.word_rules import choose_splitting
from icsl_jax.data.words import split_words
from icsl_jax.model.spec import INTENT_VECTORS, Architecture, NetworkSpec
from icsl_jax.parts import slot_augmentation
from icsl_jax.training.feed import make_feed
from icsl_jax.training.start import Start, unit


def start_of(train, vectors=None, policy="joined", **data):
    """With each text's vector, it has a cosine head. `data` is further fields of the `Splits`."""
    splits, splitting = Splits(train, [], [], **data), choose_splitting(train)
    labels = Labels.from_data(train, policy, None, splits.lacking_intents())
    spec, params = NetworkSpec(Architecture(), labels), {}
    if vectors:
        params[INTENT_VECTORS] = np.ones((len(next(iter(vectors.values()))), len(labels.intents)))
    return Start(
        spec,
        splits,
        embed=lambda texts: unit(np.array([vectors[getattr(t, "text", t)] for t in texts])),
        words=lambda utterance: split_words(utterance, splitting),
        batch=None,
        model=None,
        load=None,
        read_slots=None,
        is_new=np.ones(len(labels.intents), bool),
        train=list(train),
        params=params,
        logit_offsets=np.zeros(spec.num_intents),
    )


def augmented(train, copies=0, **data):
    """What slot augmentation adds to train."""
    config = make_settings({"train.swapped_copies": copies})
    return slot_augmentation.prepare(start_of(train, **data), config).train[len(train) :]


def change_examples(monkeypatch, change):
    """Runs then train on `change(examples)`, as those of other code might."""

    def changed(recipe, spec, start, so_far):
        return make_feed(recipe, spec, start._replace(train=change(start.train)), so_far)

    monkeypatch.setattr("icsl_jax.training.train.make_feed", changed)
