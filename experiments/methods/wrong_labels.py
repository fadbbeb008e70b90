"""Label noise: a share of train gets a wrong intent, and as many lines get one wrong slot type.

    icsl train --config demo --config.method.path=experiments/methods/wrong_labels.py

Dev and test keep their labels. Every seed gets the same wrong ones.
"""

from dataclasses import replace
from random import Random


def get_config():
    return {"wrong_share": 0.05}


def prepare(start, config):
    intents = sorted({each.intent for each in start.train if each.intent})
    types = sorted({slot.label for each in start.train for slot in each.slots or ()})

    def spoilt(utterance):
        # By its text, so that a line's repeats are wrong alike.
        rng, slots = Random(utterance.text), list(utterance.slots or ())
        if rng.random() < config.method.wrong_share and utterance.intent and intents[1:]:
            others = [each for each in intents if each != utterance.intent]
            utterance = replace(utterance, intent=rng.choice(others))
        if rng.random() < config.method.wrong_share and slots and types[1:]:
            at = rng.randrange(len(slots))
            others = [each for each in types if each != slots[at].label]
            slots[at] = replace(slots[at], label=rng.choice(others))
            utterance = replace(utterance, slots=tuple(slots))
        return utterance

    return start._replace(train=[spoilt(each) for each in start.train])
