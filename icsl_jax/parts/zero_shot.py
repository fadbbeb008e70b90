"""Zero-shot intents: one that has no example is known by its name and its description."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from icsl_jax.method import (
    Settings,
    Start,
    UserError,
    Utterance,
    centred,
    list_names,
    means_out_of_scope,
    spelt_out,
)

PART = "zero_shot"
CODE = re.compile(
    r"[\W\d]*|(\w{1,4} )*\d\d+|[^\W\d] \d+ [^\W\d]( \w)*"
    r"|(int|intent|label|class|cat|category|topic|code|id|type|faq)( \d+| \w)+"
)
"""Of a name that is spelt out, as in `17`, `bil 01`, `a 7 b` and `intent 3`, but not `w 2`."""


def prepare(start: Start, config: Settings) -> Start:
    labels, listed, keys = start.spec.labels, start.data.descriptions, config.zero_shot
    is_lacking = np.isin(labels.intents, start.data.lacking_intents())
    lacking = {index: labels.intents[index] for index in np.flatnonzero(is_lacking).tolist()}
    names = {index: text for index, text in _as_words(labels.intents).items() if index in lacking}
    described = {i: listed.intents[name].text for i, name in lacking.items()}
    described = {index: text for index, text in described.items() if text}
    if codes := [lacking[i] for i in sorted(lacking.keys() - names.keys() - described.keys())]:
        raise UserError(
            f"{listed.file}:{listed.intents[codes[0]].line}: nothing says what these intents mean, "
            f"since they have no example and their names are codes: {list_names(codes, 10)}. "
            f"Describe each, as in `{codes[0]}: my card has not come`."
        )
    examples = [Utterance(t, lacking[i]) for texts in (names, described) for i, t in texts.items()]
    start = start.with_reminders(examples)._replace(stand_ins=tuple(examples))
    if lacking and not (labels.is_multi or config.distil.teacher):
        # Lowered and not left out, so that its vector follows the encoder as that changes.
        start = start._replace(logit_offsets=start.logit_offsets - keys.logit_penalty * is_lacking)
    if start.prototypes is None or not examples:
        return start

    sums = np.zeros(start.prototypes.shape)
    of_names, of_descriptions = np.split(start.embed(examples), [len(names)])
    if labels.is_multi:  # What all have in common would make every intent likely.
        of_names, of_descriptions = map(centred, (of_names, of_descriptions))
    sums[list(names)] += of_names
    sums[list(described)] += of_descriptions
    if not (start.data.train or labels.is_multi):
        start = start._replace(temperature=keys.temperature)
    return start.with_prototypes(sums * start.is_new[:, None], config.prototypes.length)


def _as_words(intents: Sequence[str]) -> dict[int, str]:
    """Unlike in `phrases`, digits stay, since `w2` may be all that there is to go by."""
    words = {i: spelt_out(n).split() for i, n in enumerate(intents) if not means_out_of_scope(n)}
    columns = zip(*(each[:-1] for each in words.values()), strict=False)
    shared = len(list(takewhile(lambda column: len(column) > 1 and len({*column}) == 1, columns)))
    texts = {index: " ".join(each[shared:]) for index, each in words.items()}
    stems = {index: re.sub(r"[\d ]", "", text) for index, text in texts.items()}
    counts = Counter(stems.values())
    return {
        index: re.sub(r"\b(\w) (?=\d)", r"\1", text)
        for index, text in texts.items()
        if counts[stems[index]] == 1 and not _is_code(text)
    }


def _is_code(text: str) -> bool:
    is_symbol = bool(text) and not text.isascii() and not any(map(str.isdigit, text))
    return not is_symbol and (len(text) < 2 or bool(CODE.fullmatch(text)))
