"""Balanced batches (Hermans et al. 2017): each update has K examples of each of P intents.

Rare intents then come as often as common ones, and a contrastive loss always has pairs.
"""

from collections import defaultdict


def get_config():
    # This is K. P is as many intents as then fill `train.batch_size`.
    return {"per_intent": 4}


def batches(train, model, epoch, rng, config):
    places = defaultdict(list)
    for place, utterance in enumerate(train):
        places[frozenset(utterance.intents)].append(place)
    groups, k = list(places.values()), config.method.per_intent
    p = min(len(groups), max(1, config.train.batch_size // k))
    while True:  # The epoch takes as many as it has steps.
        chosen = (groups[each] for each in rng.choice(len(groups), p, replace=False))
        yield [place for own in chosen for place in rng.choice(own, k, replace=len(own) < k)]
