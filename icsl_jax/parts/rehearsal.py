"""Rehearsal: for each tag that train lacks, some built-in requests are learnt as first tagged.

Training would otherwise teach that what it lacks never comes, be that a slot with no examples or a
number of two words.
"""

import logging
from dataclasses import replace

from icsl_jax.method import Settings, Start, Utterance, requests_with_values

PART = "rehearsal"
logger = logging.getLogger("icsl_jax.parts")


def prepare(start: Start, config: Settings) -> Start:
    labels, train, count = start.spec.labels, start.data.train, config.rehearsal.lines
    if not (count and start.learns and "slot_head.kernel" in start.params):
        return start
    if not (lacking := set(range(1, len(labels.tags))).difference(*map(start.tags, train))):
        return start
    model = start.model(start.params)
    # Where train marks a slot, it may show that the first guesses run past its values' ends.
    marked = {slot.kind for line in train for slot in line.slots or ()}
    is_marked = [tag[2:] in marked for tag in labels.tags]
    some = [line for line in train[:: 1 + len(train) // 200] if line.slots]
    for gold, guess in zip(some, model.predict(some), strict=True):
        for true, tag in zip(start.tags(gold), start.tags(guess), strict=True):
            if true > 0 and is_marked[tag]:
                lacking.discard(tag)
    if not lacking:
        return start

    guesses = [each for each in model.predict(requests_with_values()) if each.slots]
    guesses.sort(key=_confidence, reverse=True)
    # A doubtful guess is better than nothing, but not better than a slot's own examples.
    least, shown = config.rehearsal.least_confidence, {t for t in lacking if is_marked[t]}
    tags = [set(start.tags(g)) - (shown if _confidence(g) < least else set()) for g in guesses]
    chosen = {i for tag in lacking for i in [i for i, own in enumerate(tags) if tag in own][:count]}
    lines = [
        Utterance(
            guesses[i].text,
            slots=tuple(replace(s, confidence=None) for s in guesses[i].slots or ()),
        )
        for i in sorted(chosen)
    ]
    logger.info("%d built-in requests are rehearsed, for the tags that train lacks.", len(lines))
    return start.with_reminders(lines)


def _confidence(guess: Utterance) -> float:
    return min(slot.confidence or 0 for slot in guess.slots or ())
