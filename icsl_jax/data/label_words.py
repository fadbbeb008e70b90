"""The texts that stand for an intent: its name as words, and its description."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from icsl_jax.data.descriptions import Descriptions
from icsl_jax.data.labels import Labels, phrases, spelt_out
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.errors import UserError, list_names

_REQUESTS = (
    *("{}?", "{} please", "my {}", "i want to {}", "can you {}", "what is {}", "why {}?"),
    *("how do i {}?", "tell me about {}", "help me with {}", "i have a question about {}"),
)
"""A name in these is more like a request than it is alone."""
_CODE = re.compile(
    r"[\W\d]*|(\w{1,4} )*\d\d+|[^\W\d] \d+ [^\W\d]( \w)*"
    r"|(int|intent|label|class|cat|category|topic|code|id|type|faq)( \d+| \w)+"
)
"""Of a name that is spelt out, as in `17`, `bil 01`, `a 7 b` and `intent 3`, but not `w 2`."""


class LabelWords(NamedTuple):
    """Each by the index of its intent. An intent may have either, both or neither."""

    names: dict[int, str]
    descriptions: dict[int, str]

    @classmethod
    def of(
        cls, intents: Sequence[str], listed: Descriptions, lacking: Collection[int], for_all: bool
    ) -> "LabelWords":
        """For the intents that are `lacking` examples and, if `for_all`, for the others too."""
        names = {i: text for i, text in phrases(intents).items() if for_all and i not in lacking}
        if lacking:
            names |= {i: text for i, text in _meaningful(intents).items() if i in lacking}
        descriptions = {
            index: listed.intents[name].text
            for index, name in enumerate(intents)
            if name in listed.intents and listed.intents[name].text
            if (for_all or index in lacking) and not means_out_of_scope(name)
        }
        if codes := [intents[i] for i in sorted({*lacking} - names.keys() - descriptions.keys())]:
            raise UserError(
                f"{listed.file}:{listed.intents[codes[0]].line}: nothing says what these intents "
                f"mean, since they have no example and their names are codes: "
                f"{list_names(codes, 10)}. Describe each, as in `{codes[0]}: my card has not come`."
            )
        return cls(names, descriptions)

    def as_examples(self, labels: Labels) -> list[Utterance]:
        """The names, and then the descriptions."""
        return [Utterance(text, labels.intents[i]) for part in self for i, text in part.items()]

    def as_requests(self, indices: Collection[int]) -> dict[int, list[str]]:
        names = ((index, name) for index, name in self.names.items() if index in indices)
        return {index: [each.format(name) for each in _REQUESTS] for index, name in names}


def _meaningful(intents: Sequence[str]) -> dict[int, str]:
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
    return not is_symbol and (len(text) < 2 or bool(_CODE.fullmatch(text)))
